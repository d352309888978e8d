"""LightGBM, read from its text model, which unlike the JSON dump keeps infinite thresholds."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.levels import plain
from ..._data.source import Source
from ..._ensemble import ANY_NUMBER, Column, Ensemble, ModelTrees, Tree
from ..refusals import Unreadable, unfitted
from .common import LeftSets, class_offset, set_bits
from .inputs import NUMERIC, Feed, LibraryPredict, declared_categories, holds_codes, whole_numbers

_ZERO = float(np.float32(1e-35))  # LightGBM takes any magnitude up to this for 0
_CLASSIFIERS = ("binary", "cross_entropy", "cross_entropy_lambda", "multiclass", "multiclassova")
# The bits of a node's decision_type. With neither of the last two, NaN is read as 0.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def read_classifier(model: Any, feed: Feed) -> ModelTrees:
    if not model.__sklearn_is_fitted__():
        raise unfitted(model)
    reading = _read(model.booster_, feed, LibraryPredict(model.predict), model.classes_)
    # With pred_early_stop, the model may stop adding trees before the label is settled.
    stops_early = model.get_params().get("pred_early_stop")
    return replace(reading, trees_decide=False) if stops_early else reading


def read_booster(booster: Any, feed: Feed) -> ModelTrees:
    return _read(booster, feed, LibraryPredict(booster.predict, threshold=0.5))


def _read(booster: Any, feed: Feed, predict: LibraryPredict, classes: Any = None) -> ModelTrees:
    if not booster.num_trees():
        raise unfitted(booster)
    # Like predict, this leaves out the rounds after the best.
    text, _, settings = booster.model_to_string().partition("\nend of trees\n")
    header, *trees = map(_fields, text.split("\nTree="))
    objective = header.get("objective", "custom")
    _check_objective(objective.split()[0])
    n_scores = int(header["num_tree_per_iteration"])
    classes = np.arange(max(n_scores, 2)) if classes is None else classes
    offset = class_offset(classes, n_scores)

    names: tuple[str, ...] | None = tuple(booster.feature_name())
    n_columns = booster.num_feature()
    if names == tuple(f"Column_{j}" for j in range(n_columns)):
        names = None
    source = feed.source(names, n_columns)
    categories = _categories(booster.pandas_categorical or [], settings, source)
    predict = replace(predict, categories=categories, names=names)
    if any(tree.get("is_linear") == "1" for tree in trees):
        raise Unreadable("The LightGBM model has linear trees.", names, predict)
    columns = [ANY_NUMBER] * n_columns
    # Level i of a categorical column is the number codes[j][i] to LightGBM.
    codes = {j: np.arange(len(found)) for j, found in categories.items()}
    for j, used in _listed_codes(trees).items():
        if j not in codes:
            codes[j] = np.array(sorted(used | whole_numbers(source, j)))
    for j, found in codes.items():
        levels: Any = tuple(map(plain, categories.get(j, found)))
        # An unknown name becomes NaN, but an unknown number such as 2.5 may be read as a code.
        columns[j] = Column(
            levels, missing_ok=True, unseen_ok=j in categories, coded=j in categories
        )

    left_sets = LeftSets()
    parts = [_tree(tree, codes, left_sets, feed.sparse) for tree in trees]
    ensemble = Ensemble.from_trees(
        [tree for tree, _ in parts],
        classes=classes,
        columns=columns,
        tree_class=offset + np.arange(len(trees)) % n_scores,
        left_sets=list(left_sets),
    )
    zero_is_missing = np.concatenate([flags for _, flags in parts])
    for j in np.unique(ensemble.feature[zero_is_missing & (ensemble.left_set < 0)]):
        columns[j] = replace(columns[j], marker=0.0, doubt=((-_ZERO, _ZERO),))
    slope = re.search(r"sigmoid:(\S+)", objective)
    scale = float(slope[1]) if slope else 1.0
    # A random forest averages its rounds.
    n_averaged = len(trees) // n_scores if "\naverage_output\n" in text else 1
    # This objective gives log(1 + exp(score)), which is no probability but is cut at a half.
    is_rate = objective == "cross_entropy_lambda"
    ensemble = replace(
        ensemble,
        columns=tuple(columns),
        marker_left=np.where(zero_is_missing, ensemble.missing_left, ensemble.cut >= 0),
        base=np.array([0.0, -n_averaged * np.log(np.expm1(0.5))]) if is_rate else ensemble.base,
        tie_band=ensemble.tie_band * n_averaged / min(scale, 1.0),
    )
    return ModelTrees(
        ensemble,
        predict,
        names,
        # One sigmoid a class can round two high scores, however far apart, to the same 1.0.
        trees_decide=not objective.startswith("multiclassova"),
        link="none" if is_rate else "own" if objective.startswith("multiclassova") else "softmax",
        link_scale=scale / n_averaged,
    )


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.split("\n") if "=" in line)


def _numbers(tree: dict[str, str], key: str, dtype: type = np.int64) -> NDArray[Any]:
    return np.array(tree.get(key, "").split(), dtype=dtype)


def _check_objective(objective: str) -> None:
    if objective == "custom":
        raise ValueError(
            "The LightGBM model has a custom objective, so it predicts scores and no labels; "
            "expected a classifier. Train it with objective 'binary' or 'multiclass'."
        )
    if objective not in _CLASSIFIERS:
        raise TypeError(
            f"The lightgbm.Booster is a {'ranker' if 'rank' in objective else 'regressor'}, with "
            f"objective {objective!r}; expected a classifier. Train it with one of {_CLASSIFIERS}."
        )


def _categories(
    stored: list[list[Any]], settings: str, source: Source | None
) -> dict[int, list[Any]]:
    """The names by code of pandas' categorical columns, which LightGBM keeps without positions."""
    if not stored or holds_codes(source):
        return {}
    declared = set(declared_categories(source))
    dtypes = source.dtypes() if source is not None and source.names is not None else []
    text = declared | {j for j, dtype in enumerate(dtypes) if not dtype.startswith(NUMERIC)}
    # The settings list the columns split by category, which leaves out the ordered ones.
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]", settings, re.MULTILINE)
    unordered = set(map(int, listed[1].split(","))) if listed else set()
    for positions in (declared, text, text | unordered, unordered):
        if len(positions) == len(stored):
            return dict(zip(sorted(positions), stored, strict=True))
    raise ValueError(
        f"The LightGBM model was fitted with {len(stored)} categorical columns, but does not "
        "record which. Pass reference rows in which just those columns have dtype 'category'."
    )


