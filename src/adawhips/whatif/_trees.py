"""The compiled search, and what it needs from a fitted explainer."""

from __future__ import annotations

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._method.fitted import Fitted
from .._models.predictor import Labels
from .._runtime.chunks import chunks
from ._bin_trees import BinTrees
from ._levers import Levers
from ._limits import Limits

_MOST_SCORED = 8192  # reference rows
_MADE: WeakKeyDictionary[Fitted, TreeSearch] = WeakKeyDictionary()


class TreeSearch:
    """Made at an explainer's first what-if question, so that `fit` does not pay for it."""

    @classmethod
    def of(cls, fitted: Fitted) -> TreeSearch:
        if fitted not in _MADE:
            _MADE[fitted] = cls(fitted)
        return _MADE[fitted]

    def __init__(self, fitted: Fitted) -> None:
        self._predictor, self._reference = fitted.predictor, fitted.reference
        self.levers = Levers(fitted.predictor, fitted.reference.table)
        arrays = BinTrees(fitted.predictor, self.levers)
        self.tie_band = arrays.tie_band
        self._forest = _core.BinForest(fitted.predictor.forest, arrays)

    def search(
        self, rows: NDArray[Any], labels: Labels, needed: NDArray[Any], limits: Limits, threads: int
    ) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Rows changed so that the trees' margin is above `needed`, and how each search ended."""
        changed, outcomes = np.array(rows, np.float64, order="C"), np.empty(len(rows), np.int32)
        for part in chunks(len(rows), threads, 0):
            outcomes[part] = self._forest.search(
                changed[part],
                labels[part],
                limits.wanted,
                needed[part],
                limits.records,
                limits.bins,
                limits.max_changes,
                threads,
            )
        return changed, outcomes

    def margins(self, rows: NDArray[Any], labels: Labels, wanted: int) -> NDArray[np.float64]:
        """By how much the trees give each row the class `wanted`, or if that is -1, another."""
        scores = self._predictor.forest.walk(rows, 1)[2]
        apart = np.arange(len(rows)), labels if wanted < 0 else wanted
        own = scores[apart]
        scores[apart] = -np.inf
        return (scores.max(axis=1) - own) * (1 if wanted < 0 else -1)

    @cached_property
    def scale(self) -> tuple[float, float]:
        """For trees that only approach the model: how widely their margins spread over the
        reference rows, and with two classes, the lead at which the model's decision turns."""
        table, labels = self._reference.table, self._reference.labels
        rows = np.arange(0, len(table), -(-len(table) // _MOST_SCORED))
        is_binary = len(self._predictor.classes) == 2
        against = np.zeros_like(labels) if is_binary else labels
        margins = np.concatenate(
            [
                self.margins(table.dense(rows[part]), against[rows[part]], -1)
                for part in chunks(len(rows), 1, table.dense_bytes_per_row)
            ]
        )
        turn = np.quantile(margins, np.mean(labels[rows] == 0)) if is_binary else 0.0
        return float(margins.std()), float(turn)
