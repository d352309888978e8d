"""The numbers that an answer may give a column: those that a reference row could have."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.profile import resolution
from .._data.table import Table

# A column with no resolution moves in steps of at most this share of its range.
_FINEST_SHARE = 1e-5
_WHOLE_DAYS_FROM = 10  # times that span this many days move by whole days


@dataclass(frozen=True)
class Domain:
    """A numeric column's range and resolution in the reference rows. NaN if it has only gaps."""

    low: float = np.nan
    high: float = np.nan
    middle: float = np.nan
    step: float = 1.0  # 0 if it has no resolution
    is_single: bool = False  # the values are float32, so new ones may be rounded likewise

    @classmethod
    def of(cls, table: Table, position: int, missing: float | None, is_date: bool) -> Domain:
        """`missing` is a number that stands for a gap, such as -999."""
        if isinstance(table.matrix, np.ndarray):
            values = table.column(position)
        else:
            values = table.entries(position)[1].astype(np.float64)
            values = np.append(values, np.zeros(min(len(table) - len(values), len(values) + 1)))
        values = values[np.isfinite(values) & (values != (np.nan if missing is None else missing))]
        if not len(values):
            return cls()
        low, high, step = float(values.min()), float(values.max()), resolution(values)
        with np.errstate(over="ignore"):
            is_single = step != 1 and bool((values.astype(np.float32) == values).all())
        if is_single and step:
            low, high = (round(end * round(1 / step)) / round(1 / step) for end in (low, high))
        if is_date and high - low >= _WHOLE_DAYS_FROM:
            step, is_single = 1.0, False
        rough = cls(low, high, np.nan, step, is_single)
        middle = np.partition(values, len(values) // 2)[len(values) // 2]
        return cls(low, high, float(rough.rounded(middle)), step, is_single)

    @property
    def span(self) -> float:
        """What a change is divided by. A constant column has no range, so 1 stands in."""
        return self.high - self.low if self.high > self.low else 1.0

    def _scale(self, width: Any = np.inf) -> Any:
        """Steps to a unit. With no resolution, there are enough for two in the given width."""
        if self.step:
            return float(round(1 / self.step))
        return 10 ** np.ceil(-np.log10(np.minimum(width / 2, min(self.span * _FINEST_SHARE, 1))))

    def rounded(self, values: Any, move: Any = 0.0) -> Any:
        """To the resolution; with none, to a step that is small beside the given move."""
        scale = self._scale()
        if not self.step:
            with np.errstate(divide="ignore", invalid="ignore"):
                scale = np.fmin(scale, np.maximum(10 ** np.ceil(-np.log10(move / 4)), 1))
        return np.rint(values * scale) / scale + 0.0

    def at_least(self, bound: float) -> float:
        """The least value that a user's lower bound allows."""
        if not np.isfinite(bound):
            return bound
        nearest = float(self.rounded(bound))
        if nearest >= bound and (self.step or not self.is_single or _single(nearest) >= bound):
            return nearest
        return float(self.rounded(nearest + 1 / self._scale()))

    def at_most(self, bound: float) -> float:
        return 0.0 - self.at_least(-bound)

    def ends(self, cuts: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The least and greatest value in each bin between sorted cuts, or NaN if it has none."""
        above, up_to = np.append(-np.inf, cuts), np.append(cuts, np.inf)
        first, last = np.maximum(above, self.low), np.minimum(up_to, self.high)
        with np.errstate(all="ignore"):
            scale = self._scale(np.where(last > first, last - first, np.inf))
            offsets = np.arange(-1, 3)[:, None]
            rising = (np.floor(first * scale) + offsets) / scale
            falling = (np.ceil(last * scale) - offsets) / scale
            tried = np.concatenate([rising, falling]) + 0.0
            fits = (tried > above) & (tried <= up_to) & (tried >= self.low) & (tried <= self.high)
            if self.is_single:
                fits &= (_single(tried) > above) & (_single(tried) <= up_to)
        tried[~fits] = np.nan
        return np.fmin.reduce(tried), np.fmax.reduce(tried)


def _single(values: Any) -> Any:
    return np.asarray(values).astype(np.float32).astype(np.float64)
