"""CatBoost, read from its JSON model. It casts to float32, and goes right if `x > border`."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.source import Source
from ..._ensemble import ANY_NUMBER, Column, Ensemble, Level, ModelTrees, Tree
from ..refusals import Unreadable, multi_output, not_a_classifier, unfitted
from .common import LeftSets, class_offset, float32_cuts
from .inputs import Feed

MAX_NODES = 2**23  # CatBoost lists the splits of a level once, where we spell out 2**depth nodes
_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal")

Split = tuple[int, float, bool, int]  # a node's feature, border, missing_left and left_set
_LEAF: Split = (-1, 0.0, False, -1)


def read_classifier(model: Any, feed: Feed) -> ModelTrees:
    loss = _loss(model)
    names = _names(model)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise Unreadable("The CatBoost model has text or embedding features.", names)
    source = feed.source(names, len(model.feature_names_))
    levels = {j: _levels(source, j) for j in model.get_cat_feature_indices()}
    saved = _saved(model, levels)
    if saved["features_info"].get("ctrs"):
        raise Unreadable("The CatBoost model splits on target statistics.", names)
    scale, bias = model.get_scale_and_bias()
    offset = class_offset(model.classes_, n_scores := len(saved["scale_and_bias"][1]))
    splits = _SplitReader(saved["features_info"], levels)
    if symmetric := saved.get("oblivious_trees"):
        if sum(2 << len(tree["splits"] or ()) for tree in symmetric) > MAX_NODES:
            raise Unreadable(f"The CatBoost model's trees have over {MAX_NODES:,} nodes.", names)
        trees = [_symmetric_tree(tree, splits, n_scores) for tree in symmetric]
    else:
        trees = [_nested_tree(tree, splits, n_scores) for tree in saved["trees"]]
    ensemble = Ensemble.from_trees(
        [tree._replace(values=scale * tree.values) for tree in trees],
        classes=model.classes_,
        columns=[
            Column(levels[j]) if j in levels else ANY_NUMBER
            for j in range(len(model.feature_names_))
        ],
        tree_class=[offset] * len(trees),
        base=np.pad(np.broadcast_to(bias, n_scores), (offset, 0)),
        left_sets=list(splits.left_sets),
    )
    ensemble.cut[ensemble.feature >= 0] = float32_cuts(ensemble.cut[ensemble.feature >= 0])
    own_cut_off = n_scores == 1 and model.get_probability_threshold() != 0.5
    link = "own" if loss == "MultiClassOneVsAll" else "softmax"
    return ModelTrees(ensemble, model.predict, names, trees_decide=not own_cut_off, link=link)


def refuse_plain(model: Any, feed: Feed) -> ModelTrees:
    """What `catboost.train` gives is neither classifier nor regressor, and predicts raw scores."""
    _loss(model)
    raise TypeError(
        "The model is a catboost.CatBoost, whose predict gives scores; expected one that gives "
        "classes. Pass catboost.to_classifier(model)."
    )


def _names(model: Any) -> tuple[str, ...] | None:
    """CatBoost names the columns of an array by their numbers."""
    names = tuple(model.feature_names_ or ())
    return None if names == tuple(map(str, range(len(names)))) else names


def _loss(model: Any) -> str:
    """The loss function, which tells what a loaded file holds, whichever class loaded it."""
    if not model.is_fitted():
        raise unfitted(model)
    loss = str(model.get_all_params().get("loss_function")).partition(":")[0]
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        raise multi_output(model, len(model.classes_))
    if loss not in _LOSSES and not len(model.classes_):
        raise not_a_classifier(model, f"a regressor or ranker, trained for {loss}")
    return loss


def _levels(source: Source | None, position: int) -> tuple[Level, ...]:
    """The model keeps only hashes of its levels, so the reference rows must name them."""
    found = [] if source is None else source.codes(position)[1]
    levels = tuple(level for level in found if type(level) is str or type(level) is int)
    if not levels:
        raise Unreadable(f"No level of CatBoost's categorical column {position} is known.")
    return levels


def _saved(model: Any, levels: dict[int, tuple[Level, ...]]) -> dict[str, Any]:
    """The JSON model, which gives the hash of every level in the pool that it is saved with."""
    pool = None
    if levels:
        rows = np.zeros((max(map(len, levels.values())), len(model.feature_names_)), dtype=object)
        for j, known in levels.items():
            rows[:, j] = np.resize(np.array(known, dtype=object), len(rows))
        pool = import_module("catboost").Pool(rows, cat_features=list(levels))
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


class _SplitReader:
    """Translates CatBoost's splits, which number the two kinds of column apart."""

    def __init__(self, info: dict[str, Any], levels: dict[int, tuple[Level, ...]]) -> None:
        self.left_sets = LeftSets()
        self._numbers = {f["feature_index"]: f for f in info.get("float_features", ())}
        self._categories = {f["feature_index"]: f for f in info.get("categorical_features", ())}
        hashes = {entry["value"]: entry["hash"] for entry in info.get("cat_features_hash", ())}
        # The last code is for an unseen level, which no split singles out.
        self._hashes = {
            j: np.array([*(hashes[str(level)] for level in known), -1])
            for j, known in levels.items()
        }

    def read(self, split: dict[str, Any]) -> Split:
        if split["split_type"] == "FloatFeature":
            feature = self._numbers[split["float_feature_index"]]
            missing_left = feature["nan_value_treatment"] != "AsTrue"
            return feature["flat_feature_index"], split["border"], missing_left, -1
        column = self._categories[split["cat_feature_index"]]["flat_feature_index"]
        others = np.flatnonzero(self._hashes[column] != split["value"] % 2**32)
        return column, 0.0, True, self.left_sets.index(others)


def _symmetric_tree(tree: dict[str, Any], splits: _SplitReader, n_scores: int) -> Tree:
    """Split i gives bit i of a leaf's number, so the last split is at the root."""
    by_depth = np.array([*map(splits.read, reversed(tree["splits"] or ())), _LEAF])
    nodes = by_depth.repeat(2 ** np.arange(len(by_depth)), axis=0)
    n_inner = len(nodes) // 2
    values = np.zeros((len(nodes), n_scores))
    values[n_inner:] = np.reshape(tree["leaf_values"], (-1, n_scores))
    return _breadth_first(nodes, values)


def _nested_tree(root: dict[str, Any], splits: _SplitReader, n_scores: int) -> Tree:
    order = [root]
    for node in order:
        order += [node["left"], node["right"]] if "split" in node else []
    nodes = [splits.read(node["split"]) if "split" in node else _LEAF for node in order]
    values = [np.broadcast_to(node.get("value", 0.0), n_scores) for node in order]
    return _breadth_first(np.array(nodes), np.array(values, dtype=np.float64))


def _breadth_first(nodes: NDArray[np.float64], values: NDArray[np.float64]) -> Tree:
    """A tree from its `Split`s in breadth-first order, where split k has children 2k-1 and 2k."""
    feature, border, missing_left, left_set = nodes.T
    right = np.where(feature >= 0, 2 * np.cumsum(feature >= 0), -1)
    left = np.where(feature >= 0, right - 1, -1)
    return Tree(left, right, feature, border.astype(np.float32), missing_left, values, left_set)
