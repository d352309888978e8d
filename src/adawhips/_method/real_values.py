"""What the real rows' values settle: the number that a cut prints as, and what is familiar."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.profile import resolution
from .._data.table import Table
from .split_masks import SplitMasks
from .splits import Splits

REACH = 0.25  # of a column's range: a value further than this from every real one is unfamiliar


class Bounds(NamedTuple):
    """For each split. See `Splits` in the kernels' types."""

    below: NDArray[np.float64]
    above: NDArray[np.float64]
    resolution: NDArray[np.float64]
    threshold: NDArray[np.float64]


class FamiliarValues(NamedTuple):
    """See `Familiar` in the kernels' types."""

    columns: NDArray[Any]
    seen: NDArray[np.bool_]


def survey(
    splits: Splits, tables: Sequence[Table], masks: Sequence[SplitMasks]
) -> tuple[Bounds, FamiliarValues]:
    """From the reference rows, which come first, and any holdout rows."""
    steps = np.zeros(len(splits.cut))
    columns: list[tuple[Any, ...]] = []
    seen, n_seen = [np.zeros(0, dtype=np.bool_)], 0
    for position, part in splits.by_column():
        values = tables[0].column(position)
        gaps = np.isnan(values)
        has_gaps = bool(gaps.any())
        values = values[~gaps] if has_gaps else values
        if position in tables[0].levels:
            n_levels = splits.n_levels[position]
            seen.append(np.bincount(values.astype(np.intp), minlength=n_levels)[:n_levels] > 0)
            has_unseen = (values >= n_levels).any()
            # Codes past the model's own differ from table to table, so they count as one.
            limits = (-np.inf, np.inf if has_unseen else n_levels - 1, 0, 0)
            columns.append((*limits, -1 if has_unseen else n_seen, position, has_gaps))
            n_seen += n_levels
        else:
            step = resolution(values)
            steps[part] = min([step, *(resolution(table.column(position)) for table in tables[1:])])
            columns.append((*_familiar_numbers(values, step), -1, position, has_gaps))
    below = np.maximum.reduce([one.below for one in masks])
    above = np.minimum.reduce([one.above for one in masks])
    bounds = Bounds(below, above, steps, _core.short_thresholds(splits.cut, below, above, steps))
    return bounds, FamiliarValues(np.array(columns, _core.DTYPES["FAMILIAR"]), np.concatenate(seen))


def _familiar_numbers(values: NDArray[np.float64], step: float) -> tuple[float, ...]:
    """The ends of the familiar range, and of the one hole that it has room for."""
    if not len(values):
        return np.inf, -np.inf, 0, 0
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        return -np.inf, np.inf, 0, 0
    reach = max(REACH * (high - low), step if high - low > 1.5 * step else 0)
    reach += 1e-6 * max(-low, high)  # the same number in another float width is no other value
    middle = low / 2 + high / 2
    below = np.where(values <= middle, values, low).max()
    above = np.where(values >= middle, values, high).min()
    return low - reach, high + reach, below + reach, above - reach
