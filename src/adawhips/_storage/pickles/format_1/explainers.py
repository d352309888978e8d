"""The explainers of format 1."""

from __future__ import annotations

from typing import Any

from ...._method.fitted import Fitted
from ...._method.options import COVERAGE_WEIGHT
from ...._models.fingerprints import digest, model_fingerprint, table_fingerprint
from ...._models.predictor import Predictor
from ....explainer import AdaWHIPS
from ..kinds import KINDS
from .saved import Saved, rebuilt


def restore(explainer: AdaWHIPS, state: dict[str, Any]) -> None:
    AdaWHIPS.__init__(explainer, None)  # for the options that have come since
    vars(explainer).update(state)
    if explainer.search == "greedy":  # it ignored this option, which `fit` would now refuse
        explainer.coverage_weight = COVERAGE_WEIGHT


def predictor(reading: Saved, schema: Saved, outdated: bool = False) -> Predictor:
    predict = reading.predict
    if isinstance(predict, Saved):
        predict = rebuilt("library predict", predict)
    fields = {
        "reading": rebuilt("model trees", reading, predict=predict),
        "schema": rebuilt("schema", schema),
        "outdated": outdated,
    }
    return KINDS["predictor"].build(fields)


def fitted(
    version: int,
    checksum: str,
    predictor: Predictor,
    reference: Saved,
    holdout: Saved | None,
    options: Saved,
    class_names: tuple[str, ...],
) -> Fitted:
    saved = [reference] if holdout is None else [reference, holdout]
    if version != 1 or checksum != _checksum(predictor, saved, options, class_names):
        raise ValueError("The saved explainer is damaged: its checksum differs. Fit it again.")
    samples = [rebuilt("sample", one, table=rebuilt("table", one.table)) for one in saved]
    fields = {
        "predictor": predictor,
        "reference": samples[0],
        "holdout": None if holdout is None else samples[1],
        "options": rebuilt("options", options),
        "class_names": class_names,
    }
    return KINDS["fitted state"].build(fields)


def _checksum(
    predictor: Predictor, samples: list[Saved], options: Saved, class_names: tuple[str, ...]
) -> str:
    reading, schema = predictor.reading, predictor.schema
    return digest(
        [
            model_fingerprint(reading.ensemble),
            *(table_fingerprint(rebuilt("table", sample.table)) for sample in samples),
            *(part for sample in samples for part in (sample.labels, sample.outcomes)),
            (reading.ensemble.tie_band, reading.names, schema.names, schema.keys, class_names),
            (reading.trees_decide, reading.dtype_bound, reading.absent_is_missing),
            *(sorted(vars(part).items()) for part in (options, *schema.columns)),
        ]
    )
