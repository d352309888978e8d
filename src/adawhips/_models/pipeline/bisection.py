"""Find exactly where a test on a number changes, by search over float64 bit patterns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .feature_splits import Flags, Indices, Numbers

_MAGNITUDE = np.int64(2**63 - 1)


def ranks(values: Numbers) -> NDArray[np.int64]:
    """Integers in the order of the floats, neighbours one apart."""
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE), bits)


def floats(rank: NDArray[np.int64]) -> Numbers:
    return np.copysign(np.abs(rank).view(np.float64), rank)


def last_alike(
    alike: Callable[[Indices, Numbers], Flags], low: Numbers, high: Numbers, n_points: int
) -> Numbers:
    """For each bracket, the last float that tests as its low end does; its high end does not.

    No bracket may span zero. `alike(brackets, points)` tests a whole round at once, of
    `n_points` points in each bracket.
    """
    lo, hi = ranks(low), ranks(high)
    while len(at := np.flatnonzero(hi - lo > 1)):
        step = np.maximum((hi[at] - lo[at]) // (n_points + 1), 1)
        points: NDArray[Any] = lo[at, None] + step[:, None] * np.arange(n_points + 2)
        points = np.minimum(points, hi[at, None])
        points[:, -1] = hi[at]
        same = np.zeros((len(at), n_points + 1), dtype=np.bool_)
        same[:, :-1] = alike(at.repeat(n_points), floats(points[:, 1:-1].ravel())).reshape(
            len(at), n_points
        )
        lo[at], hi[at] = (points[np.arange(len(at)), same.argmin(axis=1) + i] for i in (0, 1))
    return floats(lo) + 0.0
