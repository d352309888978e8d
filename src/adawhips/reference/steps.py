"""The paper's steps: extract the paths, share out their weights, merge a rule, and prune it."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.source import Source
from .._data.table import Table
from .._method.options import Options
from .._models.predictor import Predictor
from ..explainer import AdaWHIPS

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


class PlainRows(NamedTuple):
    """Some rows column by column, with the model's labels and perhaps their true outcomes."""

    table: Table
    columns: list[NDArray[np.float64]]
    labels: NDArray[Any]
    outcomes: NDArray[Any] | None


def relative_entropy(p: Sequence[float], q: Sequence[float]) -> float:
    """Eq. 7, without its stray minus sign."""
    return max(_total([a * math.log(a / b) for a, b in zip(p, q, strict=True) if a > 0]), 0.0)


def _total(values: Sequence[float]) -> float:
    return reduce(operator.add, values, 0.0)  # `sum` rounds differently from Python 3.12 on


class PaperSteps:
    """The model, its rows, and the steps that lead from a row's paths to its rule."""

    def __init__(self, model: Any, **options: Any) -> None:
        options.setdefault("search", "greedy")
        self.given = AdaWHIPS(model, **options)  # only for its defaults
        self.options = Options.of(self.given)
        if self.options.search != "greedy":
            raise ValueError("The reference is the paper's method, so search must be 'greedy'.")

    def read_rows(self, X: Any, y: Any, X_holdout: Any, y_holdout: Any) -> None:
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

    def _rows(self, source: Source, y: Any = None) -> PlainRows:
        table = self.model.schema.encode(source)
        outcomes = None if y is None else self.model.indices(y, "y")
        return self._labelled(table, self.model.ask_model(source, table, None), outcomes)

    def _labelled(self, table: Table, labels: Any, outcomes: Any = None) -> PlainRows:
        columns = [table.column(j) for j in range(len(self.trees.columns))]
        return PlainRows(table, columns, labels, outcomes)

    def passes(self, node: Node, rows: PlainRows) -> Mask:
        column, values = self.trees.columns[node.column], rows.columns[node.column]
        if node.left_codes is None:
            left = values <= node.cut
        else:
            left = np.isin(np.minimum(values, len(column.levels or ())), node.left_codes)
        if column.marker is not None:
            left[values == column.marker] = node.marker_left
        left[np.isnan(values)] = node.missing_left
        return left != node.right

    def covers(self, rule: Sequence[Condition], rows: PlainRows) -> Mask:
        covered = np.ones(len(rows.labels), dtype=np.bool_)
        for condition in rule:
            for node in condition.nodes:
                covered &= self.passes(node, rows)
                if condition.bars_missing:
                    covered &= ~np.isnan(rows.columns[node.column])
        return covered

    def extract_paths(self, row: PlainRows, c: int) -> tuple[list[tuple[list[Node], float]], float]:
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
