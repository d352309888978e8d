"""SHA-256 fingerprints of models and rows. Saved explainers hold them, so they must not change."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._data.table import Table
from .._ensemble import Ensemble


def digest(parts: Iterable[Any]) -> str:
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            step = max(2**20 // max(part[:1].size, 1), 1)
            for start in range(0, len(part), step):
                state.update(np.ascontiguousarray(part[start : start + step]).data)
        else:
            state.update(json.dumps(part, default=str).encode())  # a repr may change with NumPy
    return state.hexdigest()


def model_fingerprint(ensemble: Ensemble) -> str:
    """Of the trees alone. Logged rules name their model by it, so the parts keep this order."""
    arrays = (
        ensemble.base,
        ensemble.children,
        ensemble.cut,
        ensemble.feature,
        ensemble.left_set,
        ensemble.marker_left,
        ensemble.missing_left,
        ensemble.probabilities,
        ensemble.starts,
        ensemble.tree_class,
        ensemble.values,
    )
    return digest(
        [
            *(array for array in arrays if array is not None),
            [*map(str, ensemble.classes)],
            [*map(sorted, ensemble.left_sets)],
            [(column.levels, column.marker) for column in ensemble.columns],
        ]
    )


def table_fingerprint(table: Table) -> str:
    matrix = table.matrix
    cells = (
        [matrix] if isinstance(matrix, np.ndarray) else [matrix.data, matrix.indices, matrix.indptr]
    )
    return digest([matrix.shape, *cells, [list(v) for v in table.levels.values()]])
