"""scikit-learn's GradientBoosting and HistGradientBoosting."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..._data.levels import plain
from ..._ensemble import ANY_NUMBER, Column, Ensemble, ModelTrees, Tree
from ..refusals import Unreadable
from .common import LeftSets, class_offset, fitted_names, set_bits, sklearn_nodes
from .inputs import Feed


def read_gradient_boosting(model: Any, feed: Feed) -> ModelTrees:
    check_is_fitted(model, "estimators_")
    if model.init not in (None, "zero"):
        raise Unreadable("The model has a custom init, whose score lies outside the trees.")
    nodes, sizes = sklearn_nodes(model.estimators_.ravel())
    nodes.values[:] *= model.learning_rate
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_)))
    return _reading(model, nodes, sizes, start[0], columns=[Column()] * model.n_features_in_)


def read_histogram_boosting(model: Any, feed: Feed) -> ModelTrees:
    check_is_fitted(model, "_predictors")
    predictors = [predictor for stage in model._predictors for predictor in stage]
    sizes = [len(predictor.nodes) for predictor in predictors]
    table = np.concatenate([predictor.nodes for predictor in predictors])
    leaf = table["is_leaf"].astype(bool)
    position, categories = _encoding(model, feed)
    columns = [ANY_NUMBER] * len(position)
    for j, found in categories.items():
        levels = tuple(level for level in found if level is not None)
        # The encoder may give None a code of its own, apart from NaN; our columns cannot.
        columns[j] = Column(levels, missing_ok=len(levels) == len(found), unseen_ok=True)
    nodes = Tree(
        left=np.where(leaf, -1, table["left"].astype(np.int64)),
        right=np.where(leaf, -1, table["right"].astype(np.int64)),
        feature=position[table["feature_idx"]],
        cut=table["num_threshold"],
        missing_left=table["missing_go_to_left"].astype(bool),
        values=table["value"][:, None],
    )
    left_sets, left_set = LeftSets(), np.full(len(table), -1)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    for node in np.flatnonzero(table["is_categorical"].astype(bool) & ~leaf):
        found = categories[nodes.feature[node]]
        bits = set_bits(predictors[owner[node]].raw_left_cat_bitsets[table["bitset_idx"][node]])
        left = np.isin(np.arange(len(found)), bits)
        unseen_left = nodes.missing_left[node]
        if None in found:
            nodes.missing_left[node] = left[found.index(None)]
            left = left[[level is not None for level in found]]
        left_set[node] = left_sets.index(np.flatnonzero([*left, unseen_left]))
    return _reading(
        model,
        nodes._replace(left_set=left_set),
        sizes,
        model._baseline_prediction.ravel(),
        columns=columns,
        left_sets=list(left_sets),
    )


def _encoding(model: Any, feed: Feed) -> tuple[NDArray[np.intp], dict[int, list[Any]]]:
    """The raw column behind each of the trees' features, and the categories of each by code."""
    position = np.arange(model.n_features_in_)
    if model._preprocessor is None:
        return position, {}
    categorical = position[model.is_categorical_]
    encoder, categories = model._preprocessor.named_transformers_["encoder"], {}
    source = feed.source(fitted_names(model), len(position))
    for i, (at, found) in enumerate(zip(categorical.tolist(), encoder.categories_, strict=True)):
        # NaN gets no code. Any other gap does, such as None.
        no_code = encoder._missing_indices.get(i)
        levels = [level for code, level in enumerate(found) if code != no_code]
        if source is not None and found.dtype == object:
            levels = source.own_levels(at, levels)
        categories[at] = [*map(plain, levels)]
    # The preprocessor moves the categorical columns to the front.
    return np.concatenate([categorical, position[~model.is_categorical_]]), categories


def _reading(
    model: Any, nodes: Tree, sizes: list[int], start: NDArray[Any], **options: Any
) -> ModelTrees:
    offset = class_offset(model.classes_, len(start))
    ensemble = Ensemble.from_nodes(
        nodes,
        sizes,
        classes=model.classes_,
        tree_class=offset + np.arange(len(sizes)) % len(start),
        base=np.pad(start, (offset, 0)),
        **options,
    )
    scale = 2.0 if model.loss == "exponential" else 1.0
    return ModelTrees(
        ensemble,
        model.predict,
        fitted_names(model),
        link="softmax",
        link_scale=scale,
        decision_scale=1.0,
    )
