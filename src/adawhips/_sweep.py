"""The tables for walking small trees a block of rows at a time (`Sweep` in the kernels' types)."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _core
from ._ensemble import Ensemble
from ._splits import Probes, distinct

MOST_CUTS = 255  # between a scale's bins, or between a tree's leaves: each is one byte


def pays(n_inner: int, n_comparisons: float, total_depth: int) -> bool:
    """Rough counts of the instructions that one row takes, by the sweep and by the walk."""
    return 0.6 * n_inner + 7 * n_comparisons < 9 * total_depth


def add_sweep(forest: Any, ensemble: Ensemble, probes: Probes) -> None:
    """Give the forest a sweep, if its trees are small enough and that is the faster way."""
    if np.diff(ensemble.starts).max() // 2 > MOST_CUTS:
        return
    inner = np.flatnonzero(ensemble.feature >= 0)
    cut_of_node, holder = distinct(probes.of_node[inner], ensemble.cut[inner])
    probe = probes.of_node[inner[holder]]
    rank = (np.arange(len(probe)) - np.searchsorted(probe, probe)) % MOST_CUTS
    first_cut = np.append(np.flatnonzero(rank == 0), len(probe))
    if not pays(len(inner), np.log2(np.diff(first_cut) + 1).sum(), forest.total_depth):
        return
    first, n_leaves = forest.leaf_spans()
    forks = np.zeros(len(inner), dtype=_core.FORK)
    forks["scale"] = np.cumsum(rank == 0)[cut_of_node] - 1
    forks["rank"] = rank[cut_of_node] - 128
    forks["first"], forks["n_left"] = first[inner], n_leaves[ensemble.children[inner, 0]]
    forest.use_sweep(probe[first_cut[:-1]], first_cut, ensemble.cut[inner[holder]], forks)
