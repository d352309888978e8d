"""The rule book: the beam's rules for a few hundred seed rows, found once in `fit`.

Rules repeat from row to row, so a new row mostly finds its own among these, with its counts ready.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import Table
from .._ensemble import Ensemble
from .._models.predictor import Labels
from .._results.catalogue import runs
from .._runtime.chunks import chunks
from .found import Rules

ROUNDS = (400, 300, 300)  # seeds searched; later rounds take those that the book serves worst
MOST_CANDIDATES = 4096
WORST = 0.5


class Branches:
    """For each term, the leaves under that side of every node that makes its split."""

    def __init__(
        self,
        ensemble: Ensemble,
        forest: _core.Forest,
        split_of_node: NDArray[np.int32],
        n_reaching: NDArray[np.int32],
        on_paths: bool = True,
    ) -> None:
        """A stand-in's paths say nothing of the model, least of all where the two disagree.

        So without `on_paths` no term has branches, and a row takes the best rule that it meets.
        """
        self.on_paths = on_paths
        self._ensemble, self._split_of_node, self._n_reaching = ensemble, split_of_node, n_reaching
        self._first, self._n_leaves = forest.leaf_spans()
        self._tree_start = np.append(0, np.cumsum(self._n_leaves[ensemble.starts[:-1]]))

    def of(self, terms: NDArray[np.int32]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """For sorted terms: a node of each, the offsets of their branches, and the branches."""
        is_wanted = np.zeros(self._split_of_node.max() + 2, dtype=np.bool_)
        is_wanted[terms >> 1] = True
        nodes = np.flatnonzero(is_wanted[self._split_of_node])
        nodes = nodes[np.argsort(self._split_of_node[nodes], kind="stable")]
        starts, stops = (np.searchsorted(self._split_of_node[nodes], terms >> 1, s) for s in SIDES)
        stops = stops if self.on_paths else starts
        places, offsets = runs(starts, stops - starts)
        entry = np.repeat(np.arange(len(terms)), stops - starts)
        children = self._ensemble.children[nodes[places], terms[entry] & 1]
        children = children[np.lexsort((-self._n_reaching[children], entry))]
        branches = np.empty(len(children), _core.DTYPES["BRANCH"])
        branches["tree"] = tree = np.searchsorted(self._ensemble.starts, children, "right") - 1
        branches["first_leaf"] = self._tree_start[tree] + self._first[children]
        branches["n_leaves"] = self._n_leaves[children]
        return nodes[starts], offsets, branches


SIDES: Any = ("left", "right")


class MinedRules:
    """The distinct rules among some found, in order of merit. See `Book` in the kernels' types."""

    def __init__(self, found: Rules, branches: Branches, n_classes: int) -> None:
        rules, terms = found.rules, found.records["term"].astype(np.int64)
        offsets = np.append(rules["start"], len(terms))
        labelled = np.insert(terms, offsets[:-1], rules["label"])
        first = _core.distinct_runs(offsets + np.arange(len(offsets)), labelled)[1]
        # A rule that covers no reference row, or has no terms, is no rule to hand on.
        first = first[(rules["n_records"][first] > 0) & (rules["m"][first] > 0)]
        self.listed = found.take(first[np.lexsort((-rules["merit"][first], rules["label"][first]))])
        self.rules, self.records = self.listed
        self.first_rule = np.searchsorted(self.rules["label"], np.arange(n_classes + 1))
        entries, self.entry = np.unique(self.records["term"], return_inverse=True)
        self.node, self.first_branch, self.branches = branches.of(entries)


def mine(
    engine: _core.Engine,
    branches: Branches,
    table: Table,
    labels: Labels,
    n_classes: int,
    threads: int,
) -> MinedRules:
    """Search for seeds among the rows of a table, which are in no telling order."""
    found = Rules.none()
    book = MinedRules(found, branches, n_classes)
    is_open = np.ones(len(table), dtype=np.bool_)
    for n_seeds in ROUNDS:
        rows = np.flatnonzero(is_open)
        merit = _merits(engine, book, table.take(rows), labels[rows], threads)
        seeds = rows[_worst_served(merit, labels[rows], n_seeds)]
        is_open[seeds] = False
        for part in chunks(len(seeds), threads, table.dense_bytes_per_row):
            some = seeds[part]
            found = found.joined(
                Rules(*engine.explain(table.dense(some), labels[some], None, threads, -1)[2:])
            )
        book = MinedRules(found, branches, n_classes)
    if not branches.on_paths:  # with the whole book to choose from, a search seldom does better
        book.rules["is_good"] = True
    return book


def _merits(
    engine: _core.Engine, book: MinedRules, table: Table, labels: Labels, threads: int
) -> NDArray[np.float64]:
    """The merit of each row's rule in the book; -inf if it has none."""
    listed, view = np.full(len(table), -1), _core.RuleBook(book)
    for part in chunks(len(table), threads, table.dense_bytes_per_row) if len(book.rules) else ():
        rows = engine.explain(table.dense(part), labels[part], view, threads, -1, False)[0]
        listed[part] = rows["rule"]
    return np.append(book.rules["merit"], -np.inf)[listed]


def _worst_served(merit: NDArray[np.float64], labels: Labels, n_seeds: int) -> NDArray[np.intp]:
    """The classes take turns, each giving its rows from the worst served up."""
    order = np.lexsort((merit, labels))
    turn = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turn, kind="stable")[:n_seeds]]


def candidate_rows(labels: Labels, rng: np.random.Generator) -> NDArray[np.intp]:
    """Rows from which to pick seeds, with as many of each class as it has, up to an equal share."""
    return _worst_served(rng.random(len(labels)), labels, MOST_CANDIDATES)
