"""What the readers share: exact cuts, category sets, boosters' classes and scikit-learn's trees."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._ensemble import Tree

_BLOCK = 1 << 16  # nodes converted at once, so that a large forest needs no large temporaries


def float32_cuts(thresholds: NDArray[Any]) -> NDArray[np.float64]:
    """For each threshold t, the largest float64 x for which float32(x) <= t."""
    with np.errstate(over="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        # Rounding treats infinity as the float32 that would come next, 2**128.
        ends = np.array([below, above], dtype=np.float64).clip(-(2.0**128), 2.0**128)
        middle = (ends[0] + ends[1]) / 2
        cuts = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(thresholds == np.inf, np.inf, cuts)


def sklearn_nodes(estimators: Sequence[Any]) -> tuple[Tree, list[int]]:
    """The nodes of scikit-learn trees end to end, with their raw values, and each tree's size."""
    trees = [estimator.tree_ for estimator in estimators]

    def joined(field: str, dtype: type) -> NDArray[Any]:
        parts = [getattr(tree, field) for tree in trees]
        if dtype is np.int32:  # clipped first, so that a wild index cannot wrap into a valid one
            return np.concatenate(parts).clip(-2, 2**30).astype(np.int32)
        return np.concatenate(parts, dtype=dtype, casting="unsafe")

    cut = joined("threshold", np.float64)
    for start in range(0, len(cut), _BLOCK):
        cut[start : start + _BLOCK] = float32_cuts(cut[start : start + _BLOCK])
    nodes = Tree(
        left=joined("children_left", np.int32),
        right=joined("children_right", np.int32),
        feature=joined("feature", np.int32),
        cut=cut,
        missing_left=joined("missing_go_to_left", np.bool_),
        values=joined("value", np.float64)[:, 0],
    )
    return nodes, [tree.node_count for tree in trees]


def fitted_names(model: Any) -> tuple[str, ...] | None:
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))


def class_offset(classes: NDArray[Any], n_scores: int) -> int:
    """The class of a booster's first score: a binary model has one score, for class 1."""
    if len(classes) != max(n_scores, 2):
        raise ValueError(
            f"The model has the classes {classes.tolist()} and {n_scores} score(s); expected two "
            "classes or more, and a score for each or one for both. Fit it again on every class."
        )
    return len(classes) - n_scores


class LeftSets(dict[frozenset[int], int]):
    """The distinct sets of codes that go left, each with its index."""

    def index(self, codes: Iterable[int]) -> int:
        return self.setdefault(frozenset(map(int, codes)), len(self))


def set_bits(words: NDArray[Any]) -> NDArray[np.intp]:
    """The members of a bitset held in 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
