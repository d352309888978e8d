"""Move the splits on numbers back to raw units."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real

import numpy as np

from ..._data.grouping import groups
from ..._ensemble import FLOAT32_MAX, Column
from ..refusals import Unreadable
from .bisection import floats, last_alike, ranks
from .feature_splits import Flags, Indices, Numbers
from .lineage import Shape
from .probe import Prober

_DOMAIN_EDGES = (-1 + 2**-20, 0.0, 1e-30)  # of log1p, sqrt, and log or Box-Cox
_ROWS = 256  # about where a table's rows cost as much as one more call of the steps
_NEIGHBOURS = np.array([*range(1, 8), *(2 ** np.arange(3, 13))])

Test = Callable[[Indices, Numbers], Flags]  # of a question's index and its feature's value


class NumericSplits:
    """The `Column` of each raw column of numbers, and the raw cuts of the splits on them.

    The lowest number goes left at split s if `starts_left[s]`, and the side changes just above
    each of its cuts: `cut[s]`, then those in `later_cuts[s]`.
    """

    def __init__(self, prober: Prober, columns: list[int]) -> None:
        self._prober, self._splits, self._tables = prober, prober.splits, prober.tables
        features = prober.lineage.features
        self._shape = np.array([feature.shape for feature in features])
        self._curved = np.array([feature.curved for feature in features], dtype=np.bool_)
        self._markers = {c: m for c in columns if (m := self._imputer_marker(c)) is not None}
        self._doubt: dict[int, list[tuple[float, float]]] = defaultdict(list)
        self._lowest = self._limits(columns, -1)
        self._highest = self._limits(columns, 1)
        n_splits = len(self._splits.feature)
        self.starts_left, self.cut = np.ones(n_splits, dtype=np.bool_), np.full(n_splits, np.inf)
        self.later_cuts: dict[int, list[float]] = {}
        mine = np.flatnonzero(np.isin(prober.column_of[self._splits.feature], columns))
        stepped = self._shape[self._splits.feature[mine]] == Shape.STEPPED
        smooth = mine[~stepped]
        self.starts_left[smooth], self.cut[smooth] = self._crossings(
            self._splits.feature[smooth], self._splits.cut[smooth]
        )
        self._cut_steps(mine[stepped])
        found = self._find_zones(np.unique(self._splits.feature[smooth]))
        self.columns = {column: self._column(column, found.get(column)) for column in columns}

    def _column(self, column: int, marker: float | None) -> Column:
        made = Column(lowest=self._lowest[column], highest=self._highest[column])
        marker = self._markers.get(column, marker)
        doubt = sorted(set(self._doubt[column]) - {(marker, marker)})
        return replace(made, marker=marker, doubt=tuple(doubt))

    def _imputer_marker(self, column: int) -> float | None:
        markers = {m for m in self._prober.lineage.uses[column].markers if isinstance(m, Real)}
        if len(markers) > 1:
            raise Unreadable(
                f"The pipeline's imputers read {sorted(markers)} as missing in "
                f"{self._tables.reference.label(column)}, which is more than one number."
            )
        if not markers:
            return None
        marker = np.array(list(markers), dtype=np.float64)
        cast = self._tables.cast(column, marker)
        return float(cast[0]) if cast.dtype.kind == "f" or cast == marker else None

    def _ordinary(self, column: int, values: Numbers) -> Numbers:
        """Numbers in the column's dtype, stepping over the one that an imputer would replace."""
        cast = self._tables.cast(column, values)
        if (marker := self._markers.get(column)) is None:
            return cast
        at = cast.dtype.type(marker)
        toward = cast.dtype.type(0 if marker > 0 else 1)
        beside = (
            np.nextafter(at, toward) if cast.dtype.kind == "f" else marker + np.sign(0.5 - marker)
        )
        return np.where(cast == at, cast.dtype.type(beside), cast)

    def _candidates(self, column: int, sign: int) -> Iterator[float]:
        """Limits to try for one end of a column, the widest first."""
        yield from (sign * FLOAT32_MAX, sign * 1e24)
        seen = sign * self._tables.reference.numbers(column)
        seen = seen[np.isfinite(seen)]
        usual = np.quantile(seen, [1, 0.9, 0.5]).tolist() if len(seen) else []
        edges = [1e12, *(-edge for edge in _DOMAIN_EDGES if sign < 0)]
        yield from (sign * limit + 0.0 for limit in sorted({*edges, *usual}, reverse=True))

    def _limits(self, columns: list[int], sign: int) -> dict[int, float]:
        """How far each column can go one way before a step refuses, overflows or gives NaN."""
        limits: dict[int, float] = {}
        candidates = {column: self._candidates(column, sign) for column in columns}
        while tried := {c: next(candidates[c], np.nan) for c in columns if c not in limits}:
            if lost := [column for column, limit in tried.items() if np.isnan(limit)]:
                raise Unreadable(
                    f"The pipeline does not turn the usual values of "
                    f"{self._tables.reference.label(lost[0])} into finite numbers."
                )
            # The error shows up a logarithm's NaN that a later imputer would hide.
            with np.errstate(invalid="raise"):
                accepted, found = self._prober.attempt(
                    {c: self._ordinary(c, np.array([limit])) for c, limit in tried.items()}
                )
            limits |= {c: tried[c] for c in accepted if self._in_range(c, found)}
        return limits

    def _in_range(self, column: int, found: Numbers) -> bool:
        for feature in self._prober.features_of[column]:
            limits, value = self._splits.columns[feature], found[feature]
            stepped = self._shape[feature] == Shape.STEPPED
            within = np.isfinite(value) and limits.lowest <= value <= limits.highest
            if not (stepped or within):
                return False
        return True

    def _values(self, features: Indices, points: Numbers) -> Numbers:
        """Each feature's value where its column holds that point."""
        rows, columns = np.empty(len(points), dtype=np.intp), {}
        for column, at in groups(self._prober.column_of[features]).items():
            distinct, rows[at] = np.unique(points[at], return_inverse=True)
            columns[column] = self._ordinary(column, distinct)
        return self._prober.read(columns, rows, features)

    def _changes(self, features: Indices, test: Test) -> tuple[Flags, Indices, Numbers]:
        """Each question's answer at the lowest number, then every (question, cut) of change."""
        if not len(features):
            return np.empty(0, np.bool_), np.empty(0, np.intp), np.empty(0)
        grids, askers = [], []
        for column, at in groups(self._prober.column_of[features]).items():
            ends = self._lowest[column], self._highest[column]
            grid = np.concatenate([ends, [0.0], *self._prober.lineage.uses[column].anchors])
            grid = np.unique(np.nan_to_num(grid).clip(*ends))
            grids.append(np.tile(grid, len(at)))
            askers.append(at.repeat(len(grid)))
        points, asker = np.concatenate(grids), np.concatenate(askers)
        answers = test(asker, self._values(features[asker], points))
        at = np.flatnonzero((answers[1:] != answers[:-1]) & (asker[1:] == asker[:-1]))

        def alike(bracket: Indices, inside: Numbers) -> Flags:
            question = asker[at[bracket]]
            return test(question, self._values(features[question], inside)) == answers[at[bracket]]

        # The brackets of one column share the rows of a table, and a round is to be one table.
        busiest = np.bincount(self._prober.column_of[features[asker[at]]]).max(initial=1)
        n_points = max(min(_ROWS, self._prober.max_rows) // busiest, 1)
        cuts = last_alike(alike, points[at], points[at + 1], n_points)
        self._doubt_wavering(alike, features[asker[at]], cuts)
        return answers[np.unique(asker, return_index=True)[1]], asker[at], cuts

    def _doubt_wavering(self, alike: Test, features: Indices, cuts: Numbers) -> None:
        """Doubt the numbers round any cut at which a curve's rounding crosses more than once."""
        if not len(at := np.flatnonzero(self._curved[features])):
            return
        columns = self._prober.column_of[features[at]].tolist()
        narrow = [self._tables.cast(c, np.zeros(1)).dtype != np.float64 for c in columns]
        offsets = np.outer(np.where(narrow, 2**29, 1), np.append(-_NEIGHBOURS, _NEIGHBOURS))
        ends = np.array([(self._lowest[c], self._highest[c]) for c in columns])
        centre = ranks(cuts[at])[:, None]
        points = floats(centre + offsets).clip(ends[:, :1], ends[:, 1:])
        same = alike(at.repeat(points.shape[1]), points.ravel()).reshape(points.shape)
        reach = 4 * (np.abs(offsets) * (same != (points <= cuts[at, None]))).max(axis=1)
        for i in np.flatnonzero(reach):
            low, high = floats(centre[i] + [-reach[i], reach[i]]).tolist()
            self._doubt[columns[i]].append((low, high))

    def _crossings(self, features: Indices, bounds: Numbers) -> tuple[Flags, Numbers]:
        """For monotone features: whether each starts at or below its bound, and its one cut."""
        starts_below, cuts = np.ones(len(bounds), dtype=np.bool_), bounds.copy()
        at = np.flatnonzero(self._shape[features] == Shape.MONOTONE)
        starts_below[at], question, found = self._changes(
            features[at], lambda i, values: values <= bounds[at[i]]
        )
        cuts[at] = np.inf
        cuts[at[question]] = found
        return starts_below, cuts

    def _cut_steps(self, split: Indices) -> None:
        features = self._splits.feature[split]

        def goes_left(question: Indices, values: Numbers) -> Flags:
            for feature, at in groups(features[question]).items():
                if self._splits.doubtful(feature, values[at]).any():
                    self._doubt[self._prober.column_of[feature]].append((-np.inf, np.inf))
            return self._splits.goes_left(split[question], values)

        self.starts_left[split], question, cuts = self._changes(features, goes_left)
        for i, at in groups(question).items():
            self.cut[split[i]], *later = cuts[at].tolist()
            if later:
                self.later_cuts[split[i]] = later

    def _find_zones(self, features: Indices) -> dict[int, float]:
        """Map back the values that the trees treat apart. Gives the columns' markers."""
        zones: list[tuple[int, float, float, bool]] = []
        for feature in features.tolist():
            column = self._splits.columns[feature]
            if column.marker is not None:
                zones.append((feature, column.marker, column.marker, True))
            zones += [(feature, low, high, False) for low, high in column.doubt]
        bounds = np.array([(np.nextafter(zone[1], -np.inf), zone[2]) for zone in zones])
        asked = np.array([zone[0] for zone in zones], dtype=np.intp).repeat(2)
        below, cuts = self._crossings(asked, bounds.ravel())
        found: dict[int, float] = {}
        for i, (feature, *_, marked) in enumerate(zones):
            starts, ends = below[2 * i : 2 * i + 2], cuts[2 * i : 2 * i + 2].tolist()
            raw = self._prober.column_of[feature].item()
            # A feature that starts between the two bounds stays there until it crosses either.
            low, high = (-np.inf, min(ends)) if starts[0] != starts[1] else sorted(ends)
            if low == high:
                continue
            low = max(np.nextafter(low, np.inf).item() + 0.0, self._lowest[raw])
            self._doubt[raw].append((low, high))
            if marked and raw not in found:
                found[raw] = self._commonest(raw, low, min(high, self._highest[raw]))
        return found

    def _commonest(self, column: int, low: float, high: float) -> float:
        """The number in a zone that rows most often hold. The others stay doubtful."""
        if low == high:
            return low
        seen = self._tables.reference.numbers(column)
        inside, counts = np.unique(seen[(low <= seen) & (seen <= high)], return_counts=True)
        return inside[counts.argmax()].item() if len(inside) else min(max(0.0, low), high)
