"""Whether a rule's precision has fallen by more than chance. docs/audit.md gives the reasons."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from .._method.simulated_rows import MOST_ROWS
from .._results.audit_data import Verdict
from .._results.leading import Basis, Leading

FALSE_ALARMS = 0.05
# How far each kind of figure tends to overstate precision, however many rows stand behind it.
OVERSTATEMENT = {Basis.HOLDOUT: 0.0, Basis.ESTIMATE: 0.02, Basis.REFERENCE: 0.05}
# A rule that has not slipped is said to hold only on this many rows, and after no larger a fall.
MIN_ROWS = 10
MAX_FALL = 0.1


def judge(
    stated: Sequence[Leading], n_covered: NDArray[np.int64], n_agreeing: NDArray[np.int64]
) -> tuple[NDArray[np.float64], list[Verdict]]:
    """Each rule's p-value and verdict, from what was stated and its counts on the new rows."""
    n_then = np.array([*map(_rows_behind, stated)], dtype=np.int64)
    fair = np.array([max((t.precision or 0) - OVERSTATEMENT[t.basis], 0) for t in stated])
    agreeing_then = np.rint(fair * n_then).astype(np.int64)
    tested = (n_then > 0) & (n_covered > 0)
    p_values, slipped = np.full(len(stated), np.nan), np.zeros(len(stated), dtype=np.bool_)
    # Fisher's exact test, one-sided, then Benjamini and Hochberg's allowance for many rules.
    table = n_agreeing, n_then + n_covered, agreeing_then + n_agreeing, n_covered
    p_values[tested] = stats.hypergeom.cdf(*(counts[tested] for counts in table))
    slipped[tested] = stats.false_discovery_control(p_values[tested]) <= FALSE_ALARMS
    holds = tested & (n_covered >= MIN_ROWS) & (n_agreeing >= (fair - MAX_FALL) * n_covered)
    verdicts = np.select([slipped, holds], [Verdict.SLIPPED, Verdict.HOLDS], Verdict.TOO_FEW_ROWS)
    return p_values, [*map(Verdict, verdicts)]


def _rows_behind(then: Leading) -> int:
    """An estimate is no surer than its simulated rows, nor than the real ones they are made of."""
    counts = then.counts
    if then.basis is not Basis.ESTIMATE:
        return counts.n_covered
    return min(counts.n_covered, math.ceil(counts.coverage * MOST_ROWS))
