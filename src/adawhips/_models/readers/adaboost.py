"""The paper's two models: AdaBoost with SAMME and with SAMME.R."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from ..._ensemble import Column, Ensemble, ModelTrees, Tree
from ...samme_r import confidences
from ..refusals import Unreadable, class_name
from .common import fitted_names, sklearn_nodes
from .inputs import Feed


def read_adaboost(model: Any, feed: Feed) -> ModelTrees:
    if getattr(model, "algorithm", None) == "SAMME.R":
        check_is_fitted(model, "estimators_")
        # The attribute survives pickling; the code that honours it left scikit-learn in 1.6.
        if not hasattr(model, "_boost_real"):
            raise ValueError(
                f"This {type(model).__name__} was fitted with algorithm='SAMME.R', which the "
                "installed scikit-learn no longer has: it now predicts as SAMME, with other "
                "labels. Load it under scikit-learn 1.5, or fit adawhips.SAMMERClassifier."
            )
        return read_samme_r(model, feed)
    nodes, sizes = _nodes(model)
    votes = np.zeros_like(nodes.values)
    weights = np.repeat(model.estimator_weights_[: len(sizes)], sizes)
    votes[np.arange(len(votes)), nodes.values.argmax(axis=1)] = weights
    # A vote adds its weight to one class and takes 1 / (K - 1) of it from each of the others.
    n_classes, total = model.n_classes_, float(model.estimator_weights_.sum())
    scale = n_classes / max(n_classes - 1, 1) ** 2 / total
    return _reading(model, nodes._replace(values=votes), sizes, scale)


def read_samme_r(model: Any, feed: Feed) -> ModelTrees:
    nodes, sizes = _nodes(model)
    scale = 1 / (len(sizes) * max(model.n_classes_ - 1, 1))
    scored = nodes._replace(values=confidences(nodes.values))
    return _reading(model, scored, sizes, scale, nodes.values)


def _nodes(model: Any) -> tuple[Tree, list[int]]:
    check_is_fitted(model, "estimators_")
    for estimator in model.estimators_:
        if not isinstance(estimator, DecisionTreeClassifier):
            raise Unreadable(f"The model boosts a {class_name(estimator)}, and not a single tree.")
        if estimator.n_classes_ != model.n_classes_:
            raise Unreadable("One of the model's trees knows only some of its classes.")
    return sklearn_nodes(model.estimators_)


def _reading(
    model: Any, nodes: Tree, sizes: list[int], scale: float, probabilities: Any = None
) -> ModelTrees:
    ensemble = Ensemble.from_nodes(
        nodes,
        sizes,
        classes=model.classes_,
        columns=[Column()] * model.n_features_in_,
        probabilities=probabilities,
    )
    return ModelTrees(
        ensemble,
        model.predict,
        fitted_names(model),
        link="softmax",
        link_scale=scale,
        decision_scale=scale,
    )
