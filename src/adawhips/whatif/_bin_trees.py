"""The ensemble's nodes as tests on bins: the arrays of the kernels' `BinTrees`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.grouping import distinct
from .._ensemble import Ensemble
from .._models.node_inputs import goes_left
from .._models.predictor import Predictor
from ._levers import LEVELS, NUMBERS, Levers


class BinTrees:
    """What `_core.BinForest` reads."""

    def __init__(self, predictor: Predictor, levers: Levers) -> None:
        ensemble = predictor.reading.ensemble
        self.n_levers = len(levers)
        self._runs: list[NDArray[Any]] = [np.zeros(0, _core.DTYPES["RUN"])]
        self._n_runs = 0

        is_inner = ensemble.feature >= 0
        number = np.cumsum(is_inner, dtype=np.int32) - 1
        leaves = predictor.forest.node_of_leaf
        number[leaves] = ~np.arange(len(leaves))
        self.roots = number[ensemble.starts[:-1]]
        self.nodes = np.zeros(np.count_nonzero(is_inner), _core.DTYPES["BIN_NODE"])
        self.nodes["child"], self.nodes["runs"] = number[ensemble.children[is_inner]], -1
        for lever, nodes in enumerate(levers.nodes):
            self.nodes["lever"][number[nodes]] = lever
            if levers.records["kind"][lever] == NUMBERS:
                self._test_numbers(ensemble, levers, lever, number[nodes])
            elif len(nodes):
                self._test_sets(predictor, levers, lever, number[nodes])
        self.runs = np.concatenate(self._runs)

        tree_of = np.repeat(np.arange(len(self.roots)), np.diff(ensemble.starts))[is_inner]
        pairs = np.unique(self.nodes["first"].astype(np.int64) * len(self.roots) + tree_of)
        cut_below, self.cutting_trees = np.divmod(pairs, len(self.roots))
        self.first_cutting = np.searchsorted(cut_below, np.arange(len(levers.bins) + 1))
        self._set_scores(predictor)

    def _test_numbers(self, ensemble: Ensemble, levers: Levers, lever: int, at: Any) -> None:
        nodes, bins = levers.nodes[lever], levers.bins_of(lever)
        has_marker = not np.isnan(levers.records["marker"][lever])
        gap_left = (ensemble.marker_left if has_marker else ensemble.missing_left)[nodes]
        cuts = levers.bins["key"][bins][:-2]
        first = bins.start + 1 + np.searchsorted(cuts, ensemble.cut[nodes])
        self.nodes["first"][at], self.nodes["span"][at] = first, bins.stop - 1 - gap_left - first

    def _test_sets(self, predictor: Predictor, levers: Levers, lever: int, at: Any) -> None:
        ensemble, nodes = predictor.reading.ensemble, levers.nodes[lever]
        kind_of, holders = distinct(predictor.inputs.of_node[nodes], ensemble.cut[nodes])
        tests = [
            self._test(_goes_right(ensemble, levers, lever, node), levers.bins_of(lever).start)
            for node in nodes[holders]
        ]
        first, span, runs, is_swapped = np.array(tests)[kind_of].T
        self.nodes["first"][at], self.nodes["span"][at], self.nodes["runs"][at] = first, span, runs
        swapped = at[is_swapped == 1]
        self.nodes["child"][swapped] = self.nodes["child"][swapped, ::-1]

    def _test(self, goes_right: NDArray[np.bool_], first_bin: int) -> tuple[int, int, int, bool]:
        """A node's `first`, `span` and `runs`, and whether its children must be swapped."""
        starts = np.flatnonzero(np.diff(goes_right, prepend=~goes_right[:1]))
        stops = np.append(starts[1:], len(goes_right))
        if len(starts) <= 3:  # the second run, or the only one, is all that goes its way
            run = min(1, len(starts) - 1)
            start, stop = starts[run], stops[run]
            return first_bin + start, stop - 1 - start, -1, not goes_right[start]
        runs = np.zeros(len(goes_right), _core.DTYPES["RUN"])
        runs["first"] = first_bin + np.repeat(starts, stops - starts)
        runs["last"], runs["side"] = first_bin + np.repeat(stops - 1, stops - starts), goes_right
        self._runs.append(runs)
        self._n_runs += len(runs)
        return first_bin, 0, self._n_runs - len(runs), False

    def _set_scores(self, predictor: Predictor) -> None:
        reading = predictor.reading
        ensemble, leaves = reading.ensemble, predictor.forest.node_of_leaf
        values, base = ensemble.values[leaves], ensemble.base
        first_leaf = np.append(0, np.cumsum((np.diff(ensemble.starts) + 1) // 2))
        reach = np.maximum.reduceat(np.abs(values).max(axis=1), first_leaf[:-1]).sum()
        unit = 2.0 ** np.ceil(np.log2(reach + 1))
        # A tie goes to the first class, but a threshold gives it to the second.
        nudge = unit * 2.0**-34 * (1 if reading.threshold is None and not reading.lead_cut else -1)
        base = base - nudge * np.arange(len(base))
        self.tie_band = ensemble.tie_band + 2 * abs(nudge) * len(base)
        self.first_score = ensemble.tree_class
        if len(base) == 2:
            signs = np.repeat(2 * ensemble.tree_class - 1, np.diff(first_leaf))[:, None]
            values = np.diff(values) if values.shape[1] == 2 else values * signs
            base, self.first_score = np.diff(base), np.zeros_like(ensemble.tree_class)
        quantum = unit * 2.0**-46
        self.values = np.rint(values / quantum) * quantum
        self.base = np.rint(np.clip(base, -8 * unit, 8 * unit) / quantum) * quantum


def _goes_right(ensemble: Ensemble, levers: Levers, lever: int, node: int) -> NDArray[np.bool_]:
    """For each bin of a categorical column or of a group of dummies."""
    column, gap_left = ensemble.feature[node], ensemble.missing_left[node]
    if levers.records["kind"][lever] == LEVELS:
        return ~np.append(goes_left(ensemble, node), gap_left)
    if ensemble.left_set[node] >= 0:
        left = goes_left(ensemble, node)[:2]
    else:
        value = np.arange(2.0)
        is_marker = value == ensemble.columns[column].marker
        left = np.where(is_marker, ensemble.marker_left[node], value <= ensemble.cut[node])
    is_on = levers.bins["column"][levers.bins_of(lever)][:-1] == column
    return ~np.append(np.where(is_on, left[1], left[0]), gap_left)
