"""The distinct splits of an ensemble, and where they send the values of its own features."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.grouping import distinct
from ..._ensemble import Ensemble

Indices = NDArray[np.intp]
Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]


class FeatureSplits:
    """Sorted by feature. Values are float64, with a category as its code and NaN for missing."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.columns = ensemble.columns
        self.nodes = nodes = np.flatnonzero(ensemble.feature >= 0)
        routing = ensemble.left_set, ensemble.missing_left, ensemble.marker_left, ensemble.cut
        self.of_node, first = distinct(*(key[nodes] for key in (ensemble.feature, *routing)))
        first = nodes[first]
        self.feature = ensemble.feature[first].astype(np.intp)
        self.cut, self.left_set = ensemble.cut[first], ensemble.left_set[first]
        self.missing_left = ensemble.missing_left[first]
        self.marker_left = ensemble.marker_left[first]
        self.left_sets = ensemble.left_sets
        self.markers = np.array([c.marker for c in self.columns], dtype=np.float64)

    def goes_left(self, split: Indices, values: Numbers) -> Flags:
        left = values <= self.cut[split]
        sets = self.left_set[split]
        if len(at := np.flatnonzero(sets >= 0)):
            pairs = zip(sets[at].tolist(), values[at].tolist(), strict=True)
            left[at] = [code in self.left_sets[index] for index, code in pairs]
        left = np.where(values == self.markers[self.feature[split]], self.marker_left[split], left)
        return np.where(np.isnan(values), self.missing_left[split], left)

    def doubtful(self, feature: int, values: Numbers) -> Flags:
        """The values of one feature that its `Column` does not vouch for."""
        column = self.columns[feature]
        odd: NDArray[Any] = np.isnan(values) & (not column.missing_ok)
        if column.levels is not None:
            return odd | ((values == len(column.levels)) & (not column.unseen_ok))
        odd |= (values < column.lowest) | (values > column.highest)
        for low, high in column.doubt:
            odd |= (low <= values) & (values <= high)
        return odd & (values != column.marker)
