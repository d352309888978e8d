"""The paper's method in plain Python and NumPy, one row at a time.

This is the version to read, and the one that the compiled core is tested against. The two read
models and tables through the same adapters and return the same types. They draw the same simulated
rows, and share no step of the method: here every real row's label comes from the model's own
`predict`, and a set of rows is a boolean array.

Start with `steps`, which finds the rule. This file prints its terms and counts its figures.
"""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.profile import resolution
from .._data.rows import one_row
from .._data.source import Source
from .._method.simulated_rows import Simulator
from .._results.parts import (
    Counterfactual,
    Estimate,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Unfamiliar,
)
from .._version import __version__
from ..explanation import Explanation
from ..rule import Rule
from ..term import Term
from .steps import Condition, PaperSteps, PlainRows


def short_threshold(cut: float, values: NDArray[np.float64], step: float) -> float:
    """The shortest number near the cut that splits the values as the cut does."""
    if cut == 0 or math.isinf(cut):
        return cut
    below = float(values[values <= cut].max(initial=-np.inf))
    above = float(values[values > cut].min(initial=np.inf))
    gap = above - below if math.isfinite(above - below) else 2 * min(cut - below, above - cut)
    reach = max(step, gap / 10 if math.isfinite(gap) else 0.0) + abs(cut) * 2e-7

    def separates(x: float) -> bool:
        in_range = max(abs(x), abs(above)) < 3e38
        return below <= x < above and not (in_range and float(np.float32(x)) == above)

    leading = math.floor(math.log10(abs(cut)))
    for exponent in range(max(leading, 0), max(leading - 15, -300), -1):
        digits = math.floor(cut / 10.0**exponent)
        down, up = (float(Decimal(d).scaleb(exponent)) for d in (digits, digits + 1))
        for x in (up, down) if up - cut < (cut - down) * 0.999 else (down, up):
            if abs(x - cut) <= reach and separates(x):
                return x
    return cut if separates(cut) or math.isinf(below) else below


