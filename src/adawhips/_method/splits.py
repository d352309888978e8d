"""The distinct splits of an ensemble, whose sides are the terms of rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.grouping import distinct
from .._data.table import Table
from .._ensemble import Ensemble
from .._models.node_inputs import set_ranks

FLAGS = _core.FLAGS


LEVELS_A_TERM = 4  # a list of this many categories takes as long to read as one more term


@dataclass(frozen=True, eq=False)
class Splits:
    """The distinct splits, in the order that breaks ties. Split s has terms 2s and 2s + 1."""

    node: NDArray[np.int32]  # one node that makes the split
    column: NDArray[np.int32]
    cut: NDArray[np.float64]
    flags: NDArray[np.uint8]  # (splits, 2)
    extra_length: NDArray[np.float64]  # what its list of categories adds to a rule, in terms
    n_levels: NDArray[np.int32]  # per column

    @classmethod
    def of(
        cls, ensemble: Ensemble, tables: Sequence[Table], excluded: Sequence[int]
    ) -> tuple[Splits, NDArray[np.int32]]:
        """The splits, and each node's split or -1.

        Where no table has a gap in a column, splits that differ only in where gaps go are equal.
        """

        def occurs(values: NDArray[np.float64]) -> NDArray[np.bool_]:
            return np.logical_or.reduce([table.columns_with(values) for table in tables])

        marker = np.array([column.marker for column in ensemble.columns], dtype=np.float64)
        has_gaps = occurs(np.full(len(marker), np.nan))
        has_marker = np.zeros(len(marker), bool) if np.isnan(marker).all() else occurs(marker)
        inner = ensemble.feature >= 0
        column, sets = ensemble.feature[inner], set_ranks(ensemble, inner)
        cut = np.where(sets < 0, ensemble.cut[inner], 0.0)
        missing_left = ensemble.missing_left[inner] & has_gaps[column]
        marker_left = ensemble.marker_left[inner] & has_marker[column]
        of_node = np.full(len(inner), -1, dtype=np.int32)
        of_node[inner], first = distinct(column, cut, sets, missing_left, marker_left)
        column, cut = column[first], cut[first]
        flags = np.zeros((len(first), 2), dtype=np.uint8)
        sides: list[tuple[Any, ...]] = [
            ("right", False, True),
            ("missing", missing_left[first], has_gaps[column] & ~missing_left[first]),
            ("marker", marker_left[first], has_marker[column] & ~marker_left[first]),
            ("marked", *[has_marker[column]] * 2),
            ("categorical", *[sets[first] >= 0] * 2),
            ("banned", *[np.isin(column, excluded)] * 2),
        ]
        for flag, left, right in sides:
            flags[:, 0] |= np.uint8(FLAGS[flag]) * np.asarray(left)
            flags[:, 1] |= np.uint8(FLAGS[flag]) * np.asarray(right)
        nodes = np.flatnonzero(inner)[first].astype(np.int32)
        n_levels = np.array([len(one.levels or ()) for one in ensemble.columns], dtype=np.int32)
        n_left = np.array([*map(len, ensemble.left_sets), 0])[ensemble.left_set[nodes]]
        n_listed = np.minimum(n_left, n_levels[column] - n_left)
        extra_length = np.maximum(n_listed / LEVELS_A_TERM - 1, 0)
        return cls(nodes, column, cut, flags, extra_length, n_levels), of_node

    def by_column(self) -> Iterator[tuple[int, slice]]:
        starts = np.flatnonzero(np.diff(self.column, prepend=-1, append=-1)).tolist()
        for start, stop in pairwise(starts):
            yield int(self.column[start]), slice(start, stop)
