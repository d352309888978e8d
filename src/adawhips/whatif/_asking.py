"""Asking the model about changed forms of some rows, many at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.source import Source
from .._data.table import Table
from .._models.predictor import Labels, Predictor
from ._editing import Edits, edited
from ._limits import Limits, differ

CELLS_AT_ONCE = 2**21

Matrix = NDArray[np.float64]
Rows = NDArray[np.intp]


def is_wanted(new_labels: Labels, labels: Labels, wanted: int) -> NDArray[np.bool_]:
    return new_labels != labels if wanted < 0 else new_labels == wanted


@dataclass(frozen=True, eq=False)
class Asker:
    """Some of the user's rows. A *candidate* is one of them with changes, encoded like `old`.

    Candidates can be many and wide, so they are passed as a function and its arguments: arrays
    with an entry for each candidate, of which the function gets a slice at a time. For
    candidates that are already made, the function is `np.asarray`.
    """

    predictor: Predictor
    limits: Limits
    source: Source
    old: Matrix
    labels: Labels
    threads: int

    def costs(self, rows: Any, new: Matrix) -> Matrix:
        """What each cell of the candidates adds to their distance."""
        old = self.old[rows]
        return np.where(differ(old, new), self.limits.levers.distances(slice(None), old, new), 0.0)

    def are_answers(self, rows: Rows, make: Callable[..., Matrix], *arguments: Any) -> NDArray[Any]:
        """Whether each candidate, a form of its entry in `rows`, gets a wanted decision."""
        return self._ask(self._are_answers, rows, make, arguments)

    def log_odds(self, rows: Rows, make: Callable[..., Matrix], *arguments: Any) -> NDArray[Any]:
        """Of a wanted decision for each candidate. All 0 if the model has no probabilities."""
        return self._ask(self._log_odds, rows, make, arguments)

    def _ask(
        self,
        question: Callable[[Source, Table, Rows], NDArray[Any]],
        rows: Rows,
        make: Callable[..., Matrix],
        arguments: tuple[Any, ...],
    ) -> NDArray[Any]:
        schema, size = self.predictor.schema, max(CELLS_AT_ONCE // self.old.shape[1], 1)
        replies = [np.zeros(0, dtype=np.bool_)]
        for start in range(0, len(rows), size):
            own = rows[start : start + size]
            new = make(*(argument[start : start + size] for argument in arguments))
            edits = Edits.between(self.old[own], new, np.arange(len(own)))
            source = edited(schema, self.source.take(own), edits)
            replies.append(question(source, schema.encode(source), own))
        return np.concatenate(replies)

    def _are_answers(self, source: Source, table: Table, rows: Rows) -> NDArray[np.bool_]:
        labels = self.predictor.label(source, table, self.threads)
        return is_wanted(labels, self.labels[rows], self.limits.wanted)

    def _log_odds(self, source: Source, table: Table, rows: Rows) -> NDArray[np.float64]:
        scores = self.predictor.forest.walk(table.dense(slice(None)), self.threads)[2]
        chances = self.predictor.probabilities(source, table, scores)
        if chances is None:
            return np.zeros(len(rows))
        classes = np.arange(chances.shape[1], dtype=np.int32)
        good = is_wanted(classes, self.labels[rows, None], self.limits.wanted)
        sums = [np.fmax(np.where(side, chances, 0).sum(axis=1), 1e-30) for side in (good, ~good)]
        return np.log(sums[0] / sums[1])
