"""What is saved of an explainer: its model's trees and its rows, from which `fit` is done again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..._data.privacy import trimmed_index, trimmed_table
from ..._data.schema import Schema
from ..._data.table import Table
from ..._ensemble import Column, Ensemble, ModelTrees
from ..._method.fitted import Fitted, Sample
from ..._method.options import Options
from ..._models.predictor import Predictor
from ..._models.readers import xgb
from ..._models.readers.inputs import LibraryPredict
from ..._runtime.chunks import n_threads
from ...explainer import AdaWHIPS
from .kind import Kind, arguments, kind


def _explainer(fitted: Fitted | None, **options: Any) -> AdaWHIPS:
    explainer = AdaWHIPS(**options)
    explainer._state = fitted
    return explainer


def _reference(fitted: Fitted) -> Sample:
    """Without the columns that the model never reads. `examples` names rows by the index."""
    rows, columns = fitted.reference, fitted.predictor.schema.columns
    return replace(rows, table=trimmed_table(rows.table, columns), index=trimmed_index(rows.index))


def _holdout(fitted: Fitted) -> Sample | None:
    if (rows := fitted.holdout) is None:
        return None
    table = trimmed_table(rows.table, fitted.predictor.schema.columns)
    return replace(rows, table=table, index=None)


def _fitted(reference_fingerprint: str, **fields: Any) -> Fitted:
    fitted = Fitted(**fields, threads=n_threads(None))
    # The fingerprint is of all the columns that `fit` was given, and some were not saved.
    provenance = replace(fitted.context.provenance, reference_fingerprint=reference_fingerprint)
    fitted.context = replace(fitted.context, provenance=provenance)
    return fitted


KINDS = {
    "explainer": Kind(
        AdaWHIPS,
        (*arguments(AdaWHIPS), "fitted"),
        {"fitted": lambda explainer: explainer._state},
        _explainer,
        checked=False,
    ),
    "fitted state": Kind(
        Fitted,
        (*arguments(Fitted), "reference_fingerprint"),
        {
            "reference": _reference,
            "holdout": _holdout,
            "class_names": lambda fitted: fitted.context.class_names,
            "reference_fingerprint": lambda fitted: fitted.context.provenance.reference_fingerprint,
        },
        _fitted,
    ),
    "options": kind(Options),
    "sample": kind(Sample),
    "table": kind(Table),
    "predictor": kind(Predictor, getters={"outdated": Predictor._is_outdated}),
    "schema": kind(Schema),
    "model trees": kind(ModelTrees),
    "ensemble": kind(Ensemble),
    "column": kind(Column),
    "library predict": kind(LibraryPredict),
    "xgboost margins": kind(xgb._Margins),
}
