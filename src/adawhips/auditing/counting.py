"""The running counts of many rules over chunks of rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data import bitsets
from .._data.dates import Date
from .._data.errors import Refusal
from .._data.source import Source
from .._models.predictor import Labels
from ..rule import Rule
from ..term import Term

MASK_BITS = 2**28  # 32 MB for the masks of all the terms and rules
ROWS_IN_CACHE = 2**16


class Tally:
    """Counts for each pair of a rule and the position of its class."""

    def __init__(
        self, rules: Sequence[tuple[Rule, int]], n_classes: int, has_outcomes: bool
    ) -> None:
        index: dict[Term, int] = {}
        ids = [index.setdefault(term, len(index)) for rule, _ in rules for term in rule.terms]
        self.terms, self.has_outcomes = list(index), has_outcomes
        self._term_ids = np.array(ids, dtype=np.int64)
        self._offsets = np.cumsum([0, *(len(rule.terms) for rule, _ in rules)])
        self._labels = np.array([label for _, label in rules])
        self.n_rows = self.n_uncovered = 0
        self.n_covered, self.n_agreeing, self.n_observed = np.zeros((3, len(rules)), np.int64)
        by_class = np.zeros((3, n_classes), np.int64)
        self.class_rows, self.class_uncovered, self.class_observed = by_class

    def add(
        self, source: Source, positions: Sequence[int], labels: Labels, outcomes: Labels | None
    ) -> None:
        """Count some rows. `positions` says which column each of `terms` reads."""
        step = int(np.clip(MASK_BITS // (len(self.terms) + len(self._labels)), 512, ROWS_IN_CACHE))
        for start in range(0, len(labels), step):
            rows = slice(start, start + step)
            with rows_from(start):
                masks = _term_masks(self.terms, positions, source.take(rows))
            self._count(masks, labels[rows], None if outcomes is None else outcomes[rows])

    def _count(self, masks: bitsets.Bits, labels: Labels, outcomes: Labels | None) -> None:
        n_rows, classes = len(labels), range(len(self.class_rows))
        lists, rules = (masks, self._offsets, self._term_ids), np.arange(len(self._labels))

        def count_own_class(of_row: Labels) -> NDArray[np.int64]:
            within = np.array([bitsets.pack(of_row == label) for label in classes])
            return bitsets.count_rules(*lists, rules, within, self._labels)

        self.n_rows += n_rows
        self.n_covered += bitsets.count_rules(*lists, rules, bitsets.pack(np.ones(n_rows, bool)))
        self.n_agreeing += count_own_class(labels)
        self.class_rows += np.bincount(labels, minlength=len(classes))
        if outcomes is not None:
            self.n_observed += count_own_class(outcomes)
            self.class_observed += np.bincount(outcomes, minlength=len(classes))

        # A rule without terms would cover every row and say nothing.
        has_terms, uncovered = np.diff(self._offsets) > 0, np.ones(n_rows, bool)
        for label in classes:
            own = bitsets.rule_masks(*lists, rules[has_terms & (self._labels == label)])
            outside = ~bitsets.unpack(np.bitwise_or.reduce(own), n_rows)
            self.class_uncovered[label] += np.count_nonzero(outside & (labels == label))
            uncovered &= outside
        self.n_uncovered += int(np.count_nonzero(uncovered))


@contextmanager
def rows_from(start: int) -> Iterator[None]:
    """For work on a slice of a table: a row that is refused gets its number in the whole."""
    try:
        yield
    except Refusal as error:
        if error.row is not None:
            error.row += start
        raise


def _term_masks(terms: Sequence[Term], positions: Sequence[int], source: Source) -> bitsets.Bits:
    """The rows that pass each term, as `Rule.covers` has it."""
    masks = bitsets.zeros(len(terms), bitsets.n_words(source.n_rows))
    bounds = defaultdict(list)
    for at, term in enumerate(terms):
        if term.op in ("<=", ">") and term.exception is None:
            bounds[positions[at], isinstance(term.value, Date)].append(at)
        else:
            bitsets.pack(term.mask(source, positions[at]), masks[at])
    for (position, is_date), found in bounds.items():
        column = source.days(position) if is_date else source.numbers(position)
        values = np.ascontiguousarray(column)
        masks[found] = _bound_masks([terms[at] for at in found], values)
    return masks


def _bound_masks(terms: Sequence[Term], values: NDArray[np.float64]) -> bitsets.Bits:
    """The masks of any number of bounds on one column, in one pass over it."""
    cuts, cut_of_term = np.unique(np.array([term.value for term in terms]), return_inverse=True)
    at_most = bitsets.zeros(len(cuts), bitsets.n_words(len(values)))
    bins = _core.bin_column(values, cuts)[0]
    _core.fill_prefixes(bins, np.arange(len(cuts) + 1, dtype=np.int32), at_most)
    masks, gaps = at_most[cut_of_term], np.isnan(values)
    masks[[term.op == ">" for term in terms]] ^= bitsets.pack(~gaps)
    masks[[term.missing for term in terms]] |= bitsets.pack(gaps)
    return masks
