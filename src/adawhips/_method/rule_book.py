"""The rule book: the beam's rules for a thousand or so seed rows, found once in `fit`.

Rules repeat from row to row, so a new row mostly finds its own among these, with its counts ready.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.grouping import distinct, runs
from .._data.simulation import PIECE_CELLS
from .._models.predictor import Labels, Predictor
from .._runtime.chunks import chunks
from .found import RuleRecords
from .simulated_rows import LabelledRows
from .splits import FLAGS, Splits

SEEDS_A_ROUND, LOOKED_AT_A_ROUND = 256, 1024
USUAL_ROUNDS, MOST_ROUNDS = 6, 12
FEW_NEW = 0.1  # of a round's seeds: mining ends early if no more than this bring a new rule
FEW_UNSERVED = 0.02  # of the rows looked at: it goes on while more would still need a search
FLAGGED_TURNS = 2  # that each other class gets for one turn of the most common
MOST_BRANCHES = 256  # of one term; few rows take the others


class MinedRules(NamedTuple):
    """See `Book` in the kernels' types."""

    rules: NDArray[Any]
    records: NDArray[Any]
    first_rule: NDArray[Any]
    entry: NDArray[Any]
    node: NDArray[Any]
    first_branch: NDArray[Any]
    branches: NDArray[Any]


class Binder:
    """Makes a book of rules, with an index of where in the trees each of their terms is found."""

    def __init__(
        self,
        predictor: Predictor,
        splits: Splits,
        thresholds: NDArray[np.float64],
        split_of_node: NDArray[np.int32],
        n_reaching: NDArray[np.int32],
    ) -> None:
        self._ensemble, self._splits = predictor.reading.ensemble, splits
        self._n_reaching = n_reaching
        # A stand-in's paths say nothing of the model, least of all where the two disagree. So its
        # terms get no branches, and a row takes the best rule that it meets.
        self.on_paths = not predictor.reading.stand_in
        # Cuts that print alike are one term to a reader, so either one on a path supports it.
        is_set = splits.flags[:, 0] & FLAGS["categorical"] != 0
        printed = np.where(is_set, np.arange(len(is_set)), thresholds)
        self._text_of_split = distinct(splits.column, printed, *splits.flags.T)[0]
        self._text_of_node = np.append(self._text_of_split, np.int32(-1))[split_of_node]
        self._first_leaf, self._n_leaves = predictor.forest.leaf_spans()
        self._tree_start = np.append(0, np.cumsum(self._n_leaves[self._ensemble.starts[:-1]]))

    def book(self, found: RuleRecords) -> MinedRules:
        """The distinct rules among those found, by class and then from the best down."""
        rules, terms = found.rules, found.records["term"]
        texts = 2 * self._text_of_split[terms >> 1].astype(np.int64) + (terms & 1)
        offsets = np.append(rules["start"], len(terms)) + np.arange(len(rules) + 1)
        first = _core.distinct_runs(offsets, np.insert(texts, rules["start"], rules["label"]))[1]
        # A rule that covers no reference row, or has no terms, is no rule to hand on.
        first = first[(rules["n_records"][first] > 0) & (rules["m"][first] > 0)]
        ranked = first[np.lexsort((-rules["merit"][first], rules["label"][first]))]
        rules, records = found.take(ranked)
        first_rule = np.searchsorted(rules["label"], np.arange(len(self._ensemble.classes) + 1))
        entries, entry = np.unique(records["term"], return_inverse=True)
        nodes = self._splits.node[entries >> 1]
        return MinedRules(rules, records, first_rule, entry, nodes, *self._branches(entries))

    def _branches(self, terms: NDArray[np.int32]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The offsets of each term's branches, and the branches."""
        texts = self._text_of_split[terms >> 1]
        is_wanted = np.zeros(len(self._text_of_split) + 1, dtype=np.bool_)
        is_wanted[texts] = True
        nodes = np.flatnonzero(is_wanted[self._text_of_node])
        nodes = nodes[np.lexsort((-self._n_reaching[nodes], self._text_of_node[nodes]))]
        starts, stops = np.searchsorted(self._text_of_node[nodes], [texts, texts + 1])
        places, offsets = runs(starts, np.minimum(stops - starts, MOST_BRANCHES * self.on_paths))
        children = self._ensemble.children[nodes[places], np.repeat(terms & 1, np.diff(offsets))]
        branches = np.empty(len(children), _core.DTYPES["BRANCH"])
        branches["tree"] = tree = np.searchsorted(self._ensemble.starts, children, "right") - 1
        branches["first_leaf"] = self._tree_start[tree] + self._first_leaf[children]
        branches["n_leaves"] = self._n_leaves[children]
        return offsets, branches


def mine(
    engine: _core.Engine, binder: Binder, guide: LabelledRows, width: int, seed: int, threads: int
) -> MinedRules:
    """Round by round, look at some guide rows, and search for those that the book serves worst."""
    rng, usual = np.random.default_rng([seed, 2]), np.bincount(guide.labels).argmax()
    n_rows = max(min(LOOKED_AT_A_ROUND, PIECE_CELLS // width), 16)
    found, is_open = RuleRecords.none(), np.ones(len(guide.labels), dtype=np.bool_)
    book = binder.book(found)
    for rounds in range(MOST_ROUNDS):
        rows = np.flatnonzero(is_open)
        rows = rows[np.argsort(rng.random(len(rows)))]
        rows = np.sort(_in_turns(rows, guide.labels, usual)[:n_rows])
        X, labels = guide.take(rows).dense(slice(None)), guide.labels[rows]
        listed = engine.explain(X, labels, _core.RuleBook(book), threads, -1, False)[0]["rule"]
        is_served = np.append(book.rules["is_good"], False)[listed]
        if rounds >= USUAL_ROUNDS and 1 - is_served.mean() <= FEW_UNSERVED:
            break
        merit = np.append(book.rules["merit"], -np.inf)[listed]
        shuffled = rng.permutation(len(rows))
        worst_first = shuffled[np.argsort(merit[shuffled], kind="stable")]
        seeds = _in_turns(worst_first, labels, usual)[:SEEDS_A_ROUND]
        for part in chunks(len(seeds), threads, 8 * width):
            some = seeds[part]
            found = found.joined(
                RuleRecords(*engine.explain(X[some], labels[some], None, threads, -1)[2:])
            )
        n_before, book, is_open[rows[seeds]] = len(book.rules), binder.book(found), False
        if not is_open.any() or (rounds and len(book.rules) - n_before <= FEW_NEW * len(seeds)):
            break
    if not binder.on_paths:  # with the whole book to choose from, a search seldom does better
        book.rules["is_good"] = True
    return book


def _in_turns(rows: NDArray[np.intp], labels: Labels, usual: Any) -> NDArray[np.intp]:
    """Rows in the order in which they come if the classes take turns. `labels` is of all rows."""
    rows = rows[_stable_order(labels[rows])]
    sizes = np.bincount(labels[rows])
    turn = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return rows[_stable_order(np.where(labels[rows] == usual, FLAGGED_TURNS * turn, turn))]


def _stable_order(counts: NDArray[Any]) -> NDArray[np.intp]:
    """NumPy sorts narrow integers by radix, several times as fast as wide ones."""
    return np.argsort(counts.astype(np.min_scalar_type(counts.max())), kind="stable")
