"""Spell out splits that change side more than once as chains of plain splits.

One bin of a one-hot code is an interval, so the subtree for the other bins is needed both below it
and above it. The copies leave out the splits that their path has already settled.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._ensemble import Column, Ensemble
from ..refusals import Unreadable

MAX_ADDED_NODES = 1_000_000
_MISSING, _MARKER = 1, 2


class _Reach(NamedTuple):
    """The values of one column that can arrive at a node: low < x <= high, and the odd ones."""

    low: float
    high: float
    odd: int


class _Link(NamedTuple):
    """A node of the ensemble with chains, whose subtrees are still shared."""

    original: int
    cut: float
    odd_left: int
    left: int
    right: int


def chained(ensemble: Ensemble, later_cuts: Mapping[int, Sequence[float]]) -> Ensemble:
    """`later_cuts` has the cuts above a node's own, at each of which its side changes again."""
    graph, feature = _graph(ensemble, later_cuts), ensemble.feature.tolist()
    everything = {
        column: _Reach(-np.inf, np.inf, _odd_values(ensemble.columns[column]))
        for column in {feature[node] for node in later_cuts}
    }
    nodes: list[_Link] = []
    children: list[list[int]] = []
    starts = []
    for root in ensemble.starts[:-1].tolist():
        starts.append(len(nodes))
        # Each entry ends with the parent's pair of children, and which of them it is to be.
        stack = [(graph[root], everything, [0, 0], 0)]
        while stack:
            link, reach, pair, side = stack.pop()
            column = feature[link.original]
            ways = _ways(link, column, reach)
            if len(ways) == 1:
                stack.append((graph[ways[0][0]], ways[0][1], pair, side))
                continue
            pair[side] = len(nodes)
            children.append([len(nodes)] * 2)
            nodes.append(link)
            if column >= 0:
                stack += [(graph[ways[i][0]], ways[i][1], children[-1], i) for i in (1, 0)]
            if len(nodes) > len(feature) + MAX_ADDED_NODES:
                raise Unreadable(
                    f"Writing the one-hot bins of KBinsDiscretizer as raw bounds would add over "
                    f"{MAX_ADDED_NODES:,} nodes to these trees."
                )
    original, cut, odd_left, *_ = map(np.array, zip(*nodes, strict=True))
    return replace(
        ensemble,
        starts=np.array([*starts, len(nodes)], dtype=np.int32),
        children=np.array(children, dtype=np.int32),
        feature=ensemble.feature[original],
        cut=cut,
        missing_left=odd_left & _MISSING > 0,
        marker_left=odd_left & _MARKER > 0,
        left_set=ensemble.left_set[original],
        values=ensemble.values[original],
        probabilities=None if ensemble.probabilities is None else ensemble.probabilities[original],
    )


def _odd_values(column: Column) -> int:
    return _MISSING * column.missing_ok + _MARKER * (column.marker is not None)


def _graph(ensemble: Ensemble, later_cuts: Mapping[int, Sequence[float]]) -> list[_Link]:
    odd_left = _MISSING * ensemble.missing_left + _MARKER * ensemble.marker_left
    fields = ensemble.cut.tolist(), odd_left.tolist(), *ensemble.children.T.tolist()
    graph = list(map(_Link, range(len(odd_left)), *fields))
    for node, later in later_cuts.items():
        own, column = graph[node], ensemble.columns[ensemble.feature[node]]
        cuts, sides = [own.cut, *later], (own.left, own.right)
        # The cuts part the numbers into stretches. A missing value joins its fill's if it can.
        stretches = {}
        for odd, like in ((_MISSING, column.fill), (_MARKER, column.marker)):
            side = 0 if own.odd_left & odd else 1
            stretch = bisect_left(cuts, like) if isinstance(like, int | float) else side
            stretches[odd] = stretch if stretch % 2 == side else side
        above = sides[len(cuts) % 2]
        for i in reversed(range(len(cuts))):
            joining = sum(odd for odd, stretch in stretches.items() if stretch <= i)
            graph.append(_Link(node, cuts[i], joining, sides[i % 2], above))
            above = len(graph) - 1
        graph[node] = graph.pop()
    return graph


def _ways(
    link: _Link, column: int, reach: dict[int, _Reach]
) -> list[tuple[int, dict[int, _Reach]]]:
    """The children that some value can get to, each with the values that do."""
    if column not in reach:
        return [(link.left, reach), (link.right, reach)]
    low, high, odd = reach[column]
    left = _Reach(low, min(high, link.cut), odd & link.odd_left)
    right = _Reach(max(low, link.cut), high, odd & ~link.odd_left)
    return [
        (child, reach | {column: part})
        for child, part in ((link.left, left), (link.right, right))
        if part.low < part.high or part.odd
    ]
