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
from .kind import Kind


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
        "model threshold stand_in target_stability top_fraction tolerance max_terms "
        "n_bootstraps random_state search coverage_weight exclude_features feature_names "
        "class_names n_jobs memory_limit fitted",
        {"fitted": lambda explainer: explainer._state},
        _explainer,
        checked=False,
    ),
    "fitted state": Kind(
        Fitted,
        "predictor reference holdout options class_names reference_fingerprint",
        {
            "reference": _reference,
            "holdout": _holdout,
            "class_names": lambda fitted: fitted.context.class_names,
            "reference_fingerprint": lambda fitted: fitted.context.provenance.reference_fingerprint,
        },
        _fitted,
    ),
    "options": Kind(
        Options,
        "target_stability top_fraction tolerance max_terms n_bootstraps random_state search "
        "coverage_weight exclude_features threshold",
    ),
    "sample": Kind(Sample, "table labels outcomes index"),
    "table": Kind(Table, "matrix levels"),
    "predictor": Kind(
        Predictor, "reading schema outdated", getters={"outdated": Predictor.is_outdated}
    ),
    "schema": Kind(Schema, "columns names keys template originals mixed_gaps date_layouts"),
    "model trees": Kind(
        ModelTrees,
        "ensemble predict names trees_decide dtype_bound absent_is_missing reads_frame_codes "
        "stand_in fingerprint link link_scale decision_scale threshold lead_cut own_base",
    ),
    "ensemble": Kind(
        Ensemble,
        "classes columns starts children feature cut missing_left marker_left left_set "
        "left_sets values tree_class base tie_band probabilities",
    ),
    "column": Kind(
        Column, "levels missing_ok unseen_ok lowest highest marker doubt fill coded is_date"
    ),
    "library predict": Kind(LibraryPredict, "predict categories names threshold"),
    "xgboost margins": Kind(xgb.Margins, "booster linear"),
}
