"""From the kernels' term records to Terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from .._data.table import Table
from .._ensemble import Ensemble
from .._models.node_inputs import goes_left
from .._results.parts import RowValue
from ..term import Term
from .splits import FLAGS, Splits

RIGHT, MISSING, MARKER, MARKED = (FLAGS[name] for name in ("right", "missing", "marker", "marked"))
# What a record with a `term` index refers to.
Ready = tuple[Term, RowValue]


@lru_cache(maxsize=2**13)
def bound_term(
    name: str, position: int, marker: float | None, flags: int, threshold: float
) -> Term:
    right, missing = bool(flags & RIGHT), bool(flags & MISSING)
    exception = None
    if (
        marker is not None
        and flags & MARKED
        and bool(flags & MARKER) != ((marker > threshold) == right)
    ):
        exception = marker
    if math.isfinite(threshold):
        return Term(name, ">" if right else "<=", threshold, missing, exception, position)
    # Every number goes the same way, so the split only tells numbers from gaps and markers.
    op = "not in" if right == (threshold < 0) else "in"
    return Term(name, op, (), missing, exception, position)


class SetNamer:
    """Makes one Term of all the category sets that a rule has on a column."""

    def __init__(
        self, ensemble: Ensemble, splits: Splits, names: Sequence[str], tables: Sequence[Table]
    ) -> None:
        self._ensemble, self._splits, self._names = ensemble, splits, names
        self._has_unseen = {
            position
            for table in tables
            for position, levels in table.levels.items()
            if len(levels) > len(ensemble.columns[position].levels or ())
        }
        self._terms: dict[tuple[tuple[int, ...], bool, bool], Term] = {}

    def for_table(
        self, table: Table, ready: list[Ready]
    ) -> Callable[[tuple[int, ...], float], int]:
        """The callback by which the core appends to `ready`, and learns the index."""
        known: dict[tuple[tuple[int, ...], float], int] = {}

        def name_set(members: tuple[int, ...], code: float) -> int:
            key = members, code if code == code else -1.0
            index = known.get(key)
            if index is None:
                index = known[key] = len(ready)
                ready.append(self._ready(table, *key))
            return index

        return name_set

    def _ready(self, table: Table, members: tuple[int, ...], code: float) -> Ready:
        position = int(self._splits.column[members[0] >> 1])
        column = self._ensemble.columns[position]
        key = tuple(sorted(members)), code < 0, code >= len(column.levels or ())
        term = self._terms.get(key)
        if term is None:
            if len(self._terms) > 2**14:
                self._terms.clear()
            term = self._terms[key] = self._term(position, *key)
        value = (
            RowValue(None, column.fill) if code < 0 else RowValue(table.levels[position][int(code)])
        )
        return term, value

    def _term(
        self, position: int, members: tuple[int, ...], is_missing: bool, is_unseen: bool
    ) -> Term:
        splits, levels = self._splits, self._ensemble.columns[position].levels or ()
        sides = [
            goes_left(self._ensemble, splits.node[term >> 1]) ^ bool(term & 1) for term in members
        ]
        *passes, unseen_passes = np.logical_and.reduce(sides).tolist()
        missing = is_missing or all(splits.flags.flat[term] & MISSING for term in members)
        # Like a threshold, a set takes its shortest form that is right for all the rows in hand.
        negated = 2 * sum(passes) > len(levels)
        if is_unseen or position in self._has_unseen:
            negated = unseen_passes
        listed = tuple(level for level, ok in zip(levels, passes, strict=True) if ok != negated)
        return Term(
            self._names[position], "not in" if negated else "in", listed, missing, None, position
        )
