"""The places at which the stand-in may cut each column.

Boosting can cut a column at only 254 places. Quantiles alone would miss a sharp cut of the model's,
such as a date or a lab's limit, so one small exact tree first finds the sharpest.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

MOST_EDGES = 254
SHARP_CUTS = 15
SHARP_COLUMNS = 16  # the exact tree is slow, so it gets only the most telling columns

Numbers = NDArray[np.float64]
Edges = Sequence[Numbers]  # for each column; a number in bin i is at most edge i


def binned(
    columns: Sequence[Numbers], n_levels: NDArray[np.intp], labels: NDArray[np.int32]
) -> tuple[Numbers, Edges]:
    """A matrix of each number's bin and each level's code, with NaN for gaps; and the edges."""
    # A value's rank among the distinct ones, which is exact in float32. Gaps rank last.
    distinct, ranks = zip(*(np.unique(c, return_inverse=True) for c in columns), strict=True)
    is_fine = [len(found) > MOST_EDGES for found in distinct] & (n_levels == 0)
    feature, after = np.zeros((2, 0), dtype=np.intp)
    if is_fine[:SHARP_COLUMNS].any():
        exact = DecisionTreeClassifier(max_leaf_nodes=SHARP_CUTS + 1, random_state=0)
        tree = exact.fit(np.column_stack(ranks[:SHARP_COLUMNS]), labels).tree_
        feature, after = tree.feature, tree.threshold.astype(np.intp)
    matrix, edges = np.empty((len(labels), len(columns)), order="F"), []
    for at, values in enumerate(columns):
        if n_levels[at]:  # all unseen levels share one code
            matrix[:, at] = np.minimum(values, n_levels[at])
            edges.append(np.zeros(0))
            continue
        last = np.arange(len(distinct[at]))  # the rank of each bin's highest value
        if is_fine[at]:
            steps = np.linspace(0, len(values) - 1, MOST_EDGES - SHARP_CUTS).astype(np.intp)
            last = np.union1d(np.sort(ranks[at])[steps], after[feature == at])
        edges.append(_midpoints(distinct[at], last))
        matrix[:, at] = np.where(np.isnan(values), np.nan, np.searchsorted(edges[-1], values))
    return matrix, edges


def _midpoints(distinct: Numbers, last: NDArray[np.intp]) -> Numbers:
    """Halfway from each bin's highest value to the next one. The last bin has no end."""
    numbers = distinct[~np.isnan(distinct)].clip(-1e300, 1e300)
    last = last[last < len(numbers) - 1]
    return np.append((numbers[last] + numbers[last + 1]) / 2, np.inf)
