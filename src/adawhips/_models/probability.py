"""From the trees' scores to the model's probabilities, and from a cut-off back to the scores."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from .._ensemble import ModelTrees
from .readers.inputs import LibraryPredict

_ROUNDING = 8 * float(np.finfo(np.float32).eps)  # the most that a library's probability is off


def has_probabilities(reading: ModelTrees) -> bool:
    return reading.link != "none" and (
        isinstance(reading.predict, LibraryPredict) or hasattr(reading.model, "predict_proba")
    )


def own_probabilities(reading: ModelTrees, X: Any) -> NDArray[Any]:
    """The model's `predict_proba`, in its own precision."""
    if isinstance(reading.predict, LibraryPredict):
        return reading.predict.probabilities(X)
    return np.asarray(reading.model.predict_proba(X))


def from_scores(reading: ModelTrees, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """The probabilities for the walk's scores, by the reading's link."""
    if scores.shape[1] == 2:  # only the lead of one score over the other has a meaning
        lead = (scores[:, 1] - scores[:, 0] + reading.lead_cut) * reading.link_scale
        result = np.empty(scores.shape)
        result[:, 1] = expit(lead) if reading.link == "softmax" else (lead.clip(-1, 1) + 1) / 2
        result[:, 0] = 1 - result[:, 1]
        return result
    result = scores * reading.link_scale
    if reading.link == "softmax":
        np.exp(result - result.max(axis=1, keepdims=True), out=result)
        result /= result.sum(axis=1, keepdims=True)
    return result


def with_threshold(reading: ModelTrees, threshold: float) -> ModelTrees:
    """The model that decides its second class where that has at least this probability."""
    if (n_classes := len(reading.ensemble.classes)) != 2:
        raise ValueError(
            f"threshold is {threshold}, but the model has {n_classes} classes; expected two. "
            "Leave threshold out, and the most probable class is explained."
        )
    if not has_probabilities(reading):
        raise ValueError(
            f"threshold is {threshold}, but the model gives no probabilities to compare it with. "
            "Leave threshold out, or calibrate the model with CalibratedClassifierCV."
        )
    return replace(cut_at_probability(reading, threshold), threshold=threshold)


def cut_at_probability(reading: ModelTrees, probability: float) -> ModelTrees:
    """Trees whose two scores tie where the second class has this probability."""
    if reading.link == "share":
        return cut_at_score(reading, 2 * probability - 1, reading.link_scale)
    if reading.link == "softmax" and 0 < probability < 1:
        steepness = 1 / (probability * (1 - probability))
        return cut_at_score(reading, float(logit(probability)), reading.link_scale, steepness)
    return replace(reading, trees_decide=False)


def cut_at_score(
    reading: ModelTrees, score: float, scale: float | None, steepness: float = 1.0
) -> ModelTrees:
    """Trees whose two scores tie where `scale` times the second's lead was `score`.

    The tie band widens by what the model may round away, so the model settles close calls.
    """
    if scale is None or not np.isfinite(score):
        return replace(reading, trees_decide=False)
    own, cut = reading.own_ensemble, score / scale
    slack = _ROUNDING * (steepness + abs(score)) / scale
    moved = replace(own, base=own.base - [0.0, cut], tie_band=own.tie_band + slack)
    return replace(reading, ensemble=moved, lead_cut=cut, own_base=tuple(own.base.tolist()))
