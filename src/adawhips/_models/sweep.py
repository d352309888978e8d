"""The tables for walking small trees a block of rows at a time (`Sweep` in the kernels' types)."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._data.grouping import distinct
from .._ensemble import Ensemble
from .node_inputs import NodeInputs

MOST_CUTS = 255  # between a scale's bins, or between a tree's leaves: each is one byte


def pays(n_inner: int, n_comparisons: float, total_depth: int) -> bool:
    """Rough counts of the instructions that one row takes, by the sweep and by the walk."""
    return 0.6 * n_inner + 7 * n_comparisons < 9 * total_depth


def add_sweep(forest: Any, ensemble: Ensemble, inputs: NodeInputs) -> None:
    """Give the forest a sweep, if its trees are small enough and that is the faster way."""
    if np.diff(ensemble.starts).max() // 2 > MOST_CUTS:
        return
    inner = np.flatnonzero(ensemble.feature >= 0)
    cut_of_node, holder = distinct(inputs.of_node[inner], ensemble.cut[inner])
    input_of = inputs.of_node[inner[holder]]
    rank = (np.arange(len(input_of)) - np.searchsorted(input_of, input_of)) % MOST_CUTS
    first_cut = np.append(np.flatnonzero(rank == 0), len(input_of))
    if not pays(len(inner), np.log2(np.diff(first_cut) + 1).sum(), forest.total_depth):
        return
    first, n_leaves = forest.leaf_spans()
    nodes = np.zeros(len(inner), dtype=_core.DTYPES["SWEEP_NODE"])
    nodes["scale"] = np.cumsum(rank == 0)[cut_of_node] - 1
    nodes["rank"] = rank[cut_of_node] - 128
    nodes["first"], nodes["n_left"] = first[inner], n_leaves[ensemble.children[inner, 0]]
    forest.use_sweep(input_of[first_cut[:-1]], first_cut, ensemble.cut[inner[holder]], nodes)
