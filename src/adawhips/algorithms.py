"""The paper's steps, one by one, on the same kernels as `AdaWHIPS.explain`.

Each takes a fitted explainer, which holds the reference rows and the options::

    paths = extract_paths(explainer, x)
    ranked = redistribute_weights(explainer, paths)
    rule = prune_rule(explainer, merge_rule(explainer, ranked), paths.prediction)
    counterfactuals(explainer, rule, paths.prediction)
"""

from __future__ import annotations

import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core
from ._data.rows import one_row
from ._data.table import Table
from ._method import scoring
from ._method.fitted import Fitted
from ._results.parts import Counterfactual
from .explainer import AdaWHIPS
from .rule import Rule
from .term import Term


@dataclass(frozen=True, eq=False)
class _Row:
    """The explained row, as the explainer that read it sees it."""

    fitted: Fitted
    table: Table
    label: int

    def terms(self, explainer: AdaWHIPS, ids: list[int], *, merge: bool) -> tuple[Term, ...]:
        if explainer._fitted is not self.fitted:
            raise ValueError("These paths are from another explainer; call extract_paths again.")
        row, namer = self.table.dense(slice(1))[0].astype(np.float64), self.fitted.namer
        records = _core.term_records(
            self.fitted.engine, row, np.array(ids, np.int32), self.label, merge
        )
        return tuple(map(namer.term, namer.conditions(records)))


@dataclass(frozen=True)
class Path:
    """The way down one tree."""

    tree: int
    weight: float
    terms: tuple[Term, ...]
    _leaf: int = field(repr=False)


@dataclass(frozen=True)
class Paths:
    """The paths that vote for the model's decision on one row."""

    prediction: Any
    margin: float
    paths: tuple[Path, ...]
    _row: _Row = field(repr=False, compare=False)


@dataclass(frozen=True)
class WeightedTerm:
    """A term, with the sum of its shares of the paths' weights."""

    term: Term
    weight: float
    _id: int = field(repr=False)
    _row: _Row = field(repr=False, compare=False)


def extract_paths(explainer: AdaWHIPS, x: Any) -> Paths:
    """Step 1: walk x down every tree, and keep the paths that agree with the model."""
    fitted = explainer._fitted
    source = one_row(x, fitted.predictor.schema.keys)
    predictor = fitted.predictor
    table = predictor.schema.encode(source)
    row = _Row(fitted, table, int(predictor.label(source, table, 1)[0]))
    leaves = predictor.forest.walk(table.dense(slice(1)), 1, True)[3][0]
    kept, margin = _core.extract_paths(fitted.engine, leaves, row.label)
    paths = []
    for leaf in kept.tolist():
        node = predictor.forest.node_of_leaf[leaf]
        tree = int(np.searchsorted(predictor.reading.ensemble.starts, node, "right")) - 1
        weight = float(fitted.paths.weight[row.label, leaf])
        terms = row.terms(explainer, fitted.paths.terms(leaf), merge=False)
        paths.append(Path(tree, weight, terms, leaf))
    return Paths(predictor.classes[row.label], margin, tuple(paths), row)


def redistribute_weights(explainer: AdaWHIPS, paths: Paths) -> list[WeightedTerm]:
    """Algorithm 1: share each path's weight among its terms, and rank those to be tried."""
    if not isinstance(paths, Paths):
        raise TypeError(f"paths is a {type(paths).__name__}; expected what extract_paths returns.")
    row, leaves = paths._row, np.array([path._leaf for path in paths.paths], dtype=np.int32)
    ranked = _core.redistribute_weights(row.fitted.engine, leaves, row.label)
    terms = row.terms(explainer, [id for id, _ in ranked], merge=False)
    return [
        WeightedTerm(term, weight, id, row)
        for term, (id, weight) in zip(terms, ranked, strict=True)
    ]


def merge_rule(explainer: AdaWHIPS, ranked: list[WeightedTerm]) -> Rule:
    """Algorithm 2: take terms, in the order given, while they raise stability."""
    if not isinstance(ranked, list | tuple) or not all(type(t) is WeightedTerm for t in ranked):
        raise TypeError(
            f"ranked is {reprlib.repr(ranked)}; expected what redistribute_weights returns."
        )
    if len({one._row for one in ranked}) > 1:
        raise ValueError("The terms are from several rows; expected those of one row's paths.")
    ids = [one._id for one in ranked]
    return Rule(ranked[0]._row.terms(explainer, ids, merge=True) if ranked else ())


def prune_rule(explainer: AdaWHIPS, rule: Rule | str, prediction: Any) -> Rule:
    """Drop the terms of any rule whose reversal lowers precision by `tolerance` at most."""
    fitted, terms = explainer._fitted, scoring.as_rule(rule).terms
    label = scoring.label_of(fitted, prediction)
    kept = scoring.prune(fitted, fitted.reference, terms, label, fitted.options.tolerance)[0]
    left = [terms[at] for at in kept]
    features = [term.feature for term in left]
    return Rule(tuple(sorted(left, key=lambda t: (features.index(t.feature), t.op[0] != ">"))))


def counterfactuals(
    explainer: AdaWHIPS, rule: Rule | str, prediction: Any
) -> tuple[Counterfactual, ...]:
    """Eq. 9: for each term of any rule, the reference rows that pass with that term reversed."""
    return explainer.score_rule(rule, prediction).counterfactuals
