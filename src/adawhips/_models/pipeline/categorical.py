"""Move the splits on encoded features back to sets of raw levels."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.grouping import groups
from ..._data.levels import plain
from .feature_splits import Flags
from .lineage import Shape
from .probe import Prober, StepError
from .tables import BOOLEAN


class CategoricalSplits:
    """The levels of each raw categorical column, and which of them each split sends left.

    An unseen level is tried later, beside the missing values; `unseen` holds one to try.
    """

    def __init__(self, prober: Prober, columns: list[int]) -> None:
        self._prober, self._tables = prober, prober.tables
        self.partial: set[int] = set()  # columns on which unseen levels do not all go one way
        values = {column: self._candidates(column) for column in columns}
        unseen = {column: self._tables.unseen(column, values[column]) for column in columns}
        self.unseen = {column: level for column, level in unseen.items() if len(level)}
        try:
            left = self._route(values)
        except StepError:
            # Two encoders of one column can differ in the levels that they accept.
            values = {c: self._typed(c, self._seen(c)) for c in columns}
            self.partial.update(columns)
            left = self._route(values)
        self.levels: dict[int, tuple[Any, ...]] = {}
        self.goes_left: dict[int, Flags] = {}
        for column, (sure, goes_left) in left.items():
            if not sure.all():
                self.partial.add(column)
            self.levels[column] = tuple(self._tables.as_read(column, values[column][sure]))
            for split, row in zip(prober.splits_of.get(column, ()), goes_left, strict=True):
                self.goes_left[split] = row[sure]

    def _seen(self, column: int) -> list[Any]:
        cells = self._tables.reference.distinct(column)[1]
        return [cell for cell in cells if plain(cell) is not None]

    def _typed(self, column: int, levels: list[Any]) -> NDArray[Any]:
        is_boolean = self._tables.dtypes[column] in BOOLEAN
        return np.array([False, True]) if is_boolean else self._tables.levels(column, levels)

    def _candidates(self, column: int) -> NDArray[Any]:
        lineage = self._prober.lineage
        use = lineage.uses[column]
        levels = use.levels + use.markers
        shapes = {lineage.features[i].shape for i in self._prober.features_of[column]}
        is_text = not any(isinstance(level, Real) for level in use.levels)
        if use.hidden_levels or shapes - {Shape.ENCODED, Shape.STEPPED if is_text else None}:
            # Also read as a number, so that only the values seen can be vouched for.
            self.partial.add(column)
            levels += self._seen(column)
        # With no level at all, the column would read as one that the pipeline drops.
        levels = levels or ["" if self._tables.number_dtype(column) is None else 0]
        values = self._typed(column, levels)
        if not len(values):
            reference = self._tables.reference
            if self._seen(column):
                raise ValueError(
                    f"{reference.what}, {reference.label(column)}, has dtype "
                    f"{self._tables.dtypes[column]}, but the model was fitted on levels such as "
                    f"{levels[0]!r}. Give the column the dtype that it had in training."
                )
            # An empty column has whatever dtype its library gave it.
            values = np.fromiter(dict.fromkeys(levels), dtype=object)
        return values

    def _route(self, values: dict[int, NDArray[Any]]) -> dict[int, tuple[Any, Any]]:
        """For each column: the levels that the trees are sure of, and a row of sides a split."""
        prober, splits = self._prober, self._prober.splits
        used = groups(splits.feature)
        sizes = [len(values.get(prober.column_of[feature], ())) for feature in used]
        rows = np.concatenate([np.arange(size) for size in (0, *sizes)])
        found = prober.read(values, rows, np.array(list(used), dtype=np.intp).repeat(sizes))
        by_feature = dict(zip(used, np.split(found, np.cumsum(sizes)), strict=False))
        routed = {}
        for column, levels in values.items():
            sure, sides = np.ones(len(levels), dtype=np.bool_), []
            for feature in used.keys() & prober.features_of[column]:
                sure &= ~splits.doubtful(feature, by_feature[feature])
            for split in prober.splits_of.get(column, ()):
                read = by_feature[splits.feature[split]]
                sides.append(splits.goes_left(np.full(len(read), split), read))
            routed[column] = sure, sides
        return routed
