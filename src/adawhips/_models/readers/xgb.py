"""XGBoost, read from its JSON model. It casts to float32, tests `x < t` and adds in float32."""

from __future__ import annotations

import json
from dataclasses import replace
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..._data.levels import plain
from ..._data.source import Source
from ..._ensemble import Column, Ensemble, ModelTrees, Tree
from ..refusals import Unreadable, class_name, multi_output, unfitted
from .common import LeftSets, class_offset, float32_cuts
from .inputs import Feed, LibraryPredict, declared_categories, holds_codes, whole_numbers

_LOGISTIC = ("binary:logistic", "reg:logistic")
_NO_PROBABILITIES = ("binary:logitraw", "binary:hinge")


def read_classifier(model: Any, feed: Feed) -> ModelTrees:
    if not model.__sklearn_is_fitted__():
        raise unfitted(model)
    learner = _learner(model, model.get_booster(), also="reg:logistic")
    # Unlike a bare Booster, the classifier leaves out the rounds after the best.
    best = learner["attributes"].get("best_iteration")
    missing = np.nan if model.missing is None else float(model.missing)
    # It compares every lone output with 0.5, even a raw margin.
    shift = 0.5 if learner["objective"]["name"] == "binary:logitraw" else 0.0
    rounds = -1 if best is None else int(best) + 1
    return _read(learner, feed, LibraryPredict(model.predict), rounds, missing, shift)


def read_booster(booster: Any, feed: Feed) -> ModelTrees:
    learner = _learner(booster, booster)
    margins = Margins(booster, linear=learner["gradient_booster"]["name"] == "gblinear")
    return _read(learner, feed, LibraryPredict(margins, threshold=0.0))


class Margins:
    """A bare Booster as a function from rows to raw scores."""

    linear = False  # for one that was saved without it

    def __init__(self, booster: Any, linear: bool = False) -> None:
        self.booster, self.linear = booster, linear

    def __call__(self, X: Any) -> NDArray[Any]:
        return self._predict(X, margins=True)

    def _predict(self, X: Any, margins: bool) -> NDArray[Any]:
        if self.linear:  # which cannot predict in place
            return self.booster.predict(import_module("xgboost").DMatrix(X), output_margin=margins)
        return self.booster.inplace_predict(X, predict_type="margin" if margins else "value")

    def probabilities(self, X: Any) -> NDArray[Any]:
        margins = self(X)
        return softmax(margins, axis=1) if margins.ndim == 2 else self._predict(X, margins=False)


def _learner(model: Any, booster: Any, also: str = "") -> dict[str, Any]:
    """The model's description, once it is known to be a classifier."""
    try:
        trained = booster.num_boosted_rounds() > 0
    except ValueError:  # XGBoostError, from a Booster that has seen no data
        trained = False
    if not trained:
        raise unfitted(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective = learner["objective"]["name"]
    if not objective.startswith(("binary:", "multi:")) and objective != also:
        raise TypeError(
            f"The {class_name(model)} is a {'ranker' if 'rank' in objective else 'regressor'}, "
            f"with objective {objective!r}; expected a classifier. Train it with a 'binary:' or "
            "'multi:' objective."
        )
    if (targets := int(learner["learner_model_param"]["num_target"])) > 1:
        raise multi_output(model, targets)
    return learner


def _read(
    learner: dict[str, Any],
    feed: Feed,
    predict: LibraryPredict,
    rounds: int = -1,
    missing: float = np.nan,
    shift: float = 0.0,
) -> ModelTrees:
    booster, settings = learner["gradient_booster"], learner["learner_model_param"]
    model = booster.get("gbtree", booster)["model"]
    names = tuple(learner["feature_names"]) or None
    n_columns, n_scores = int(settings["num_feature"]), max(int(settings["num_class"]), 1)
    source = feed.source(names, n_columns)
    categories = _categories(learner, model, source)
    predict = replace(predict, categories=categories, names=names)
    if booster["name"] == "gblinear":
        raise Unreadable("The XGBoost model is linear (gblinear).", names, predict)
    trees = model["trees"][: model["iteration_indptr"][rounds]]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise Unreadable("The XGBoost model has vector leaves.", names, predict)
    markers = [0.0, missing] if feed.sparse else [missing]
    columns = [_numeric_column(missing, feed.sparse)] * n_columns
    # Level i of a categorical column is the number codes[j][i] to XGBoost.
    codes = {j: np.arange(len(found)) for j, found in categories.items()}
    for j, used in _listed_codes(trees).items():
        if j not in codes:
            # The splits also list numbers that never occurred, which would clutter the rules.
            codes[j] = np.array(sorted(whole_numbers(source, j) or used))
    for j, found in codes.items():
        levels: Any = tuple(map(plain, categories.get(j, found)))
        columns[j] = Column(levels, missing_ok=True, coded=j in categories)

    left_sets, classes = LeftSets(), np.arange(max(n_scores, 2))
    offset = class_offset(classes, n_scores)
    parts = [_tree(tree, codes, markers, left_sets) for tree in trees]
    dart = booster.get("weight_drop") or model.get("weight_drop", ())  # moved in XGBoost 3.4
    for part, weight in zip(parts, dart, strict=False):
        part.values[:] *= np.float32(weight)
    ensemble = Ensemble.from_trees(
        parts,
        classes=classes,
        columns=columns,
        tree_class=offset + np.array(model["tree_info"][: len(trees)]),
        base=np.pad(np.broadcast_to(_starting_scores(learner) - shift, n_scores), (offset, 0)),
        left_sets=list(left_sets),
        sum_dtype=np.float32,
    )
    splits = ensemble.feature >= 0
    ensemble.cut[splits] = _cuts_below(ensemble.cut[splits])
    link = "none" if learner["objective"]["name"] in _NO_PROBABILITIES else "softmax"
    by_code = bool(categories) and not model.get("cats", {}).get("enc")
    return ModelTrees(
        ensemble, predict, names, absent_is_missing=True, reads_frame_codes=by_code, link=link
    )


def _cuts_below(thresholds: NDArray[Any]) -> NDArray[np.float64]:
    """For each float32 threshold t, the largest float64 x for which float32(x) < t."""
    with np.errstate(over="ignore"):
        return float32_cuts(np.nextafter(thresholds.astype(np.float32), np.float32(-np.inf)))


def _starting_scores(learner: dict[str, Any]) -> NDArray[np.float64]:
    start = np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32, ndmin=1)
    if learner["objective"]["name"] in _LOGISTIC:
        start = -np.log(1 / start - 1)  # in float32, as XGBoost does; it matters near 1
    return start.astype(np.float64)


