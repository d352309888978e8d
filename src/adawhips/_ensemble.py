"""The one, library-neutral format that every model is read into."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Level = str | int | float | bool
FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Column:
    """One input column, and which of its values the trees are known to read as the model does.

    A row with any other value is *doubtful*: the model itself is asked for its label, and so
    decides whether the row is refused.
    """

    # A categorical column's known levels. Level i has code i; any other has code len(levels).
    levels: tuple[Level, ...] | None = None
    missing_ok: bool = False
    unseen_ok: bool = False
    lowest: float = -FLOAT32_MAX
    highest: float = FLOAT32_MAX
    # A number that is routed by `marker_left` and not by the cut, such as 0 or -999.
    marker: float | None = None
    # Closed ranges in which every number but the marker is doubtful.
    doubt: tuple[tuple[float, float], ...] = ()
    # What an imputer puts in place of a missing value, in raw units. For display only.
    fill: Level | None = None
    # The library reads a number in this categorical column as the code of a level.
    coded: bool = False
    # The column holds dates, and the trees cut them as days since 1970.
    is_date: bool = False


ANY_NUMBER = Column(missing_ok=True, lowest=-np.inf, highest=np.inf)
DROPPED = Column(levels=(), missing_ok=True, unseen_ok=True)  # no step of the model reads it
# Under a stand-in, rules leave out these two kinds, and the model still gets the user's values.
FREE_TEXT = Column(levels=())
UNREAD = Column(levels=(), missing_ok=True)  # seen to change nothing, so we keep no copy of it


class Tree(NamedTuple):
    """One tree, with the fields of `Ensemble`. Nodes count from 0; a leaf's children are -1."""

    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    cut: NDArray[Any]
    missing_left: NDArray[Any]
    values: NDArray[Any]
    left_set: NDArray[Any] | None = None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Flat arrays over the nodes of all trees. A parent always comes before its children.

    The score of a class is `base` plus the `values` of the leaves reached, and the label is the
    class with the highest. Libraries round, squash and break ties in their own ways, so a row
    whose two best scores are within `tie_band` is doubtful.
    """

    classes: NDArray[Any]
    columns: tuple[Column, ...]
    starts: NDArray[np.int32]  # tree t owns nodes starts[t]:starts[t + 1], its root first
    children: NDArray[np.int32]  # (nodes, 2): left, right. A leaf points at itself.
    feature: NDArray[np.int32]  # -1 at a leaf
    cut: NDArray[np.float64]  # float64 x goes left if x <= cut; may be infinite
    missing_left: NDArray[np.bool_]
    marker_left: NDArray[np.bool_]
    left_set: NDArray[np.int32]  # on a categorical column an index into left_sets, else -1
    left_sets: tuple[frozenset[int], ...]  # codes that go left
    values: NDArray[np.float64]  # (nodes, classes), or (nodes, 1) added to the tree's class
    tree_class: NDArray[np.int32]  # all 0 where values has a column per class
    base: NDArray[np.float64]
    tie_band: float
    # SAMME.R only, (nodes, classes): its paths weigh KL(leaf probabilities, prior).
    probabilities: NDArray[np.float64] | None = None

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], **options: Any) -> Ensemble:
        """Join trees. The options are those of `from_nodes`."""
        sizes = [len(tree.left) for tree in trees]
        _check_sizes(sizes)
        whole = [
            tree._replace(left_set=np.full(size, -1)) if tree.left_set is None else tree
            for tree, size in zip(trees, sizes, strict=True)
        ]
        fields = list(zip(*whole, strict=True))
        for name, parts in zip(Tree._fields, fields, strict=True):
            if list(map(len, parts)) != sizes:
                raise _malformed(f"`{name}` does not have one entry a node")
        return cls.from_nodes(Tree(*map(np.concatenate, fields)), sizes, **options)

    @classmethod
    def from_nodes(
        cls,
        nodes: Tree,
        sizes: Sequence[int],
        *,
        classes: NDArray[Any],
        columns: Sequence[Column],
        tree_class: Sequence[int] | NDArray[Any] | None = None,
        base: Sequence[float] | NDArray[Any] | None = None,
        left_sets: Sequence[frozenset[int]] = (),
        probabilities: NDArray[np.float64] | None = None,
        sum_dtype: type[np.floating[Any]] = np.float64,
    ) -> Ensemble:
        """Take over the arrays of trees laid end to end, changing them in place to save memory.

        `sum_dtype` is the precision in which the library adds the leaves.
        """
        _check_sizes(sizes)
        starts = np.cumsum([0, *sizes], dtype=np.int32)
        if any(field is not None and len(field) != starts[-1] for field in nodes):
            raise _malformed("a field does not have one entry a node")
        leaf = (nodes.left == -1) & (nodes.right == -1)
        children = np.stack([_indices(nodes.left), _indices(nodes.right)], axis=1)
        children += np.repeat(starts[:-1], sizes)[:, None]
        np.copyto(children, np.arange(len(leaf), dtype=np.int32)[:, None], where=leaf[:, None])
        feature, cut = _indices(nodes.feature), np.ascontiguousarray(nodes.cut, np.float64)
        left_set = _indices(
            np.full(len(leaf), -1, np.int32) if nodes.left_set is None else nodes.left_set
        )
        feature[leaf], cut[leaf], left_set[leaf] = -1, 0.0, -1
        values = np.ascontiguousarray(nodes.values, np.float64)
        np.copyto(values, 0.0, where=~leaf[:, None])
        offset = np.zeros(len(classes)) if base is None else np.array(base, dtype=np.float64)
        # No partial sum exceeds `reach`, and each addition to either score loses under one eps.
        flat, first = values.ravel(), starts[:-1] * np.int64(values.shape[1])
        reach = np.maximum(np.maximum.reduceat(flat, first), -np.minimum.reduceat(flat, first))
        reach = reach.sum() + np.abs(offset).max()
        missing_left = np.ascontiguousarray(nodes.missing_left, np.bool_)
        return cls(
            classes=np.asarray(classes),
            columns=tuple(columns),
            starts=starts,
            children=children,
            feature=feature,
            cut=cut,
            missing_left=missing_left,
            marker_left=missing_left,
            left_set=left_set,
            left_sets=tuple(left_sets),
            values=values,
            tree_class=np.array([0] * len(sizes) if tree_class is None else tree_class, np.int32),
            base=offset,
            tie_band=float(2 * (len(sizes) + 8) * float(np.finfo(sum_dtype).eps) * (reach + 1)),
            probabilities=probabilities,
        )

    def __post_init__(self) -> None:
        # The kernels index without checks, so nothing unchecked may get this far.
        self._check_shapes()
        self._check_links()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    def _check_shapes(self) -> None:
        n, n_trees, n_classes = len(self.feature), len(self.starts) - 1, len(self.classes)
        width = 1 if self.values.shape[1:] == (1,) else n_classes
        expected = {
            "starts": (np.int32, (n_trees + 1,)),
            "children": (np.int32, (n, 2)),
            "feature": (np.int32, (n,)),
            "cut": (np.float64, (n,)),
            "missing_left": (np.bool_, (n,)),
            "marker_left": (np.bool_, (n,)),
            "left_set": (np.int32, (n,)),
            "values": (np.float64, (n, width)),
            "tree_class": (np.int32, (n_trees,)),
            "base": (np.float64, (n_classes,)),
        }
        if self.probabilities is not None:
            expected["probabilities"] = (np.float64, (n, n_classes))
        for name, (dtype, shape) in expected.items():
            array = getattr(self, name)
            if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
                raise _malformed(f"`{name}` is {array.dtype}{array.shape}, not of shape {shape}")
        sizes = np.diff(self.starts.astype(np.int64))
        if n_trees < 1 or self.starts[0] != 0 or self.starts[-1] != n or sizes.min() < 1:
            raise _malformed("the trees do not share out the nodes")
        if n_classes < 1 or self.tree_class.min() < 0 or self.tree_class.max() > n_classes - width:
            raise _malformed("a tree adds to a class that the model does not have")
        if self.probabilities is not None and not (abs(self.probabilities - 0.5) <= 0.51).all():
            raise _malformed("a leaf's class fraction is not between 0 and 1")
        finite = np.isfinite(self.values).all() and np.isfinite(self.base).all()
        if not (finite and math.isfinite(self.tie_band)) or np.isnan(self.cut).any():
            raise _malformed("a leaf value or a threshold is not a number")

    def _check_links(self) -> None:
        nodes = np.arange(len(self.feature), dtype=np.int32)
        inner = self.feature >= 0
        ends = np.repeat(self.starts[1:], np.diff(self.starts))
        parents = np.zeros(len(nodes), dtype=np.bool_)
        for child in self.children.T:
            if not np.where(inner, (child > nodes) & (child < ends), child == nodes).all():
                raise _malformed("a child lies outside its tree or before its parent")
            parents[child[inner]] = True
        n_links = len(nodes) - (len(self.starts) - 1)
        if parents.sum() != n_links or 2 * inner.sum() != n_links:
            raise _malformed("a node has no parent, or several")
        feature, left_set = self.feature[inner], self.left_set[inner]
        if (feature >= len(self.columns)).any():
            raise _malformed(f"a split reads column {feature.max()} of {len(self.columns)}")
        categorical = np.array([column.levels is not None for column in self.columns], dtype=bool)
        in_range = (left_set >= -1) & (left_set < len(self.left_sets))
        if not (in_range & (categorical[feature] == (left_set >= 0))).all():
            raise _malformed("a split's category set does not fit its column")
        for j, index in set(zip(feature[left_set >= 0], left_set[left_set >= 0], strict=True)):
            unseen = len(self.columns[j].levels or ())
            if not all(0 <= code <= unseen for code in self.left_sets[index]):
                raise _malformed("a split names a category that its column does not have")


def _check_sizes(sizes: Sequence[int]) -> None:
    if min(sizes, default=0) < 1 or sum(sizes) >= 2**30:
        raise ValueError(
            f"The model has {len(sizes)} trees with {sum(sizes)} nodes; expected at least "
            "one tree, a node in each, and under 2**30 nodes in all. Fit the model again."
        )


def _indices(array: NDArray[Any]) -> NDArray[np.int32]:
    # Clipped, so that a wild index cannot wrap around into a valid one.
    return np.ascontiguousarray(
        array if array.dtype == np.int32 else array.astype(np.int64).clip(-2, 2**30), np.int32
    )


def _malformed(fault: str) -> ValueError:
    return ValueError(
        f"The model's trees are malformed: {fault}. If the model came from a file, the file is "
        "damaged; save it or fit it again."
    )


@dataclass(frozen=True, eq=False)
class ModelTrees:
    """A model as the explainer sees it: trees over the raw columns, and its own `predict`."""

    ensemble: Ensemble
    # Takes rows as the user's model does and returns its labels. Must survive pickle.
    predict: Callable[[Any], Any]
    # The column names that the model was fitted with, if it kept any.
    names: tuple[str, ...] | None = None
    # False where the highest score need not win, as under calibration: `predict` then labels.
    trees_decide: bool = True
    # The cuts hold only for the reference rows' dtypes, as after a scaler's arithmetic.
    dtype_bound: bool = False
    # The model reads an absent sparse entry as missing, so sparse and dense rows differ.
    absent_is_missing: bool = False
    # The model knows no category by name, and takes each frame's own codes: XGBoost before 3.1.
    reads_frame_codes: bool = False
    # The trees are ours, trained to imitate a model that we cannot read.
    stand_in: bool = False
    # Set where these trees do not identify the model, as with `stand_in`. Empty if nothing does.
    fingerprint: str | None = None
    # How scores, times `link_scale`, become probabilities: by "softmax", or they are each class's
    # "share" already. "own" leaves it to `predict_proba`, and "none" says that there are none.
    link: str = "own"
    link_scale: float = 1.0
    # With two classes, `decision_function` is this times the lead of the second class's score.
    decision_scale: float | None = None
    # The user's cut-off on the second class's probability, which then replaces `predict`.
    threshold: float | None = None
    # A cut-off, the user's or a wrapper's, is folded into the ensemble's `base`. These are the
    # lead at which it lies, and the base as the model has it.
    lead_cut: float = 0.0
    own_base: tuple[float, ...] | None = None

    @property
    def model(self) -> Any:
        """The object whose `predict` this is."""
        method = getattr(self.predict, "predict", self.predict)  # inside a library's adapter
        return getattr(method, "booster", None) or getattr(method, "__self__", None)

    @property
    def own_ensemble(self) -> Ensemble:
        """The trees with no cut-off in their base, which identify the model."""
        if self.own_base is None:
            return self.ensemble
        return replace(self.ensemble, base=np.array(self.own_base))
