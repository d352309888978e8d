"""The kinds of result that a file can hold."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.dates import Date
from ..._results.batch_data import Evaluation, Explained
from ..._results.catalogue import Catalogue
from ..._results.context import RULE_COUNTS, Context
from ..._results.parts import Estimate, Unfamiliar
from ..._results.status import Status
from ...explanation import Explanation
from ...explanations import Explanations
from .kinds import KINDS, Kind, _kind

_OF_ROWS = ("index", "margin", "unfamiliar", "table", "frame", "row_values")


def _batch_field(name: str) -> Any:
    return lambda batch: getattr(batch._rows, name)


def _batch(
    context: Context, catalogue: Catalogue, probabilities: Any, n_jobs: int | None, **rows: Any
) -> Explanations:
    explained = Explained(
        class_index=catalogue.counts["label"][catalogue.rule_of_row],
        catalogue=lambda: catalogue,
        probabilities=lambda: probabilities,
        **rows,
    )
    return Explanations(explained, context, n_jobs)


def _count_columns(catalogue: Catalogue) -> dict[str, NDArray[Any]]:
    return {name: catalogue.counts[name] for name in RULE_COUNTS.names or ()}


def _catalogue(counts: dict[str, NDArray[Any]], **fields: Any) -> Catalogue:
    records = np.zeros(len(counts["label"]), RULE_COUNTS)
    records["expected"] = np.nan
    for name, column in counts.items():
        records[name] = column
    return Catalogue(counts=records, **fields)


KINDS |= {
    "batch": Kind(
        Explanations,
        ("context", "catalogue", "probabilities", "n_jobs", *_OF_ROWS),
        {
            "context": lambda batch: batch._context,
            "catalogue": lambda batch: batch._catalogue,
            "n_jobs": lambda batch: batch._n_jobs,
            **{name: _batch_field(name) for name in _OF_ROWS},
        },
        _batch,
    ),
    "context": _kind(Context),
    "catalogue": _kind(Catalogue, getters={"counts": _count_columns}, make=_catalogue),
    "evaluation": _kind(Evaluation),
    "explanation": _kind(Explanation, checked=False),
    "estimate": _kind(Estimate, checked=False),
    "unfamiliar": _kind(Unfamiliar, checked=False),
    "status": Kind(Status, ("value",), checked=False),
    "date": Kind(Date, ("days",), {"days": float}, lambda days: Date(days), checked=False),
}