def _numeric_column(missing: float, sparse: bool) -> Column:
    column = Column(missing_ok=True, marker=0.0 if sparse else None)
    if not abs(missing) <= column.highest:
        return column
    # The marker is compared after the cast, so its float64 neighbours are missing too.
    rounded = np.array([missing], dtype=np.float32)
    near = float(np.nextafter(_cuts_below(rounded)[0], np.inf)), float(float32_cuts(rounded)[0])
    return replace(column, marker=0.0 if sparse else missing, doubt=(near,))


def _categories(
    learner: dict[str, Any], model: dict[str, Any], source: Source | None
) -> dict[int, list[Any]]:
    """The names, by code, of the categorical columns that the model is fed by name."""
    if holds_codes(source):
        return {}
    declared = declared_categories(source)
    # XGBoost stores names from version 3.1; until then it took each frame's own codes.
    categorical = [j for j, kind in enumerate(learner["feature_types"]) if kind == "c"]
    categories = {j: declared[j] for j in categorical if j in declared}
    for j, stored in enumerate(model.get("cats", {}).get("enc", ())):
        if stored.get("offsets"):
            categories[j] = _decoded(stored, declared.get(j, []), j)
        elif stored["values"]:
            categories[j] = stored["values"]
    return categories


def _decoded(stored: dict[str, Any], declared: list[Any], position: int) -> list[str]:
    text, offsets = np.array(stored["values"]).astype(np.uint8).tobytes(), stored["offsets"]
    # From pandas, XGBoost counts characters and slices bytes, which garbles all but ASCII.
    names = list(map(str, declared))
    if offsets == [0, *accumulate(map(len, names))] and "".join(names).encode().startswith(text):
        return names
    try:
        return [text[start:stop].decode() for start, stop in pairwise(offsets)]
    except UnicodeDecodeError:
        raise ValueError(
            f"XGBoost garbled the non-ASCII category names of column {position} when it stored "
            "them. Pass reference rows whose column has the categorical dtype used in training."
        ) from None


def _splits_on_categories(tree: dict[str, Any]) -> list[tuple[int, list[int]]]:
    """Each categorical node with the codes that go right."""
    spans = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
    return [
        (node, tree["categories"][start : start + size])
        for node, start, size in zip(*spans, strict=True)
        if tree["left_children"][node] != -1
    ]


def _listed_codes(trees: list[dict[str, Any]]) -> dict[int, set[int]]:
    listed: dict[int, set[int]] = {}
    for tree in trees:
        for node, right in _splits_on_categories(tree):
            listed.setdefault(tree["split_indices"][node], set()).update(right)
    return listed


def _tree(
    tree: dict[str, Any], codes: dict[int, NDArray[Any]], markers: list[float], left_sets: LeftSets
) -> Tree:
    """One tree, with XGBoost's thresholds still in place of cuts."""
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    feature, missing_left = np.array(tree["split_indices"]), np.array(tree["default_left"], bool)
    # A leaf keeps its value where a split keeps its threshold.
    numbers = np.array(tree["split_conditions"], dtype=np.float32).astype(np.float64)
    left_set = np.full(len(left), -1)
    for node, listed in _splits_on_categories(tree):
        known = codes[feature[node]]
        goes_left = np.where(np.isin(known, markers), missing_left[node], ~np.isin(known, listed))
        left_set[node] = left_sets.index(np.flatnonzero([*goes_left, True]))
        numbers[node] = 0.0
    nodes = Tree(left, right, feature, numbers, missing_left, numbers[:, None].copy(), left_set)
    in_order = ((left == -1) | (np.minimum(left, right) > np.arange(len(left)))).all()
    return nodes if in_order and tree["tree_param"]["num_deleted"] == "0" else _renumbered(nodes)


def _renumbered(tree: Tree) -> Tree:
    """The reachable nodes, parents first. Pruning leaves dead nodes behind, or reuses them."""
    order = [0]
    for node in order:
        if tree.left[node] != -1 and len(order) <= len(tree.left):  # a cycle must end too
            order += [tree.left[node], tree.right[node]]
    number = np.full(len(tree.left) + 1, -1)  # the last entry keeps a leaf's -1
    number[order] = np.arange(len(order))
    tree = Tree._make(np.asarray(field)[order] for field in tree)
    return tree._replace(left=number[tree.left], right=number[tree.right])
