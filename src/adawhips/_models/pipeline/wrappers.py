"""Find the tree ensembles inside a model, and the steps that feed each."""

from __future__ import annotations

import sys
from inspect import getattr_static
from typing import Any, NamedTuple

from ..refusals import unfitted


class CutOff(NamedTuple):
    """A threshold wrapper decides `positive` where that class's score is at least `threshold`."""

    threshold: float
    positive: Any  # None for the second class
    on_probability: bool  # else on `decision_function`


class Member(NamedTuple):
    """One bare ensemble. A calibrated model holds one for each fold."""

    steps: tuple[Any, ...]
    trees: Any
    trees_decide: bool = True
    cut_off: CutOff | None = None


def is_a(model: Any, module: str, name: str, method: str = "predict") -> bool:
    """Whether `model` is of that class, with that class's `method`. Imports nothing."""
    kind = getattr(sys.modules.get(module), name, None)
    return (
        kind is not None
        and isinstance(model, kind)
        and getattr_static(type(model), method, None) is getattr_static(kind, method, None)
    )


def pipeline_steps(model: Any, method: str) -> list[Any] | None:
    """The steps of a Pipeline that run after fitting, or None for any other object."""
    if not any(is_a(model, f"{p}.pipeline", "Pipeline", method) for p in ("sklearn", "imblearn")):
        return None
    steps = [step for _, step in model.steps if step is not None and not isinstance(step, str)]
    if is_a(model, "imblearn.pipeline", "Pipeline", method):
        return [step for step in steps if not hasattr(step, "fit_resample")]
    return steps


def thawed(model: Any) -> Any:
    while is_a(model, "sklearn.frozen", "FrozenEstimator"):
        model = model.estimator
    return model


def members(model: Any) -> list[Member]:
    model = thawed(model)
    if steps := pipeline_steps(model, "predict"):
        return [m._replace(steps=(*steps[:-1], *m.steps)) for m in members(steps[-1])]
    if is_a(model, "sklearn.model_selection._search", "BaseSearchCV"):
        if not model.refit:
            raise ValueError(
                f"The {type(model).__name__} has refit=False, so it holds no model; expected a "
                "best_estimator_. Search with refit=True, or fit best_params_ and pass that model."
            )
        return members(_fitted(model, "best_estimator_"))
    if is_a(model, "sklearn.model_selection", "FixedThresholdClassifier"):
        inner = getattr(model, "estimator_", model.estimator)
        return _cut(model, inner, model.threshold, model.pos_label)
    if is_a(model, "sklearn.model_selection", "TunedThresholdClassifierCV"):
        inner = _fitted(model, "estimator_")
        return _cut(model, inner, model.best_threshold_, model._curve_scorer._get_pos_label())
    if is_a(model, "sklearn.calibration", "CalibratedClassifierCV"):
        folds = [fold.estimator for fold in _fitted(model, "calibrated_classifiers_")]
        return [m._replace(trees_decide=False) for fold in folds for m in members(fold)]
    return [Member((), model)]


def first_step(member: Member) -> Any:
    """The step that gets the raw columns. With no steps, that is the trees."""
    first = thawed((*member.steps, member.trees)[0])
    while steps := pipeline_steps(first, "transform"):
        first = thawed(steps[0])
    return first


def _cut(wrapper: Any, inner: Any, threshold: Any, positive: Any) -> list[Member]:
    """The members under a threshold wrapper. Only the outermost threshold has any effect."""
    method = wrapper.response_method
    on_probability = method != "decision_function" and hasattr(inner, "predict_proba")
    if threshold == "auto":
        threshold = 0.5 if on_probability else 0.0
    cut_off = CutOff(float(threshold), positive, on_probability)
    return [member._replace(cut_off=cut_off) for member in members(inner)]


def _fitted(model: Any, attribute: str) -> Any:
    if not hasattr(model, attribute):
        raise unfitted(model)
    return getattr(model, attribute)
