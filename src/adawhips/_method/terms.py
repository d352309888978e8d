"""From the kernels' records to Terms, and to a batch's catalogue."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.dates import Date
from .._data.schema import Schema
from .._data.table import Table
from .._ensemble import Ensemble
from .._models.node_inputs import goes_left
from .._results import figures
from .._results.catalogue import Catalogue
from .._results.context import RULE_COUNTS, Context, RuleCounts, RuleParts
from ..term import Term
from .found import RuleRecords
from .splits import FLAGS, Splits

RIGHT, MISSING, MARKER, MARKED, CATEGORICAL, CONTINUES, UNSEEN = (
    FLAGS[name]
    for name in ("right", "missing", "marker", "marked", "categorical", "continues", "unseen")
)
_COUNTED = list(RuleCounts._fields[:-1])  # the kernels' records have these under the same names

# The fields of a TermRecord that say which rows it passes: threshold, column, flags and term.
TermValues = Sequence[Any]


class TermNamer:
    """Makes the Term for a bound, or for all the sets of categories that a rule has on a column."""

    def __init__(
        self, ensemble: Ensemble, splits: Splits, schema: Schema, tables: Sequence[Table]
    ) -> None:
        self._ensemble, self._splits, self._schema = ensemble, splits, schema
        self._has_unseen = {
            position
            for table in tables
            for position, levels in table.levels.items()
            if len(levels) > splits.n_levels[position]
        }
        self._bound = lru_cache(maxsize=2**13)(self._make_bound)
        self._set = lru_cache(maxsize=2**13)(self._make_set)

    def term(self, records: Sequence[TermValues]) -> Term:
        """From the records of one condition."""
        threshold, position, flags = records[0][:3]
        if flags & CATEGORICAL:
            return self._set(position, flags, tuple(sorted(record[3] for record in records)))
        return self._bound(position, flags, threshold)

    def conditions(self, records: NDArray[Any]) -> list[list[TermValues]]:
        """The records of one rule, grouped by condition."""
        groups: list[list[TermValues]] = []
        for record in records.tolist():
            if record[2] & CONTINUES:
                groups[-1].append(record)
            else:
                groups.append([record])
        return groups

    def rule_parts(self, rules: RuleRecords, number: int, context: Context) -> RuleParts:
        """One rule's objects, without the cost of a catalogue."""
        rule = dict(zip(rules.rules.dtype.names or (), rules.rules[number].item(), strict=True))
        groups = self.conditions(rules.records[rule["start"] : rule["start"] + rule["n_records"]])
        counts = RuleCounts._make([*map(rule.get, _COUNTED), expected(rule, context)])
        return context.rule_parts(map(self.term, groups), [g[0][4:] for g in groups], counts)

    def catalogue(
        self, rules: RuleRecords, rule_of_row: NDArray[Any], context: Context
    ) -> Catalogue:
        used, rule_of_row = np.unique(rule_of_row, return_inverse=True)
        found, records = rules.take(used)
        is_first = records["flags"] & CONTINUES == 0
        starts = np.append(np.flatnonzero(is_first), len(records))
        keys = np.column_stack(
            [
                records["threshold"].view(np.int64),
                records["term"].astype(np.int64) << 16 | records["flags"],
            ]
        )
        term_ids, first = _core.distinct_runs(2 * starts, keys.ravel())
        spans = zip(starts[first].tolist(), starts[first + 1].tolist(), strict=True)
        terms = [self.term(records[start:stop].tolist()) for start, stop in spans]
        counts = np.empty(len(found), RULE_COUNTS)
        for name in _COUNTED:
            counts[name] = found[name]
        counts["expected"] = expected(found, context)
        spaces = np.column_stack([records[name][is_first] for name in ("m", "n", "label")])
        offsets = np.searchsorted(starts, np.append(found["start"], len(records)))
        return Catalogue(
            terms, term_ids, offsets, spaces.astype(np.int64), counts, rule_of_row
        ).distinct()

    def _make_bound(self, position: int, flags: int, threshold: float) -> Term:
        name, marker = self._schema.names[position], self._schema.columns[position].marker
        right, missing = bool(flags & RIGHT), bool(flags & MISSING)
        exception = None
        if (
            marker is not None
            and flags & MARKED
            and bool(flags & MARKER) != ((marker > threshold) == right)
        ):
            exception = marker
        if math.isfinite(threshold):
            if self._schema.columns[position].is_date:
                threshold = Date.at_most(threshold)
            return Term(name, ">" if right else "<=", threshold, missing, exception, position)
        # Every number goes the same way, so the split only tells numbers from gaps and markers.
        op = "not in" if right == (threshold < 0) else "in"
        return Term(name, op, (), missing, exception, position)

    def _make_set(self, position: int, flags: int, members: tuple[int, ...]) -> Term:
        nodes, levels = self._splits.node, self._ensemble.columns[position].levels or ()
        sides = [goes_left(self._ensemble, nodes[term >> 1]) ^ bool(term & 1) for term in members]
        *passes, unseen_passes = np.logical_and.reduce(sides).tolist()
        # Like a threshold, a set takes its shortest form that is right for all the rows in hand.
        negated = 2 * sum(passes) > len(levels)
        if flags & UNSEEN or position in self._has_unseen:
            negated = unseen_passes
        listed = tuple(level for level, ok in zip(levels, passes, strict=True) if ok != negated)
        op, missing = "not in" if negated else "in", bool(flags & MISSING)
        return Term(self._schema.names[position], op, listed, missing, None, position)


def expected(counts: Any, context: Context) -> Any:
    """The expected precision of one rule or of many; NaN if it covers no reference row."""
    n, m, prior = (
        counts["simulated_n"],
        counts["simulated_m"],
        np.take(context.prior, counts["label"]),
    )
    share = context.n_reference / max(context.n_simulated or 0, 1)
    return np.where(
        counts["m"] > 0, figures.expected_precision(n, m, prior, share), np.nan
    ).tolist()
