"""A rule's figures from its counts. Each function takes single counts or arrays of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95
ENOUGH_HOLDOUT_ROWS = 20  # with fewer, one row alone moves precision by more than 0.05


def _share(part: Any, whole: Any) -> Any:
    return part / (whole + (whole == 0))  # 0 of 0 is 0


def precision(n_agreeing: Any, n_covered: Any) -> Any:
    """The share of covered rows that the model puts in the class; 0 if none is covered."""
    return _share(n_agreeing, n_covered)


def share_or_nan(part: Any, whole: Any) -> NDArray[np.float64]:
    """For a table, in which a figure that rests on no rows must not read as 0."""
    return np.where(whole > 0, _share(part, whole), np.nan)


def coverage(n_covered: Any, n_rows: Any) -> Any:
    """The share of rows that are covered; 0 if there are none."""
    return _share(n_covered, n_rows)


def stability(n_agreeing: Any, n_covered: Any, n_classes: Any) -> Any:
    """Precision, marked down for a rule that covers few rows (Eq. 8)."""
    return n_agreeing / (n_covered + n_classes)


def interval(
    n_agreeing: ArrayLike, n_covered: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The ends of the exact (Clopper-Pearson) 95% interval of precision; NaN if none is covered."""
    from scipy.special import betaincinv

    n, m = np.asarray(n_agreeing, dtype=np.float64), np.asarray(n_covered, dtype=np.float64)
    tail = (1 - CONFIDENCE) / 2
    low = np.where(n > 0, betaincinv(np.maximum(n, 1), m - n + 1, tail), 0.0)
    high = np.where(n < m, betaincinv(n + 1, np.maximum(m - n, 1), 1 - tail), 1.0)
    return np.where(m > 0, low, np.nan), np.where(m > 0, high, np.nan)


def expected_precision(n_agreeing: Any, n_covered: Any, prior: Any, real_share: float) -> Any:
    """Precision on simulated rows, which were made from `real_share` as many real ones.

    They know no more than those real rows do, so half a real row at the prior is added. That
    marks down a narrow rule, which new rows bear out least.
    """
    weight = 0.5 / min(real_share, 1)
    return (n_agreeing + weight * prior) / (n_covered + weight)


def holdout_leads(n_covered: Any) -> Any:
    """Whether a rule covers enough holdout rows for their counts to be its first figure."""
    return n_covered >= ENOUGH_HOLDOUT_ROWS
