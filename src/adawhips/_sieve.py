"""The tables for walking small trees by elimination (see `Sieve` in the kernels' types)."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from . import _bitsets
from ._ensemble import Ensemble
from ._splits import Probes, distinct

MOST_BYTES = 2**20  # larger tables push the paths out of the cache, which costs more than it saves


def pays(n_probes: int, words: int, n_trees: int, total_depth: int) -> bool:
    """Rough counts of the instructions that one row takes, by the sieve and by the walk."""
    return n_probes * (20 + words // 3) + 5 * n_trees < 8 * total_depth + 6 * n_trees


def add_sieve(forest: Any, ensemble: Ensemble, probes: Probes) -> None:
    """Give the forest a sieve, if its trees have 64 leaves at most and that is the faster way."""
    sizes, n_probes = np.diff(ensemble.starts), len(probes.records)
    lane = 1 << int(sizes.max() // 2).bit_length()
    words = _bitsets.n_words(lane * len(sizes))
    if lane > 64 or not pays(n_probes, words, len(sizes), forest.total_depth):
        return
    inner, leaves = np.flatnonzero(ensemble.feature >= 0), np.flatnonzero(ensemble.feature < 0)
    cut_of_node, holder = distinct(probes.of_node[inner], ensemble.cut[inner])
    if 8 * words * len(holder) > MOST_BYTES:
        return
    first, n_leaves = forest.leaf_spans()
    bit = first + np.repeat(lane * np.arange(len(sizes)), sizes)
    leaf_of_bit = np.zeros(64 * words, dtype=np.int32)
    leaf_of_bit[bit[leaves]] = leaves
    on_left = (np.uint64(1) << n_leaves[ensemble.children[inner, 0]].astype(np.uint64)) - np.uint64(
        1
    )
    ruled_out = _bitsets.zeros(len(holder) + 1, words)
    places = cut_of_node, bit[inner] // 64
    np.bitwise_or.at(ruled_out, places, on_left << (bit[inner] % 64).astype(np.uint64))
    first_cut = np.searchsorted(probes.of_node[inner[holder]], np.arange(n_probes + 1))
    for start, stop in pairwise(first_cut.tolist()):
        np.bitwise_or.accumulate(ruled_out[start:stop], out=ruled_out[start:stop])
    remaining = np.invert(ruled_out, out=ruled_out)
    forest.use_sieve(lane, first_cut, ensemble.cut[inner[holder]], remaining, leaf_of_bit)
