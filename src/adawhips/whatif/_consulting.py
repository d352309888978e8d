"""Finding answers by asking the model itself, where the trees cannot speak for it.

Each step asks about all its candidates at once, and the number of steps is bounded.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.source import Source
from .._data.table import Table
from .._method.fitted import Fitted
from .._models.predictor import Labels
from ._editing import Edits, edited
from ._levers import DUMMIES, NUMBERS
from ._limits import Limits, differ
from ._trees import TreeSearch

CELLS_AT_ONCE = 2**21
_EXTRA_MARGINS = (0.0, 0.02, 0.06, 0.15, 0.4, 1.0)  # in standard deviations
_MOST_PROBES = 1024  # single changes tried on a row in one step
_PROBES_A_COLUMN = 5
_PROBE_STEPS = 12
_MOST_DONORS = 256  # reference rows that are compared with each row
_DONORS_TRIED = 32
_KEPT_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9, 0.97)  # of a change, when it is made smaller
_SHRINKING_STEPS = 5

Matrix = NDArray[np.float64]
Rows = NDArray[np.intp]


def is_wanted(new_labels: Labels, labels: Labels, wanted: int) -> NDArray[np.bool_]:
    return new_labels != labels if wanted < 0 else new_labels == wanted


class Consultation:
    """The search for a few rows. `new` holds their answers, where `found` says there is one."""

    def __init__(
        self,
        fitted: Fitted,
        limits: Limits,
        source: Source,
        old: Matrix,
        labels: Labels,
        threads: int,
    ) -> None:
        self.fitted, self.limits, self.levers, self.threads = fitted, limits, limits.levers, threads
        self.source, self.old, self.labels = source, old, labels
        self.new, self.found = old.copy(), np.zeros(len(old), dtype=np.bool_)

    def complete(self) -> None:
        """Find the answers that are lacking, and leave no needless change in any."""
        is_from_trees = self.found.copy()
        for step in (self._raise_margins, self._probe, self._borrow):
            if not self.found.all():
                step(np.flatnonzero(~self.found))
        self._shrink(np.flatnonzero(self.found & ~is_from_trees), _KEPT_SHARES, _SHRINKING_STEPS)
        self._shrink(np.flatnonzero(self.found), (0.0,), len(self.levers))
        self.found &= differ(self.old, self.new).sum(axis=1) <= self.limits.max_changes
        self.new[~self.found] = self.old[~self.found]

    def _ask(
        self,
        rows: Rows,
        candidates: Callable[[slice], Matrix],
        question: Callable[[Source, Table, Rows], NDArray[Any]] | None = None,
    ) -> NDArray[Any]:
        """Whether each candidate, a changed form of its entry in `rows`, gets a wanted decision.

        Candidates are made a slice at a time, as they can be many and wide.
        """
        schema, size = self.levers.schema, max(CELLS_AT_ONCE // self.old.shape[1], 1)
        replies = [np.zeros(0, dtype=np.bool_)]
        for start in range(0, len(rows), size):
            own = rows[start : start + size]
            new = candidates(slice(start, start + size))
            edits = Edits.between(self.old[own], new, np.arange(len(own)))
            source = edited(schema, self.source.take(own), edits)
            replies.append((question or self._is_answer)(source, schema.encode(source), own))
        return np.concatenate(replies)

    def _is_answer(self, source: Source, table: Table, rows: Rows) -> NDArray[np.bool_]:
        labels = self.fitted.predictor.label(source, table, self.threads)
        return is_wanted(labels, self.labels[rows], self.limits.wanted)

    def _progress(self, source: Source, table: Table, rows: Rows) -> NDArray[np.float64]:
        """Infinite for an answer, and else the probability of a wanted decision, or 0."""
        predictor, wanted = self.fitted.predictor, self.limits.wanted
        scores = predictor.forest.walk(table.dense(slice(None)), self.threads)[2]
        chances = predictor.probabilities(source, table, scores)
        if chances is None:
            chances = np.zeros(scores.shape)
        progress = 1 - chances[np.arange(len(rows)), self.labels[rows]]
        progress = progress if wanted < 0 else chances[:, wanted]
        return np.where(self._is_answer(source, table, rows), np.inf, progress)

    def _accept(self, rows: Rows, answers: Matrix) -> None:
        self.new[rows], self.found[rows] = answers, True

    def _costs(self, old: Matrix, new: Matrix) -> Matrix:
        return np.where(differ(old, new), self.levers.distances(slice(None), old, new), 0.0)

    def _raise_margins(self, rows: Rows) -> None:
        """Search the trees again and again, each time for a clearer decision."""
        trees = TreeSearch.of(self.fitted)
        spread, turn = trees.scale
        turn *= not self.fitted.predictor.reading.trees_decide
        own = trees.margins(self.old, self.labels, self.limits.wanted)
        least = np.maximum(own, np.where(self.labels == 0, turn, -turn)) + trees.tie_band
        for extra in _EXTRA_MARGINS:
            needed = least[rows] + extra * spread
            new, outcomes = trees.search(
                self.old[rows], self.labels[rows], needed, self.limits, self.threads
            )
            reached = outcomes != _core.WHAT_IF["not_found"]
            rows, new = rows[reached], new[reached]
            holds = self._ask(rows, new.__getitem__)
            self._accept(rows[holds], new[holds])
            rows = rows[~holds]

    def _settings(self) -> tuple[NDArray[np.intp], Matrix]:
        """Some values of each lever that may move: the levers, and rows that hold the values."""
        settings = []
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
                spread[1:-1] = self.levers.domains[columns[0]].rounded(spread[1:-1])
                values = np.unique(spread)[:, None]
            settings += [(lever, value) for value in values]
        settings.sort(key=lambda setting: -len(self.levers.nodes[setting[0]]))
        settings = settings[:_MOST_PROBES]
        matrix = np.zeros((len(settings), self.old.shape[1]))
        for row, (lever, value) in zip(matrix, settings, strict=True):
            row[self.levers.columns[lever]] = value
        return np.array([lever for lever, _ in settings], dtype=np.intp), matrix

    def _probe(self, rows: Rows) -> None:
        """Make the single change that helps most by the model's probabilities, and repeat."""
        levers, settings = self._settings()
        now, best = self.old.copy(), np.full(len(self.old), -np.inf)

        def changed(rows: Rows, tried: Rows) -> Matrix:
            new = np.where(self.levers.lever_of == levers[tried, None], settings[tried], now[rows])
            new = self.limits.restricted(self.old[rows], new)
            too_many = differ(self.old[rows], new).sum(axis=1) > self.limits.max_changes
            return np.where(too_many[:, None], now[rows], new)

        for _ in range(_PROBE_STEPS * bool(len(levers))):
            own, tried = np.repeat(rows, len(levers)), np.tile(np.arange(len(levers)), len(rows))
            progress = self._ask(own, _sliced(changed, own, tried), self._progress)
            progress = progress.reshape(len(rows), len(levers))
            choice, reached = progress.argmax(axis=1), progress.max(axis=1)
            for at in np.flatnonzero(reached == np.inf):  # of several answers, the nearest
                answers = np.flatnonzero(progress[at] == np.inf)
                new = changed(np.full(len(answers), rows[at]), answers)
                choice[at] = answers[self._costs(self.old[rows[at]], new).sum(axis=1).argmin()]
            now[rows] = changed(rows, choice)
            self._accept(rows[reached == np.inf], now[rows[reached == np.inf]])
            goes_on = (reached > best[rows]) & (reached < np.inf)
            best[rows], rows = reached, rows[goes_on]

    def _borrow(self, rows: Rows) -> None:
        """Take the values, as far as the limits allow, of near rows with a wanted decision."""
        reference = self.fitted.reference
        for label in np.unique(self.labels[rows]):
            donors = np.flatnonzero(is_wanted(reference.labels, label, self.limits.wanted))
            if len(donors):
                donors = donors[:: -(-len(donors) // _MOST_DONORS)]
                self._borrow_from(rows[self.labels[rows] == label], reference.table.dense(donors))

    def _borrow_from(self, rows: Rows, donors: Matrix) -> None:
        donors = donors.astype(np.float64)
        for column, domain in self.levers.domains.items():
            donors[:, column] = domain.rounded(donors[:, column])

        def borrowed(rows: Rows, tried: Rows) -> Matrix:
            return self.limits.restricted(self.old[rows], donors[tried])

        distances = [self._costs(self.old[row], donors).sum(axis=1) for row in rows]
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :_DONORS_TRIED]
        own = np.repeat(rows, nearest.shape[1])
        holds = self._ask(own, _sliced(borrowed, own, nearest.ravel())).reshape(nearest.shape)
        at = np.flatnonzero(holds.any(axis=1))
        self._accept(rows[at], borrowed(rows[at], nearest[at, holds[at].argmax(axis=1)]))

    def _shrink(self, rows: Rows, shares: tuple[float, ...], n_steps: int) -> None:
        """Cut changes down to some share of their size, or undo them, while the answer holds."""
        for _ in range(n_steps):
            if len(rows):
                rows = self._shrink_once(rows, shares)

    def _partly(self, rows: Rows, share: float) -> Matrix:
        """The answers with each number moved only this share of the way; at 0, the rows."""
        old, new = self.old[rows], self.new[rows]
        if not share:
            return old
        partly = new.copy()
        for column in self.levers.domains.keys() & np.flatnonzero(differ(old, new).any(axis=0)):
            between = old[:, column] + share * (new[:, column] - old[:, column])
            partly[:, column] = self.levers.domains[column].rounded(between)
        partly = self.limits.restricted(old, partly)
        is_nearer = differ(old, partly) & (self._costs(old, partly) < self._costs(old, new))
        return np.where(is_nearer, partly, new)

    def _shrink_once(self, rows: Rows, shares: tuple[float, ...]) -> Rows:
        """Try each lever alone, then as many together as will do. Returns the rows that gained."""
        new, lever_of = self.new[rows], self.levers.lever_of
        options = np.stack([self._partly(rows, share) for share in shares])
        option, row, column = np.nonzero((options != new) & ~np.isnan(new))
        option, row, lever = np.unique([option, row, lever_of[column]], axis=1)

        def alone(option: Rows, row: Rows, lever: Rows) -> Matrix:
            return np.where(lever_of == lever[:, None], options[option, row], new[row])

        holds = self._ask(rows[row], _sliced(alone, option, row, lever))
        smallest = new.copy()
        for at in np.flatnonzero(holds)[::-1]:  # the smallest share that holds is written last
            columns = self.levers.columns[lever[at]]
            smallest[row[at], columns] = options[option[at], row[at], columns]
        row, lever = np.unique([row[holds], lever[holds]], axis=1)
        saved = self._costs(self.old[rows], new) - self._costs(self.old[rows], smallest)
        saving = np.array(
            [saved[r, self.levers.columns[at]].sum() for r, at in zip(row, lever, strict=True)]
        )
        order = np.lexsort((-saving, row))
        row, lever = row[order], lever[order]
        # Each row's levers take turns, the greatest saving first. The last slot is for no lever.
        turn = np.full((len(rows), len(self.levers) + 1), len(row))
        turn[row, lever] = steps = np.arange(len(row))

        def together(row: Rows, step: Rows) -> Matrix:
            return np.where(turn[row][:, lever_of] <= step[:, None], smallest[row], new[row])

        holds = np.diff(row, prepend=-1) > 0  # a row's first step was tried alone
        holds[~holds] = self._ask(rows[row[~holds]], _sliced(together, row[~holds], steps[~holds]))
        last = np.flatnonzero(holds)[np.diff(row[holds], append=len(rows)) > 0]
        self.new[rows[row[last]]] = together(row[last], last)
        return rows[row[last]]


def _sliced(make: Callable[..., Matrix], *arguments: Rows) -> Callable[[slice], Matrix]:
    return lambda part: make(*(argument[part] for argument in arguments))