class ReferenceAdaWHIPS(PaperSteps):
    """Takes the options of `AdaWHIPS`, with the greedy search."""

    def fit(
        self, X: Any, y: Any = None, *, X_holdout: Any = None, y_holdout: Any = None
    ) -> ReferenceAdaWHIPS:
        self.read_rows(X, y, X_holdout, y_holdout)
        made_up = Simulator(self.model, self.reference.table, self.options.random_state, 1)
        (rows,), labels = made_up.estimate_rows()
        self.simulated = self._labelled(rows.take(slice(None)), labels)
        self.used = np.unique(self.trees.feature[self.trees.feature >= 0]).tolist()
        self.resolutions = [*map(resolution, self.values)]
        self.familiar = {j: self._familiar(j) for j in self.used}
        return self

    def explain_instance(self, x: Any) -> Explanation:
        return self._explain(self._rows(one_row(x, self.model.schema.keys)))

    def explain(self, X: Any) -> list[Explanation]:
        """Several rows, one at a time, but with one call of the model's `predict` for them all."""
        table, _, labels, _ = self._rows(Source(X))
        rows = (slice(at, at + 1) for at in range(len(table)))
        return [self._explain(self._labelled(table.take(row), labels[row])) for row in rows]

    def _explain(self, row: PlainRows) -> Explanation:
        c = int(row.labels[0])
        paths, margin = self.extract_paths(row, c)
        rule = self.prune_rule(self.merge_rule(self.redistribute_weights(paths), c), c)
        return self._explanation(rule, row, c, margin)

    def _term(self, condition: Condition, row: PlainRows) -> Term:
        nodes, j = condition.nodes, condition.nodes[0].column
        name, column, x = self.model.schema.names[j], self.trees.columns[j], row.columns[j][0]
        values, right = np.append(self.values[j], x), nodes[0].right
        missing = bool(np.isnan(x)) or (self.has_gaps[j] and not condition.bars_missing)
        if column.levels is not None:
            *passing, unseen = [
                all((code in (node.left_codes or ())) != node.right for node in nodes)
                for code in range(len(column.levels) + 1)
            ]
            negated = unseen if (values >= len(passing)).any() else 2 * sum(passing) > len(passing)
            listed = tuple(v for v, ok in zip(column.levels, passing, strict=True) if ok != negated)
            return Term(name, "not in" if negated else "in", listed, missing, position=j)
        cut = (max if right else min)(node.cut for node in nodes)
        threshold = short_threshold(cut, values, self.resolutions[j])
        exception = None
        if column.marker is not None and column.marker in values:
            passes = x == column.marker or all(node.marker_left != right for node in nodes)
            exception = None if passes == ((column.marker > threshold) == right) else column.marker
        if math.isinf(threshold):
            return Term(
                name, "not in" if right == (threshold < 0) else "in", (), missing, exception, j
            )
        return Term(name, ">" if right else "<=", threshold, missing, exception, j)

    def _familiar(self, j: int) -> tuple[NDArray[np.float64], float]:
        """The distinct reference values of a column, and how far from one a value may be."""
        values, levels = np.unique(self.reference.columns[j]), self.trees.columns[j].levels
        values = values[~np.isnan(values)]
        if levels is not None:  # after one unknown level, any code will do
            return values, np.inf if (values >= len(levels)).any() else 0.0
        spread, step = np.ptp(values) if len(values) else 0.0, resolution(values)
        reach = max(spread / 4, step if spread > 1.5 * step else 0.0)
        return values, reach + 1e-6 * np.abs(values).max(initial=0)

    def _unfamiliar(self, rule: list[Condition], row: PlainRows, c: int) -> Unfamiliar | None:
        names, covered = self.model.schema.names, self.covers(rule, self.reference)
        for j, (values, reach) in self.familiar.items():
            x = row.columns[j][0]
            if np.isnan(x) and not np.isnan(self.reference.columns[j]).any():
                return Unfamiliar(names[j], missing=True)
            if not np.isnan(x) and np.abs(values - x).min(initial=np.inf) > reach:
                return Unfamiliar(names[j], missing=False)
        for j in (condition.nodes[0].column for condition in rule):
            with_gap = covered & np.isnan(self.reference.columns[j])
            if np.isnan(row.columns[j][0]) and self.stability(with_gap, c) < 0.7:
                return Unfamiliar(names[j], missing=True)
        return None

    def _explanation(
        self, rule: list[Condition], row: PlainRows, c: int, margin: float
    ) -> Explanation:
        # Columns keep their order, and a lower bound comes just before its upper bound.
        columns = [condition.nodes[0].column for condition in rule]
        rule = sorted(rule, key=lambda k: (columns.index(k.nodes[0].column), not k.nodes[0].right))
        classes, given = self.model.classes, self.given.class_names
        names = [*map(str, classes if given is None else given)]

        def counts(rows: PlainRows) -> tuple[Any, ...]:
            covered = self.covers(rule, rows)
            found = len(covered), int(covered.sum()), int((rows.labels[covered] == c).sum()), self.K
            if rows.outcomes is None:
                return found
            return *found, int((rows.outcomes[covered] == c).sum()), int((rows.outcomes == c).sum())

        def counterfactual(i: int) -> Counterfactual:
            there = np.bincount(self.reference.labels[self.space(rule, i)], minlength=self.K)
            found = Counterfactual(int(there.sum()), int(there[c]), None, None)
            usual = there.argmax()
            return (
                replace(found, prediction=classes[usual], class_name=names[usual])
                if there.any()
                else found
            )

        def row_value(j: int) -> RowValue:
            value = row.table.value(0, j)
            return RowValue(value, self.trees.columns[j].fill if value is None else None)

        prior, reference = (
            float(self.class_counts[c] / self.n_rows),
            Figures(*counts(self.reference)),
        )
        n_rows, m, n, _ = counts(self.simulated)
        half_a_row = 0.5 / min(self.n_rows / n_rows, 1)  # a real one, counted in simulated ones
        expected = (n + half_a_row * prior) / (m + half_a_row)
        return Explanation(
            prediction=classes[c],
            class_name=names[c],
            rule=Rule(tuple(self._term(condition, row) for condition in rule)),
            reference=reference,
            holdout=None if self.holdout is None else HoldoutFigures(*counts(self.holdout)),
            counterfactuals=tuple(map(counterfactual, range(len(rule)))),
            row_values=tuple(row_value(condition.nodes[0].column) for condition in rule),
            prior=prior,
            margin=margin,
            provenance=Provenance(__version__, self.options.to_dict(), "", ""),
            estimate=Estimate(n_rows, m, n, expected if reference.n_covered else None),
            unfamiliar=self._unfamiliar(rule, row, c),
        )
