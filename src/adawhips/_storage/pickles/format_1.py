"""Open the pickles of format 1, which name the modules and attributes that 0.1.0 had."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ... import _ensemble
from ..._data.table import Table
from ..._method.fitted import Fitted
from ..._models.fingerprints import digest, model_fingerprint, table_fingerprint
from ..._models.predictor import Predictor
from ..._models.readers import xgb
from ..._results import parts
from ..._results.status import Status
from ...explainer import AdaWHIPS
from .kinds import KINDS


class Saved(SimpleNamespace):
    """Stands for a class that has gone, and keeps the attributes that the file gives it."""


def _as(kind: str, saved: Saved, **changed: Any) -> Any:
    """Today's object with the fields of an old one. Cached attributes are left behind."""
    fields = {name: value for name, value in vars(saved).items() if name in KINDS[kind].fields}
    return KINDS[kind].build(fields | changed)


def _table(saved: Saved) -> Table:
    return _as("table", saved)


def _predictor(reading: Saved, schema: Saved, outdated: bool = False) -> Predictor:
    predict = reading.predict
    if isinstance(predict, Saved):
        predict = _as("library predict", predict)
    fields = {
        "reading": _as("model trees", reading, predict=predict),
        "schema": _as("schema", schema),
        "outdated": outdated,
    }
    return KINDS["predictor"].build(fields)


def _checksum(
    predictor: Predictor, samples: list[Saved], options: Saved, class_names: tuple[str, ...]
) -> str:
    reading, schema = predictor.reading, predictor.schema
    return digest(
        [
            model_fingerprint(reading.ensemble),
            *(table_fingerprint(_table(sample.table)) for sample in samples),
            *(part for sample in samples for part in (sample.labels, sample.outcomes)),
            (reading.ensemble.tie_band, reading.names, schema.names, schema.keys, class_names),
            (reading.trees_decide, reading.dtype_bound, reading.absent_is_missing),
            *(sorted(vars(part).items()) for part in (options, *schema.columns)),
        ]
    )


def _fitted(
    version: int,
    checksum: str,
    predictor: Predictor,
    reference: Saved,
    holdout: Saved | None,
    options: Saved,
    class_names: tuple[str, ...],
) -> Fitted:
    samples = [reference] if holdout is None else [reference, holdout]
    if version != 1 or checksum != _checksum(predictor, samples, options, class_names):
        raise ValueError("The saved explainer is damaged: its checksum differs. Fit it again.")
    migrated = [_as("sample", sample, table=_table(sample.table)) for sample in samples]
    fields = {
        "predictor": predictor,
        "reference": migrated[0],
        "holdout": None if holdout is None else migrated[1],
        "options": _as("options", options),
        "class_names": class_names,
    }
    return KINDS["fitted state"].build(fields)


def _set_explainer(explainer: AdaWHIPS, state: dict[str, Any]) -> None:
    AdaWHIPS.__init__(explainer, None)  # for the options that have come since
    vars(explainer).update(state)


_MOVED: dict[str, dict[str, Any]] = {
    "_columns": {"Schema": Saved},
    "_fitted": {"Sample": Saved, "_restore": _fitted},
    "_labeller": {"Labeller": _predictor},
    "_models._inputs": {"Labeller": Saved},
    "_models.xgb": {"_Margins": xgb._Margins},
    "_options": {"Options": Saved},
    "_parts": {
        name: getattr(parts, name)
        for name in (
            "Counterfactual",
            "Figures",
            "HoldoutFigures",
            "Provenance",
            "RowValue",
        )
    }
    | {"Status": Status},
    "_table": {"Table": Saved},
}


def register() -> None:
    """Put something at each name that such a file asks for."""
    for path, members in _MOVED.items():
        module = sys.modules[f"adawhips.{path}"] = ModuleType(f"adawhips.{path}", __doc__)
        vars(module).update(members)
    vars(_ensemble)["Reading"] = Saved
    AdaWHIPS.__setstate__ = _set_explainer  # type: ignore[attr-defined]
