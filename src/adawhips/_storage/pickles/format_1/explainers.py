"""The explainers of format 1."""

from __future__ import annotations

from typing import Any

from ...._data.schema import Schema
from ...._data.source import Source
from ...._data.table import Table
from ...._method.fitted import Fitted
from ...._method.options import COVERAGE_WEIGHT
from ...._models.fingerprints import digest, model_fingerprint, table_fingerprint
from ...._models.pipeline import read_model
from ...._models.predictor import Predictor
from ....explainer import AdaWHIPS
from ..registry import KINDS
from .originals import with_originals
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
    trees = rebuilt("model trees", reading, predict=predict)
    # Made anew, since the saved template's dtypes have levels that may name people.
    columns = Schema.of(schema.columns, schema.names, schema.keys, Source(schema.template))
    return Predictor(trees, with_originals(columns, trees.model), outdated)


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
        "predictor": _read_again(predictor, samples[0].table),
        "reference": samples[0],
        "holdout": None if holdout is None else samples[1],
        "options": rebuilt("options", options),
        "class_names": class_names,
        "reference_fingerprint": table_fingerprint(samples[0].table),
    }
    return KINDS["fitted state"].build(fields)


def _read_again(saved: Predictor, reference: Table) -> Predictor:
    """With all that the readers have learnt to tell since, such as the link to probabilities.

    The saved trees stay if the model no longer gives those very trees. They serve as well, but
    leave more to the model's own methods, and so are slower.
    """
    old, schema = saved.reading, saved.schema
    if saved.is_outdated():
        return saved
    try:
        rows = Source(schema.decode(reference))
        reading = read_model(old.model, rows)
    except (ValueError, TypeError):
        return saved
    if model_fingerprint(reading.own_ensemble) != model_fingerprint(old.ensemble):
        return saved
    return Predictor(reading, Schema.of(reading.ensemble.columns, schema.names, schema.keys, rows))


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
