"""The paper's method in plain Python and NumPy, one row at a time.

This is the version to read, and the one that the compiled core is tested against. The two read
models and tables through the same adapters and return the same types. They draw the same simulated
rows, and share no step of the method: here every real row's label comes from the model's own
`predict`, and a set of rows is a boolean array.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._data.profile import resolution
from ._data.rows import one_row
from ._data.source import Source
from ._data.table import Table
from ._method.options import Options
from ._method.simulated_rows import Simulator
from ._models.predictor import Predictor
from ._results.parts import (
    Counterfactual,
    Estimate,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Unfamiliar,
)
from ._version import __version__
from .explainer import AdaWHIPS
from .explanation import Explanation
from .rule import Rule
from .term import Term

Mask = NDArray[np.bool_]


class Node(NamedTuple):
    """One side of one split. The order of the fields breaks ties between equal weights."""

    column: int
    cut: float
    left_codes: tuple[int, ...] | None
    missing_left: bool
    marker_left: bool
    right: bool


class Condition(NamedTuple):
    """The nodes of a rule that bound one column from one side, or list its categories."""

    nodes: tuple[Node, ...]
    bars_missing: bool = False


class LabelledRows(NamedTuple):
    table: Table
    columns: list[NDArray[np.float64]]
    labels: NDArray[Any]
    outcomes: NDArray[Any] | None


def relative_entropy(p: Sequence[float], q: Sequence[float]) -> float:
    """Eq. 7, without its stray minus sign."""
    return max(_total([a * math.log(a / b) for a, b in zip(p, q, strict=True) if a > 0]), 0.0)


def _total(values: Sequence[float]) -> float:
    return reduce(operator.add, values, 0.0)  # `sum` rounds differently from Python 3.12 on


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


class ReferenceAdaWHIPS:
    """Takes the options of `AdaWHIPS`, with the greedy search."""

    def __init__(self, model: Any, **options: Any) -> None:
        options.setdefault("search", "greedy")
        self.given = AdaWHIPS(model, **options)  # only for its defaults
        self.options = Options.of(self.given)
        if self.options.search != "greedy":
            raise ValueError("The reference is the paper's method, so search must be 'greedy'.")

    def fit(
        self, X: Any, y: Any = None, *, X_holdout: Any = None, y_holdout: Any = None
    ) -> ReferenceAdaWHIPS:
        self.model = Predictor.of(
            self.given.model, Source(X), self.given.feature_names, self.options.threshold
        )
        if self.model.reading.stand_in or self.given.stand_in:
            raise TypeError(
                "The reference needs a model's own trees. For a stand-in, use AdaWHIPS."
            )
        self.trees, self.K = self.model.reading.ensemble, len(self.model.classes)
        self.reference = self._rows(Source(X), y)
        self.holdout = None if X_holdout is None else self._rows(Source(X_holdout), y_holdout)
        self.known = [rows for rows in (self.reference, self.holdout) if rows is not None]
        self.values = [
            np.concatenate([rows.columns[j] for rows in self.known])
            for j in range(len(self.trees.columns))
        ]
        self.has_gaps = [bool(np.isnan(values).any()) for values in self.values]
        self.has_marker = [
            column.marker is not None and column.marker in values
            for column, values in zip(self.trees.columns, self.values, strict=True)
        ]
        self.excluded = self.model.schema.positions_of(
            self.options.exclude_features, "exclude_features"
        )
        self.n_rows = n = len(self.reference.labels)
        self.class_counts = np.bincount(self.reference.labels, minlength=self.K)
        rng = np.random.default_rng(self.options.random_state)
        self.resamples = [rng.integers(n, size=n) for _ in range(self.options.n_bootstraps)]
        made_up = Simulator(self.model, self.reference.table, self.options.random_state, 1)
        (rows,), labels = made_up.estimate_rows()
        self.simulated = self._labelled(rows.take(slice(None)), labels)
        self.used = np.unique(self.trees.feature[self.trees.feature >= 0]).tolist()
        self.steps = [*map(resolution, self.values)]
        self.familiar = {j: self._familiar(j) for j in self.used}
        return self

    def _rows(self, source: Source, y: Any = None) -> LabelledRows:
        table = self.model.schema.encode(source)
        outcomes = None if y is None else self.model.indices(y, "y")
        return self._labelled(table, self.model.ask_model(source, table, None), outcomes)

    def _labelled(self, table: Table, labels: Any, outcomes: Any = None) -> LabelledRows:
        columns = [table.column(j) for j in range(len(self.trees.columns))]
        return LabelledRows(table, columns, labels, outcomes)

    def explain_instance(self, x: Any) -> Explanation:
        return self._explain(self._rows(one_row(x, self.model.schema.keys)))

    def explain(self, X: Any) -> list[Explanation]:
        """Several rows, one at a time, but with one call of the model's `predict` for them all."""
        table, _, labels, _ = self._rows(Source(X))
        rows = (slice(at, at + 1) for at in range(len(table)))
        return [self._explain(self._labelled(table.take(row), labels[row])) for row in rows]

    def _explain(self, row: LabelledRows) -> Explanation:
        c = int(row.labels[0])
        paths, margin = self.extract_paths(row, c)
        rule = self.prune_rule(self.merge_rule(self.redistribute_weights(paths), c), c)
        return self._explanation(rule, row, c, margin)

    def passes(self, node: Node, rows: LabelledRows) -> Mask:
        column, values = self.trees.columns[node.column], rows.columns[node.column]
        if node.left_codes is None:
            left = values <= node.cut
        else:
            left = np.isin(np.minimum(values, len(column.levels or ())), node.left_codes)
        if column.marker is not None:
            left[values == column.marker] = node.marker_left
        left[np.isnan(values)] = node.missing_left
        return left != node.right

    def covers(self, rule: Sequence[Condition], rows: LabelledRows) -> Mask:
        covered = np.ones(len(rows.labels), dtype=np.bool_)
        for condition in rule:
            for node in condition.nodes:
                covered &= self.passes(node, rows)
                if condition.bars_missing:
                    covered &= ~np.isnan(rows.columns[node.column])
        return covered

    def extract_paths(
        self, row: LabelledRows, c: int
    ) -> tuple[list[tuple[list[Node], float]], float]:
        """Step 1: the weighted paths that vote for class c, and the margin (Eq. 6)."""
        trees, kept, against = self.trees, [], 0.0
        for tree, at in enumerate(trees.starts[:-1]):
            path = []
            while (j := int(trees.feature[at])) >= 0:
                is_set = trees.left_set[at] >= 0
                node = Node(
                    column=j,
                    cut=0.0 if is_set else float(trees.cut[at]),
                    left_codes=tuple(sorted(trees.left_sets[trees.left_set[at]]))
                    if is_set
                    else None,
                    missing_left=bool(trees.missing_left[at]),
                    marker_left=bool(trees.marker_left[at]),
                    right=True,
                )
                right = bool(self.passes(node, row)[0])
                # Splits that differ only on values that no known row has are the same term.
                missing_left = node.missing_left and self.has_gaps[j]
                marker_left = node.marker_left and self.has_marker[j]
                path.append(
                    node._replace(missing_left=missing_left, marker_left=marker_left, right=right)
                )
                at = trees.children[at, int(right)]
            votes = self._votes(tree, at)
            if c in votes:
                kept.append((path, votes[c]))
            else:
                against += max(votes.values(), default=0.0)
        intercept = self._weights(trees.base.tolist())  # counts as one more vote
        support = _total([intercept.get(c, 0.0), *(weight for _, weight in kept)])
        against += 0.0 if c in intercept else max(intercept.values(), default=0.0)
        margin = (support - against / max(self.K - 1, 1)) / ((support + against) or 1.0)
        return kept, margin

    def _votes(self, tree: int, leaf: int) -> dict[int, float]:
        """The classes that a leaf votes for, with its path's weight for each."""
        v = self.trees.values[leaf].tolist()
        if self.trees.probabilities is not None:  # SAMME.R
            prior = ((self.class_counts + 1) / (self.n_rows + self.K)).tolist()
            return {
                v.index(max(v)): relative_entropy(self.trees.probabilities[leaf].tolist(), prior)
            }
        if len(v) < self.K:  # a booster's tree adds to one class
            v = [v[0] if k == self.trees.tree_class[tree] else 0.0 for k in range(self.K)]
        return self._weights(v)

    def _weights(self, v: list[float]) -> dict[int, float]:
        # For SAMME, this is the estimator's weight at the class of its vote.
        weights = [own - (_total(v) - own) / max(self.K - 1, 1) for own in v]
        return {k: weight for k, weight in enumerate(weights) if weight > 0}

    def redistribute_weights(self, paths: list[tuple[list[Node], float]]) -> list[Node]:
        """Algorithm 1: the terms with the largest shares of the paths' weights."""
        sums: dict[Node, float] = defaultdict(float)
        for path, weight in paths:
            reached = np.ones(self.n_rows, dtype=np.bool_)
            before, scores = (self.class_counts / self.n_rows).tolist(), []
            for node in path:
                reached &= self.passes(node, self.reference)
                counts = np.bincount(self.reference.labels[reached], minlength=self.K)
                after = (counts / max(counts.sum(), 1)).tolist()
                scores.append(relative_entropy(after, before))
                before = after
            total = _total(scores)
            for node, score in zip(path, scores, strict=True):
                sums[node] += score * (weight / total) if total else weight / len(path)
        allowed = [node for node in sums if node.column not in self.excluded]
        ranked = sorted(allowed, key=lambda node: (-sums[node], node))
        return ranked[: max(math.ceil(self.options.top_fraction * len(ranked) - 1e-9), 1)]

    def stability(self, covered: Mask, c: int, drawn: Any = slice(None)) -> float:
        """Eq. 8, on the reference rows or a resample of them."""
        labels = self.reference.labels[drawn][covered[drawn]]
        return np.count_nonzero(labels == c) / (len(labels) + self.K)

    def merge_rule(self, ranked: list[Node], c: int) -> list[Condition]:
        """Algorithm 2."""
        rule: dict[tuple[int, bool], Condition] = {}
        covered = self.covers([], self.reference)
        for node in ranked:
            place = node.column, node.right and node.left_codes is None
            if place not in rule and len(rule) == self.options.max_terms:
                continue
            trial = covered & self.passes(node, self.reference)
            if rule:
                if self.stability(trial, c) <= self.stability(covered, c):
                    continue
                rises = sum(
                    self.stability(trial, c, drawn) > self.stability(covered, c, drawn)
                    for drawn in self.resamples
                )
                if 100 * rises < 95 * len(self.resamples):
                    continue
            rule[place] = Condition((*rule.get(place, Condition(())).nodes, node))
            covered = trial
            if self.stability(covered, c) >= self.options.target_stability:
                break
        # The bounds of an interval are printed as one, so gaps pass both or neither.
        nodes = [node for condition in rule.values() for node in condition.nodes]
        barred = {node.column for node in nodes if node.missing_left == node.right}
        return [found._replace(bars_missing=j in barred) for (j, _), found in rule.items()]

    def space(self, rule: list[Condition], i: int) -> Mask:
        """Eq. 9: the reference rows that pass the rule with condition i reversed."""
        others = self.covers(rule[:i] + rule[i + 1 :], self.reference)
        return others & ~self.covers([rule[i]], self.reference)

    def prune_rule(self, rule: list[Condition], c: int) -> list[Condition]:
        def precision(rows: Mask) -> float:
            return float(np.mean(self.reference.labels[rows] == c)) if rows.any() else 0.0

        while len(rule) > 1:
            own = precision(self.covers(rule, self.reference))
            spaces = [self.space(rule, i) for i in range(len(rule))]
            falls = [own - precision(space) if space.any() else 0.0 for space in spaces]
            if min(falls) > self.options.tolerance:
                break
            weakest = falls.index(min(falls))
            rule = rule[:weakest] + rule[weakest + 1 :]
        return rule

    def _term(self, condition: Condition, row: LabelledRows) -> Term:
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
        threshold = short_threshold(cut, values, self.steps[j])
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

    def _unfamiliar(self, rule: list[Condition], row: LabelledRows, c: int) -> Unfamiliar | None:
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
        self, rule: list[Condition], row: LabelledRows, c: int, margin: float
    ) -> Explanation:
        # Columns keep their order, and a lower bound comes just before its upper bound.
        columns = [condition.nodes[0].column for condition in rule]
        rule = sorted(rule, key=lambda k: (columns.index(k.nodes[0].column), not k.nodes[0].right))
        classes, given = self.model.classes, self.given.class_names
        names = [*map(str, classes if given is None else given)]

        def counts(rows: LabelledRows) -> tuple[Any, ...]:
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
