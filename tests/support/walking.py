"""A plain NumPy walk of an Ensemble, to check readers against the libraries' own predictions."""

import numpy as np

from adawhips._data.source import Source


def encode(ensemble, X):
    """The rows as float64: a category as its code, a missing value as NaN."""
    source = Source(X)
    table = np.empty((source.n_rows, len(ensemble.columns)))
    for j, column in enumerate(ensemble.columns):
        if column.levels is None:
            table[:, j] = source.numbers(j)
        else:
            known = {level: code for code, level in enumerate(column.levels)} | {None: np.nan}
            codes, found = source.codes(j)
            table[:, j] = np.array([known.get(level, len(column.levels)) for level in found])[codes]
    return table


def leaves(ensemble, X):
    """The node at which each row ends in each tree, as (rows, trees)."""
    table = encode(ensemble, X)
    markers = np.array([np.nan if c.marker is None else c.marker for c in ensemble.columns])
    node = np.tile(ensemble.starts[:-1], (len(table), 1))
    while (ensemble.feature[node] >= 0).any():
        feature = ensemble.feature[node]
        x = np.take_along_axis(table, feature, axis=1)
        left = x <= ensemble.cut[node]
        for at in zip(*np.nonzero(ensemble.left_set[node] >= 0), strict=True):
            left[at] = x[at] in ensemble.left_sets[ensemble.left_set[node[at]]]
        left = np.where(x == markers[feature], ensemble.marker_left[node], left)
        left = np.where(np.isnan(x), ensemble.missing_left[node], left)
        node = ensemble.children[node, np.where(left, 0, 1)]
    return node


def scores(ensemble, X):
    """Each row's score for each class."""
    reached = leaves(ensemble, X)
    total = np.tile(ensemble.base, (len(reached), 1))
    width = ensemble.values.shape[1]
    for first, node in zip(ensemble.tree_class, reached.T, strict=True):
        total[:, first : first + width] += ensemble.values[node]
    return total


def labels(ensemble, X):
    """The class with the highest score, doubtful or not."""
    return ensemble.classes[scores(ensemble, X).argmax(axis=1)]


def unusual(ensemble, X):
    """The rows with a value that its Column does not vouch for."""
    table = encode(ensemble, X)
    found = np.zeros(len(table), dtype=bool)
    for x, column in zip(table.T, ensemble.columns, strict=True):
        if column.levels is None:
            odd = (x < column.lowest) | (x > column.highest)
            for low, high in column.doubt:
                odd |= (low <= x) & (x <= high)
            found |= odd & (x != column.marker)
        elif not column.unseen_ok:
            found |= x == len(column.levels)
        if not column.missing_ok:
            found |= np.isnan(x)
    return found


def doubtful(ensemble, X):
    """The rows that only the model can label: unusual ones and near ties."""
    ranked = np.sort(scores(ensemble, X), axis=1)
    lead = ranked[:, -1] - ranked[:, -2] if ranked.shape[1] > 1 else np.inf
    return unusual(ensemble, X) | (lead <= ensemble.tie_band)
