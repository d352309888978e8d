"""From a table and its limits to answers that the model has confirmed."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.source import Source
from .._data.table import Table
from .._method.fitted import Fitted
from .._runtime.chunks import chunks
from ._asking import CELLS_AT_ONCE, Asker, is_wanted
from ._consulting import Consultation
from ._editing import Edits, edited
from ._limits import Limits
from ._shrinking import prune
from ._trees import TreeSearch

_MOST_CONSULTED = 1024  # rows at once


class Answering:
    """One call's search. `result` is the changed table, and `new_labels` the model's on it."""

    def __init__(self, fitted: Fitted, source: Source, limits: Limits, threads: int) -> None:
        self.fitted, self.source, self.limits, self.threads = fitted, source, limits, threads
        self.table: Table = fitted.predictor.schema.encode(source)
        self.labels = fitted.predictor.label(source, self.table, threads)
        asked = np.flatnonzero(self.labels != limits.wanted)
        self.edits = Edits.between(np.zeros((0, 0)), np.zeros((0, 0)), asked)
        self.found = np.zeros(len(self.table), dtype=np.bool_)
        if fitted.predictor.walk_decides(source):
            outcomes = self._search_trees(asked)
            self._confirm()
            is_refuted = (outcomes != _core.WHAT_IF["not_found"]) & ~self.found[asked]
            unsure = asked[is_refuted | (outcomes == _core.WHAT_IF["near_tie"])]
            if not len(unsure):
                return
        else:
            unsure = asked
        self._consult(unsure)
        self._confirm()
        # The whole table can get wider dtypes than a part of it did, and so other roundings.
        while not (holds := self.found[self.edits.rows]).all():
            self.edits = self.edits.take(holds)
            self._confirm()

    def _search_trees(self, rows: NDArray[np.intp]) -> NDArray[np.int32]:
        trees, outcomes, parts = TreeSearch.of(self.fitted), np.empty(len(rows), np.int32), []
        for part in chunks(len(rows), self.threads, 32 * len(self.limits.levers.spans)):
            old, labels = self.table.dense(rows[part]), self.labels[rows[part]]
            new, outcomes[part] = trees.search(
                old, labels, np.zeros(len(old)), self.limits, self.threads
            )
            parts.append(Edits.between(old.astype(np.float64, copy=False), new, rows[part]))
        self.edits = Edits.joined(parts)
        return outcomes

    def _consult(self, rows: NDArray[np.intp]) -> None:
        """Let the model prune the answers that these rows have, and lead to those they lack."""
        parts = [self.edits.take(~np.isin(self.edits.rows, rows))]
        size = min(max(CELLS_AT_ONCE // (4 * len(self.limits.levers.spans)), 1), _MOST_CONSULTED)
        for start in range(0, len(rows), size):
            own = rows[start : start + size]
            old, found = self.table.dense(own).astype(np.float64), self.found[own]
            source, labels = self.source.take(own), self.labels[own]
            asker = Asker(self.fitted.predictor, self.limits, source, old, labels, self.threads)
            search = Consultation(self.fitted, asker)
            known = self.edits.take(np.isin(self.edits.rows, own[found]))
            search.new[np.searchsorted(own, known.rows), known.columns] = known.new
            prune(asker, search.new, np.flatnonzero(found))
            if not found.all():
                search.search(np.flatnonzero(~found))
            parts.append(Edits.between(old, search.new, own))
        self.edits = Edits.joined(parts)

    def _confirm(self) -> None:
        """Judge the very table that the user will get, as its predictions would be judged."""
        predictor = self.fitted.predictor
        self.result = edited(predictor.schema, self.source, self.edits)
        table = predictor.schema.encode(self.result)
        self.new_labels = predictor.label(self.result, table, self.threads)
        self.found = is_wanted(self.new_labels, self.labels, self.limits.wanted)
