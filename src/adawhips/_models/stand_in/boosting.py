"""Fit the stand-in's trees to rows that the model has labelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from ..._data.table import Table
from ..._ensemble import Column, Ensemble
from ..readers import read_trees
from ..readers.common import LeftSets
from .bins import Edges, binned

N_TREES = 50  # with two classes; more classes share three times as many
DEPTH = 4
MAX_COLUMNS = 200  # of a wider table, only those that tell the classes apart best are used
_UNDECIDED = -1e3  # the score of a class that the model gave to no row


def boosted(
    empty: Ensemble, values: Mapping[int, NDArray[np.float64]], labels: NDArray[np.int32]
) -> Ensemble:
    """Trees on some columns, the most telling first, with the columns and classes of `empty`."""
    n_classes = len(np.unique(labels))
    if n_classes < 2 or not values:
        return empty
    used = np.array(list(values))
    n_levels = np.array([len(empty.columns[position].levels or ()) for position in used])
    matrix, edges = binned(list(values.values()), n_levels, labels)
    model = HistGradientBoostingClassifier(
        max_iter=N_TREES if n_classes == 2 else max(3 * N_TREES // n_classes, 10),
        max_depth=DEPTH,
        learning_rate=0.2,
        l2_regularization=1.0,
        categorical_features=n_levels > 0,
        early_stopping=False,
        random_state=0,
    )
    # On one thread, as the order of its sums must not depend on the machine.
    with threadpool_limits(1, "openmp"):
        model.fit(matrix, labels)
    return _placed(read_trees(model).ensemble, empty, used, edges)


def telling_columns(
    columns: Sequence[Column], table: Table, labels: NDArray[np.int32]
) -> list[int]:
    """The columns that vary and that a rule can speak of, the most telling first."""
    strength, sizes = {}, np.bincount(labels).clip(1)
    for position, column in enumerate(columns):
        values = table.column(position)
        present = np.isfinite(values)
        if column.levels == () or not present.any() or (values == values[0]).all():
            continue
        # The share of the column's variance that lies between the classes.
        centred = np.where(present, values - values[present].mean(), 0.0)
        between = (np.bincount(labels, centred) ** 2 / sizes).sum()
        strength[position] = between / (centred @ centred) if between else 0.0
    return nlargest(MAX_COLUMNS, strength, key=strength.__getitem__)


def _placed(trees: Ensemble, empty: Ensemble, used: NDArray[np.intp], edges: Edges) -> Ensemble:
    """Trees that know bins, and only some columns, levels and classes, in the model's own terms."""
    cut = trees.cut.copy()
    for node in np.flatnonzero((trees.feature >= 0) & (trees.left_set < 0) & np.isfinite(cut)):
        cut[node] = edges[trees.feature[node]][int(cut[node])]
    left_sets, left_set = LeftSets(), trees.left_set.copy()
    for node in np.flatnonzero(left_set >= 0):
        met: Any = trees.columns[trees.feature[node]].levels
        n_codes = len(empty.columns[used[trees.feature[node]]].levels or ()) + 1
        own_code = np.full(n_codes, len(met))
        own_code[np.array(met, dtype=np.intp)] = np.arange(len(met))
        goes_left = np.isin(own_code, list(trees.left_sets[left_set[node]]))
        left_set[node] = left_sets.index(np.flatnonzero(goes_left))
    base = np.full(len(empty.classes), _UNDECIDED)
    base[trees.classes] = trees.base
    return replace(
        trees,
        classes=empty.classes,
        columns=empty.columns,
        feature=np.where(trees.feature < 0, -1, used[trees.feature]).astype(np.int32),
        cut=cut,
        left_set=left_set,
        left_sets=tuple(left_sets),
        tree_class=trees.classes[trees.tree_class].astype(np.int32),
        base=base,
    )
