"""Made-up rows that keep the beam from fitting the accidents of a small reference set."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.table import Table
from .._ensemble import Ensemble

GUIDE_ROWS = 8192  # real and made-up together
NEIGHBOURS = 20
MOST_COLUMNS = 64  # that the distance is measured on
STEPS = 16  # of rank in each


def _neighbours(table: Table, ensemble: Ensemble) -> NDArray[np.intp]:
    """Each row's nearest other rows, by their ranks in the columns that the trees use most."""
    uses = np.bincount(ensemble.feature[ensemble.feature >= 0], minlength=1)
    columns = np.argsort(-uses, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(uses))]
    n = len(table)
    ranks = np.zeros((n, len(columns)))
    for at, column in enumerate(columns):
        values = table.column(column)
        ordered = np.sort(values)
        middle = np.searchsorted(ordered, values, "left") + np.searchsorted(
            ordered, values, "right"
        )
        ranks[:, at] = middle * STEPS // (2 * n)
    # Whole numbers throughout, so that every BLAS and CPU gives the same neighbours.
    keys = (ranks**2).sum(axis=1) * n + np.arange(n)
    k, nearest = min(NEIGHBOURS + 1, n), []
    for start in range(0, n, 256):
        distances = keys - 2 * n * ranks[start : start + 256] @ ranks.T
        nearest.append(np.sort(np.argpartition(distances, k - 1)[:, :k]))
    return np.concatenate(nearest)


def recombine(table: Table, ensemble: Ensemble, seed: int) -> Table:
    """Rows that each take every cell from a real row or from one of its near neighbours."""
    rng, neighbours = np.random.default_rng(seed), _neighbours(table, ensemble)
    first = np.resize(rng.permutation(len(table)), GUIDE_ROWS - len(table))
    second = neighbours[first, rng.integers(neighbours.shape[1], size=len(first))]
    parts = []
    for start in range(0, len(first), 256):
        a, b = table.dense(first[start : start + 256]), table.dense(second[start : start + 256])
        mixed = np.where(rng.random(a.shape) < 0.5, a, b)
        parts.append(
            Table(sparse.csr_array(mixed) if table.dense_bytes_per_row else mixed, table.levels)
        )
    return Table.concat(parts)
