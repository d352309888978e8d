"""The distinct ways in which the nodes of an ensemble read its columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.grouping import distinct
from .._ensemble import Ensemble

EXACT_INTEGERS = 2.0**53


def set_ranks(ensemble: Ensemble, nodes: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Each node's category set by its place among the distinct sets; -1 for a numeric node."""
    rank = {codes: at for at, codes in enumerate(sorted(set(ensemble.left_sets), key=sorted))}
    ranks = np.array([*(rank[codes] for codes in ensemble.left_sets), -1], dtype=np.int32)
    return ranks[ensemble.left_set[nodes]]


def goes_left(ensemble: Ensemble, node: int) -> NDArray[np.bool_]:
    """For a categorical node, by code; the last code is any unseen level."""
    left = np.zeros(len(ensemble.columns[ensemble.feature[node]].levels or ()) + 1, dtype=np.bool_)
    left[
        [code for code in ensemble.left_sets[ensemble.left_set[node]] if 0 <= code < len(left)]
    ] = 1
    return left


@dataclass(frozen=True, eq=False)
class NodeInputs:
    """The distinct ways in which nodes read a column (see `NodeInput` in the kernels' types)."""

    of_node: NDArray[np.int32]
    records: NDArray[Any]
    goes_right: NDArray[np.bool_]
    lowest: NDArray[np.float64]  # per column, from here on
    highest: NDArray[np.float64]
    marker: NDArray[np.float64]
    missing_ok: NDArray[np.bool_]

    @classmethod
    def of(cls, ensemble: Ensemble) -> NodeInputs:
        inner = ensemble.feature >= 0
        routes = ensemble.missing_left[inner] + np.uint8(2) * ensemble.marker_left[inner]
        of_node = np.zeros(len(inner), dtype=np.int32)
        of_node[inner], first = distinct(
            ensemble.feature[inner], set_ranks(ensemble, inner), routes
        )
        nodes = np.flatnonzero(inner)[first]
        records = np.zeros(len(nodes), dtype=_core.DTYPES["NODE_INPUT"])
        records["column"], records["lookup"] = ensemble.feature[nodes], -1
        records["missing"] = np.where(ensemble.missing_left[nodes], -np.inf, np.nan)
        records["marker"] = np.where(ensemble.marker_left[nodes], -np.inf, np.nan)
        categorical = np.flatnonzero(ensemble.left_set[nodes] >= 0)
        lookups = [~goes_left(ensemble, node) for node in nodes[categorical]]
        sizes = np.array([*map(len, lookups)], dtype=np.int64)
        records["lookup"][categorical] = np.cumsum(sizes) - sizes
        records["n_levels"][categorical] = sizes - 1
        bounds = [
            # Beyond 2**53 an integer column may reach float32 by another rounding than ours.
            (max(column.lowest, -EXACT_INTEGERS), min(column.highest, EXACT_INTEGERS))
            if column.levels is None
            else (0, np.inf if column.unseen_ok else len(column.levels) - 1)
            for column in ensemble.columns
        ]
        lowest, highest = np.array(bounds, dtype=np.float64).T
        return cls(
            of_node,
            records,
            np.concatenate([*lookups, np.zeros(0, dtype=np.bool_)]),
            lowest,
            highest,
            marker=np.array([column.marker for column in ensemble.columns], dtype=np.float64),
            missing_ok=np.array([column.missing_ok for column in ensemble.columns]),
        )
