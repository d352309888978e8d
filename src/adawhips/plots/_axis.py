"""One feature laid along an axis, and cut into bands by the terms of a rule."""

from __future__ import annotations

from collections import Counter
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.dates import Date
from .._data.source import Source
from .._results.explanation_data import ExplanationData
from .._runtime.extras import require
from .._syntax.printer import value_text
from ..term import column_positions

FEW_NUMBERS = 8  # up to here numbers are drawn as categories, or most would lie on a border
MAX_LEVELS = 12  # rarer categories are drawn together
JITTER = 0.36
_INSIDE = 2**-0.5  # a point of a band that, unlike its middle, is not a term's exception


class Band(NamedTuple):
    start: float
    end: float
    fails: tuple[int, ...]  # the rule's terms that a value in the band does not pass


class FeatureAxis:
    """`passes` says which rows of `source` pass each term. No feature gives a blank strip."""

    def __init__(
        self,
        feature: str | int | None,
        explanation: ExplanationData,
        source: Source,
        passes: NDArray[np.bool_],
        rng: np.random.Generator,
    ) -> None:
        self.name = ""
        self.terms: list[int] = []
        self.bands = [Band(-0.5, 0.5, ())]
        self.ticks: dict[float, str] | None = {}  # None leaves them to matplotlib
        self.own: float | None = 0  # the explained row's place, if it is known
        self.places = rng.uniform(-JITTER, JITTER, source.n_rows)
        if feature is None:
            return
        self._rule, self._passes = explanation.rule.terms, passes
        self.name, position = self._find(feature, source)
        self.terms = [i for i, term in enumerate(self._rule) if term.feature == self.name]
        values = explanation.row_values
        own = [values[self.terms[0]].value] if values and self.terms else []
        codes, levels = source.codes(position)
        self._is_date = any(
            isinstance(self._rule[i].value, Date) for i in self.terms
        ) or source.dtypes()[position].startswith(("date", "timestamp"))
        if self._is_date:
            levels = [None if level is None else Date.of(level) for level in levels]
            own = [Date.of(value) if isinstance(value, str) else value for value in own]
        column = [levels[code] for code in codes] + own
        present = set(column) - {None}
        numeric = not any(isinstance(value, str) for value in present)
        numeric &= not any(self._rule[i].op in ("in", "not in") for i in self.terms)
        if numeric and len(present) > FEW_NUMBERS:
            places = self._lay_numbers(np.array(column, dtype=np.float64))
        else:
            places = self._lay_levels(column, in_order=numeric)
        self.places, self.own = places[: source.n_rows], places[-1] if own else None

    @property
    def limits(self) -> tuple[float, float]:
        """A little past the bands, so that their borders show."""
        start, end = min(band.start for band in self.bands), max(band.end for band in self.bands)
        return start - (end - start) / 100, end + (end - start) / 100

    def _find(self, feature: str | int, source: Source) -> tuple[str, int]:
        names = list(source.names or (f"x{i}" for i in range(source.n_columns)))
        for term, position in zip(self._rule, column_positions(self._rule, source), strict=True):
            names[position] = term.feature
        if isinstance(feature, int | np.integer) and 0 <= feature < len(names):
            return names[feature], int(feature)
        if feature not in names:
            raise ValueError(
                f"X has no column {feature!r}; expected the name or position of one of its "
                f"{len(names)} columns, such as {names[0]!r} or 0."
            )
        return str(feature), names.index(feature)

    def _fails(self, row: int) -> tuple[int, ...]:
        """The row after the source's last is the explained row, which passes every term."""
        return tuple(i for i in self.terms if not self._passes[i, row : row + 1].all())

    def _jitter(self, n: int) -> NDArray[np.float64]:
        return np.append(self.places, 0)[:n]

    def _lay_levels(self, column: list[Any], in_order: bool) -> NDArray[np.float64]:
        rows = {value: row for row, value in enumerate(column)}
        fails = {value: self._fails(row) for value, row in rows.items()}
        named = {value for value, _ in Counter(column).most_common(MAX_LEVELS)}
        named.update(column[len(self.places) :])
        slots: dict[tuple[Any, ...], list[Any]] = {}
        for value in rows:  # categories that fare alike stand together, so the rule is one box
            rank = (value or 0, fails[value]) if in_order else (fails[value], str(value))
            rare = (False, fails[value], "\U0010ffff")
            slots.setdefault((value is None, *rank) if value in named else rare, []).append(value)
        ordered = [slots[key] for key in sorted(slots)]
        self.ticks = {
            place: value_text(values[0]) if len(values) == 1 else f"{len(values)} others"
            for place, values in enumerate(ordered)
        }
        self.bands = self.bands[: not ordered]
        for failed, run in groupby(range(len(ordered)), lambda place: fails[ordered[place][0]]):
            places = list(run)
            self.bands.append(Band(places[0] - 0.5, places[-1] + 0.5, failed))
        place_of = {value: place for place, values in enumerate(ordered) for value in values}
        return np.array([place_of[value] for value in column]) + self._jitter(len(column))

    def _scale(self, low: float, high: float) -> dict[float, str]:
        """Ticks for a range of numbers or dates."""
        n_ticks = 5 if self._is_date else 8
        locator = require("matplotlib.ticker", "plot").MaxNLocator(n_ticks, steps=[1, 2, 5, 10])
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        return {tick: repr(Date(tick)) if self._is_date else f"{tick:.12g}" for tick in ticks}

    def _lay_numbers(self, column: NDArray[np.float64]) -> NDArray[np.float64]:
        terms: dict[int, Any] = {i: self._rule[i] for i in self.terms}
        # Missing values, and a number that a term excepts, each get a lane beside the scale.
        lanes = {"missing": np.isnan(column)}
        lanes |= {
            value_text(t.exception): column == t.exception
            for t in terms.values()
            if t.exception is not None
        }
        on_scale = np.isfinite(column) & ~np.any(list(lanes.values()), axis=0)
        cuts = sorted({t.value for t in terms.values() if t.value is not None})
        shown = np.append(column[on_scale], cuts)
        step = np.ptp(shown) / 12
        low, high = shown.min() - step / 2, shown.max() + step / 2
        self.bands = []
        for start, end in pairwise([low, *cuts, high]):
            inside = np.array([start + (end - start) * _INSIDE])
            fails = (i for i, term in terms.items() if not term.passes_numbers(inside)[0])
            self.bands.append(Band(start, end, tuple(fails)))
        places = column.clip(low, high)
        self.ticks = self._scale(low, high) if self._is_date else None
        for label, rows in lanes.items():
            if not rows.any():
                continue
            if self.ticks is None:
                self.ticks = self._scale(low, high)
            end = min(band.start for band in self.bands) - step / 3
            self.bands.append(Band(end - step, end, self._fails(int(rows.argmax()))))
            self.ticks[end - step / 2] = label
            places[rows] = end + step * (self._jitter(len(column))[rows] - 0.5)
        return places
