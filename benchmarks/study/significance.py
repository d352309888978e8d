"""The paper's tests. `scores` has a row per explained row and a column per method."""

from __future__ import annotations

from math import comb

import numpy as np
import pandas as pd
from scipy import stats


def wilcoxon(gains: pd.Series) -> tuple[int, float]:
    """The signed-rank test: 1 if gains lead, -1 if losses do, else 0; and the two-sided p."""
    differences = np.asarray(gains[gains != 0])
    if not len(differences):
        return 0, 1.0
    lead = np.sign(differences) @ stats.rankdata(abs(differences))
    return int(np.sign(lead)), float(stats.wilcoxon(differences).pvalue)


def mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """Rank 1 is the highest score; ties share their ranks."""
    return scores.rank(axis=1, ascending=False).mean()


def friedman(scores: pd.DataFrame) -> tuple[float, float]:
    """F and p by Eq. 11, which makes no correction for ties."""
    N, k = scores.shape
    chi2 = 12 * N / (k * (k + 1)) * ((mean_ranks(scores) ** 2).sum() - k * (k + 1) ** 2 / 4)
    spare = N * (k - 1) - chi2  # 0 if every row ranks the methods alike
    F = (N - 1) * chi2 / spare if spare > 1e-9 else np.inf
    return float(F), float(stats.f.sf(F, k - 1, (k - 1) * (N - 1)))


def post_hoc(scores: pd.DataFrame, a: str, b: str) -> tuple[float, float]:
    """z by Eq. 12, positive if `a` leads, and its two-sided p times the number of pairs."""
    N, k = scores.shape
    ranks = mean_ranks(scores)
    z = (ranks[b] - ranks[a]) / np.sqrt(k * (k + 1) / (6 * N))
    return float(z), min(1.0, float(2 * stats.norm.sf(abs(z)) * comb(k, 2)))
