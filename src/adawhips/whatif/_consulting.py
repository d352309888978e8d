"""Finding answers by asking the model itself, where the trees cannot speak for it.

Each step asks about all its candidates at once, and the number of steps is bounded.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from .. import _core
from .._method.fitted import Fitted
from ._asking import Asker, Matrix, Rows, is_wanted
from ._levers import DUMMIES, NUMBERS
from ._limits import differ
from ._shrinking import shrink, stretched
from ._trees import TreeSearch

_EXTRA_MARGINS = (0.0, 0.02, 0.06, 0.15, 0.4, 1.0)  # in standard deviations
_MOST_PROBES = 1024  # single changes tried on a row in one step
_PROBES_A_COLUMN = 5
_PROBE_STEPS = 12
_CHEAP_PROBES = 2**18  # cells; with more, only the rows that have no answer yet are probed
# Added to the cost of each probe: to gain most for the distance, and to gain most at all.
_THRIFTY_TOLL, _BOLD_TOLL = 0.02, 1e3
_MOST_DONORS = 256  # reference rows that are compared with each row
_DONORS_TRIED = 32

Proposals = Iterator[tuple[Rows, Matrix]]  # some rows, and an answer for each


class Consultation:
    """The search for a few rows. `new` holds the nearest answers so far."""

    def __init__(self, fitted: Fitted, asker: Asker) -> None:
        self.fitted, self.asker, self.old = fitted, asker, asker.old
        self.limits, self.levers = asker.limits, asker.limits.levers
        self.new, self.distance = self.old.copy(), np.full(len(self.old), np.inf)

    def search(self, rows: Rows) -> None:
        """Try each means on those of the rows that the earlier ones left without an answer."""
        self._keep_nearer(self._raise_margins(rows))
        # A stand-in's steps only approach a smooth model, whose own slopes may show a shorter way.
        if self.fitted.predictor.reading.stand_in and self._probes[1].size <= _CHEAP_PROBES:
            self._keep_nearer(self._probe(rows, _THRIFTY_TOLL))
        for means in (partial(self._probe, toll=_BOLD_TOLL), self._borrow):
            if len(rows := rows[self.distance[rows] == np.inf]):
                self._keep_nearer(means(rows))

    def _keep_nearer(self, found: Proposals) -> None:
        new, is_found = self.old.copy(), np.zeros(len(self.old), dtype=np.bool_)
        for rows, answers in found:
            new[rows], is_found[rows] = answers, True
        shrink(self.asker, new, np.flatnonzero(is_found))
        distance = self.asker.costs(slice(None), new).sum(axis=1)
        is_nearer = is_found & (distance < self.distance) & ~self._has_too_many(slice(None), new)
        self.new[is_nearer], self.distance[is_nearer] = new[is_nearer], distance[is_nearer]

    def _has_too_many(self, rows: Rows | slice, new: Matrix) -> np.ndarray:
        return differ(self.old[rows], new).sum(axis=1) > self.limits.max_changes

    def _raise_margins(self, rows: Rows) -> Proposals:
        """Search the trees again and again, each time for a clearer decision."""
        trees, labels = TreeSearch.of(self.fitted), self.asker.labels
        spread, turn = trees.scale
        turn *= not self.fitted.predictor.reading.trees_decide
        own = trees.margins(self.old, labels, self.limits.wanted)
        least = np.maximum(own, np.where(labels == 0, turn, -turn)) + trees.tie_band
        for extra in _EXTRA_MARGINS:
            needed = least[rows] + extra * spread
            new, outcomes = trees.search(
                self.old[rows], labels[rows], needed, self.limits, self.asker.threads
            )
            reached = outcomes != _core.WHAT_IF["not_found"]
            rows, new = rows[reached], new[reached]
            for is_retry in (False, True):
                if is_retry:  # the model's cuts may lie a little beyond those of the trees
                    new = stretched(self.asker, rows, new, 0.02)
                holds = self.asker.are_answers(rows, np.asarray, new)
                yield rows[holds], new[holds]
                rows, new = rows[~holds], new[~holds]

    @cached_property
    def _probes(self) -> tuple[Rows, Matrix]:
        """Some values of each lever that may move: the levers, and rows that hold the values."""
        probes = []
        for lever, record in enumerate(self.limits.records):
            bins, columns = self.limits.bins[self.levers.bins_of(lever)], self.levers.columns[lever]
            bins = bins[~np.isnan(bins["low"])]
            if not len(bins) or not (record["may_rise"] or record["may_fall"]):
                continue
            values = bins["low"][:, None]
            if record["kind"] == DUMMIES:
                values = bins["column"][:, None] == columns
            elif record["kind"] == NUMBERS:
                spread = np.linspace(bins["low"].min(), bins["high"].max(), _PROBES_A_COLUMN)
                spread[1:-1] = self.levers.domains[columns[0]].rounded(spread[1:-1], np.ptp(spread))
                values = np.unique(spread)[:, None]
            probes += [(lever, value) for value in values]
        probes.sort(key=lambda probe: -len(self.levers.nodes[probe[0]]))
        probes = probes[:_MOST_PROBES]
        matrix = np.zeros((len(probes), self.old.shape[1]))
        for row, (lever, value) in zip(matrix, probes, strict=True):
            row[self.levers.columns[lever]] = value
        return np.array([lever for lever, _ in probes], dtype=np.intp), matrix

    def _probe(self, rows: Rows, toll: float) -> Proposals:
        """Make the single change that gains most, by the model's probabilities, and repeat."""
        (levers, values), asker, now = self._probes, self.asker, self.old.copy()
        if not len(levers):
            return

        def changed(rows: Rows, probes: Rows) -> Matrix:
            is_set = self.levers.lever_of == levers[probes, None]
            new = np.where(is_set, values[probes], now[rows])
            new = self.limits.restricted(self.old[rows], new)
            return np.where(self._has_too_many(rows, new)[:, None], now[rows], new)

        for _ in range(_PROBE_STEPS):
            shape = len(rows), len(levers)
            own, probes = np.repeat(rows, shape[1]), np.tile(np.arange(shape[1]), shape[0])
            gains = asker.log_odds(own, changed, own, probes).reshape(shape).astype(np.float64)
            gains -= asker.log_odds(rows, np.asarray, now[rows])[:, None]
            costs = self._added_costs(rows, now)
            merits = np.where(gains > 1e-6, gains / (np.maximum(costs, 0) + toll), 0.0)
            # With nothing to go by, as without probabilities, take the nearest answer in one step.
            stuck = merits.max(axis=1) == 0
            asked = np.repeat(stuck, shape[1])
            holds = asker.are_answers(own[asked], changed, own[asked], probes[asked])
            merits[stuck] = holds.reshape(-1, shape[1]) / (np.maximum(costs[stuck], 0) + 1)
            goes_on = merits.max(axis=1) > 0
            rows = rows[goes_on]
            now[rows] = changed(rows, merits[goes_on].argmax(axis=1))
            holds = asker.are_answers(rows, np.asarray, now[rows])
            yield rows[holds], now[rows[holds]]
            if not len(rows := rows[~holds]):
                return

    def _added_costs(self, rows: Rows, now: Matrix) -> Matrix:
        """How much further from each row each probe would take its candidate in `now`."""
        (levers, values), spent = self._probes, self.asker.costs(rows, now[rows])
        added = np.empty((len(rows), len(levers)))
        for probe, (lever, value) in enumerate(zip(levers, values, strict=True)):
            columns = self.levers.columns[lever]
            costs = self.levers.distances(columns, self.old[rows[:, None], columns], value[columns])
            added[:, probe] = (costs - spent[:, columns]).sum(axis=1)
        return added

    def _borrow(self, rows: Rows) -> Proposals:
        """Take the values, as far as the limits allow, of near rows with a wanted decision."""
        reference, labels = self.fitted.reference, self.asker.labels[rows]
        for label in np.unique(labels):
            donors = np.flatnonzero(is_wanted(reference.labels, label, self.limits.wanted))
            if len(donors):
                donors = donors[:: -(-len(donors) // _MOST_DONORS)]
                values = reference.table.dense(donors).astype(np.float64)
                yield self._borrow_from(rows[labels == label], values)

    def _borrow_from(self, rows: Rows, donors: Matrix) -> tuple[Rows, Matrix]:
        for column, domain in self.levers.domains.items():
            donors[:, column] = domain.rounded(donors[:, column])

        def borrowed(rows: Rows, tried: Rows) -> Matrix:
            return self.limits.restricted(self.old[rows], donors[tried])

        distances = [self.asker.costs(row, donors).sum(axis=1) for row in rows]
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :_DONORS_TRIED]
        own = np.repeat(rows, nearest.shape[1])
        holds = self.asker.are_answers(own, borrowed, own, nearest.ravel()).reshape(nearest.shape)
        at = np.flatnonzero(holds.any(axis=1))
        return rows[at], borrowed(rows[at], nearest[at, holds[at].argmax(axis=1)])
