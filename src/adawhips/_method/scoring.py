"""Any rule, whoever wrote it, against a fitted explainer's rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._data.dates import Date
from .._data.table import Table
from .._ensemble import UNREAD, Column
from .._results.context import RuleCounts, RuleParts
from .._runtime.checks import fault
from ..rule import Rule
from ..term import Term
from .fitted import Fitted, Sample
from .split_masks import SortedRows
from .terms import expected

# The terms kept, their spaces as (m, n, usual class), and the rule's (m, n, observed).
Scored = tuple[list[int], list[tuple[int, int, int]], tuple[int, int, int]]


def as_rule(rule: Rule | str) -> Rule:
    if not isinstance(rule, Rule | str):
        raise TypeError(f"rule is a {type(rule).__name__}; expected a Rule or its text.")
    return Rule.parse(rule) if isinstance(rule, str) else rule


def label_of(fitted: Fitted, prediction: Any) -> int:
    """The position of a label, or failing that of a class name."""
    if np.ndim(prediction):
        raise fault("prediction", prediction, "one of the model's classes")
    names = fitted.context.class_names
    if (
        isinstance(prediction, str)
        and prediction not in fitted.predictor.class_index
        and prediction in names
    ):
        return names.index(prediction)
    return int(fitted.predictor.indices([prediction], "prediction")[0])


def positions_of(fitted: Fitted, terms: Sequence[Term]) -> list[int]:
    positions = fitted.predictor.schema.positions_of([term.feature for term in terms], "The rule")
    for term, position in zip(terms, positions, strict=True):
        levels = fitted.reference.table.levels.get(position, ())
        if position in fitted.predictor.schema.dropped and not levels:
            raise ValueError(
                f"The rule names {term.feature!r}, which the model never reads, so the explainer "
                "was saved without it. Call fit again to score a rule on that column."
            )
        _check_kind(term, fitted.predictor.schema.columns[position])
        term.check_levels(levels)
    return positions


def _check_kind(term: Term, column: Column) -> None:
    if column == UNREAD:
        raise ValueError(
            f"The rule names {term.feature!r}, which the model was not seen to read, so the "
            "explainer keeps none of its values. Use Rule.covers on your own table."
        )
    if term.value is not None and isinstance(term.value, Date) != column.is_date:
        expected = "a bound such as > 2024-03-31" if column.is_date else "no date"
        raise ValueError(f"The rule has the term {term}; expected {expected} for that column.")


def prune(
    fitted: Fitted, sample: Sample, terms: Sequence[Term], label: int, tolerance: float = -np.inf
) -> Scored:
    """The terms kept, their counterfactual spaces and the rule's counts. By default all stay."""
    return _score(fitted, sample, terms, positions_of(fitted, terms), label, tolerance)


def _score(
    fitted: Fitted,
    sample: Sample,
    terms: Sequence[Term],
    positions: Sequence[int],
    label: int,
    tolerance: float = -np.inf,
) -> Scored:
    rows = SortedRows(sample.labels, sample.outcomes, len(fitted.predictor.classes))
    masks = sample.table.term_masks(terms, positions, rows.order)
    return _core.RowBits(rows).score(masks, label, tolerance)


def _count_simulated(fitted: Fitted, terms: Sequence[Term], label: int) -> tuple[int, int]:
    """Only the rule's own columns of the simulated rows are made."""
    columns, positions = np.unique(positions_of(fitted, terms), return_inverse=True)
    rows, levels = fitted.simulated, fitted.reference.table.levels
    matrix = np.empty((len(rows.labels), len(columns)), order="F")
    for at, column in enumerate(columns.tolist()):
        matrix[:, at] = rows.column(column)
    table = Table(matrix, {at: levels[j] for at, j in enumerate(columns.tolist()) if j in levels})
    return _score(fitted, Sample(table, rows.labels, None), terms, positions.tolist(), label)[2][:2]


def score_rule(fitted: Fitted, rule: Rule | str, prediction: Any) -> RuleParts:
    terms, label = as_rule(rule).terms, label_of(fitted, prediction)
    _, spaces, counts = prune(fitted, fitted.reference, terms, label)
    held = (0, 0, 0) if fitted.holdout is None else prune(fitted, fitted.holdout, terms, label)[2]
    m, n = _count_simulated(fitted, terms, label)
    known = {"label": label, "m": counts[0], "simulated_m": m, "simulated_n": n}
    estimate = expected(known, fitted.context)
    return fitted.context.rule_parts(
        terms, spaces, RuleCounts(label, *counts, *held, m, n, estimate)
    )
