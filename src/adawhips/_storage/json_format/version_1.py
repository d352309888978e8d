"""Give a document of version 1 the members that version 2 added, each saying "not known"."""

from __future__ import annotations

from typing import Any

from ..._syntax.json_members import NULL, member

_ROW = dict.fromkeys(["probabilities", "unfamiliar", "expected_precision", "estimate"])
_FIGURES = dict.fromkeys(["n_observed_in_all", "base_rate"])


def upgraded_single(data: dict[str, Any]) -> dict[str, Any]:
    return _header(_row(data)) | {"class_names": []}


def upgraded_batch(data: dict[str, Any]) -> dict[str, Any]:
    return _header(data) | {"explanations": [*map(_row, member(data, "explanations", list))]}


def _header(data: dict[str, Any]) -> dict[str, Any]:
    provenance = member(data, "provenance", dict)
    return data | {"provenance": provenance | {"hidden_features": [], "stand_in": False}}


def _row(data: Any) -> dict[str, Any]:
    reference, holdout = member(data, "reference", dict), member(data, "holdout", dict, NULL)
    holdout = None if holdout is None else holdout | _FIGURES
    return data | _ROW | {"reference": reference | _FIGURES, "holdout": holdout}