def _splits_on_categories(tree: dict[str, str]) -> dict[int, NDArray[np.intp]]:
    """Each categorical node with the codes that go left."""
    if tree["num_cat"] == "0":
        return {}
    bitsets = np.split(_numbers(tree, "cat_threshold"), _numbers(tree, "cat_boundaries")[1:])
    which = _numbers(tree, "threshold", np.float64)
    nodes = np.flatnonzero(_numbers(tree, "decision_type") & _CATEGORICAL)
    return {int(node): set_bits(bitsets[int(which[node])]) for node in nodes}


def _listed_codes(trees: list[dict[str, str]]) -> dict[int, set[int]]:
    listed: dict[int, set[int]] = {}
    for tree in trees:
        features = tree["split_feature"].split()
        for node, left in _splits_on_categories(tree).items():
            listed.setdefault(int(features[node]), set()).update(left.tolist())
    return listed


def _tree(
    tree: dict[str, str], codes: dict[int, NDArray[Any]], left_sets: LeftSets, sparse: bool
) -> tuple[Tree, NDArray[np.bool_]]:
    """One tree, splits first and then leaves, and the nodes at which 0 is missing."""
    feature, kind = _numbers(tree, "split_feature"), _numbers(tree, "decision_type")
    cut, leaves = _numbers(tree, "threshold", np.float64), _numbers(tree, "leaf_value", np.float64)
    if not sparse:  # a dense row's tiny numbers are dropped, and so read as 0
        edge = np.where(cut < 0, np.nextafter(-_ZERO, -np.inf), _ZERO)
        cut = np.where(np.abs(cut) <= _ZERO, edge, cut)
    zero_is_missing = kind & _ZERO_IS_MISSING > 0
    learned = kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = np.where(learned, kind & _DEFAULT_LEFT > 0, cut >= 0)
    left_set, listed = np.full(len(feature), -1), _splits_on_categories(tree)
    for node in (node for node, j in enumerate(feature.tolist()) if j in codes):
        known = codes[feature[node]]
        if node in listed:
            goes_left, missing_left[node] = np.isin(known, listed[node]), False
        else:  # an ordered category is cut by its code
            goes_left = known <= cut[node]
            goes_left[(known == 0) & zero_is_missing[node]] = missing_left[node]
        left_set[node] = left_sets.index(np.flatnonzero([*goes_left, missing_left[node]]))

    def padded(splits: NDArray[Any], fill: float) -> NDArray[Any]:
        return np.concatenate([splits, np.full(len(leaves), fill, dtype=splits.dtype)])

    def children(key: str) -> NDArray[Any]:
        child = _numbers(tree, key)  # leaf i is written as ~i
        return padded(np.where(child < 0, len(feature) + ~child, child), -1)

    nodes = Tree(
        left=children("left_child"),
        right=children("right_child"),
        feature=padded(feature, -1),
        cut=padded(cut, 0),
        missing_left=padded(missing_left, False),
        values=np.concatenate([np.zeros(len(feature)), leaves])[:, None],
        left_set=padded(left_set, -1),
    )
    return nodes, padded(zero_is_missing, False)
