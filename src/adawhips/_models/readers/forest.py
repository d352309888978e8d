"""scikit-learn's forests, bagged trees and single trees, which average their leaves' fractions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from ..._ensemble import Column, Ensemble, ModelTrees, Tree
from ..refusals import Unreadable, class_name, multi_output
from .common import fitted_names, sklearn_nodes
from .inputs import Feed


def read_forest(model: Any, feed: Feed) -> ModelTrees:
    check_is_fitted(model, "estimators_")
    return _averaged(model, feed, model.estimators_, *sklearn_nodes(model.estimators_))


def read_tree(model: Any, feed: Feed) -> ModelTrees:
    check_is_fitted(model, "tree_")
    return _averaged(model, feed, [model], *sklearn_nodes([model]))


def read_bagging(model: Any, feed: Feed) -> ModelTrees:
    """Each tree was fitted on some of the columns, and perhaps on some of the classes."""
    check_is_fitted(model, "estimators_")
    trees, parts = [_bagged_tree(member) for member in model.estimators_], []
    for tree, columns in zip(trees, model.estimators_features_, strict=True):
        nodes, _ = sklearn_nodes([tree])
        values = np.zeros((len(nodes.left), model.n_classes_))
        values[:, tree.classes_] = nodes.values
        parts.append(nodes._replace(feature=columns[nodes.feature.clip(0)], values=values)[:-1])
    nodes = Tree(*map(np.concatenate, zip(*parts, strict=True)))
    return _averaged(model, feed, trees, nodes, [tree.tree_.node_count for tree in trees])


def _bagged_tree(member: Any) -> Any:
    # imbalanced-learn puts a sampler before each tree, which acts only in training.
    *before, (_, tree) = getattr(member, "steps", [("", member)])
    samplers_only = all(hasattr(step, "fit_resample") for _, step in before)
    if not (samplers_only and isinstance(tree, DecisionTreeClassifier)):
        raise Unreadable(f"The model bags a {class_name(tree)}, and not a single tree.")
    return tree


def _averaged(
    model: Any, feed: Feed, trees: Sequence[Any], nodes: Tree, sizes: list[int]
) -> ModelTrees:
    first = trees[0]
    if first.n_outputs_ != 1:
        raise multi_output(model, first.n_outputs_)
    # The tree's own test: the answer depends on the version, the splitter and the constraints.
    takes_gaps = first._support_missing_values(np.zeros((1, first.n_features_in_)))
    columns = [Column(missing_ok=bool(takes_gaps) and not feed.sparse)] * model.n_features_in_
    ensemble = Ensemble.from_nodes(nodes, sizes, classes=model.classes_, columns=columns)
    share = 1 / len(trees)
    return ModelTrees(ensemble, model.predict, fitted_names(model), link="share", link_scale=share)
