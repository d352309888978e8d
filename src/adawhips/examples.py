"""Real reference rows that illustrate an explanation. These are other people's rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data import bitsets
from ._data.table import Table
from ._ensemble import Level
from ._method.fitted import Fitted
from ._method.scoring import label_of, positions_of
from ._results.row_values import row_value
from .explanation import Explanation


@dataclass(frozen=True)
class Example:
    """One reference row."""

    position: int  # among the reference rows
    index: Any  # its index label, or its position
    values: dict[str, Level | None]
    prediction: Any
    distance: float  # from the explained row


@dataclass(frozen=True)
class Examples:
    """Reference rows around one explanation, the nearest first."""

    explanation: Explanation
    agreeing: tuple[Example, ...]  # covered by the rule, and given the same class
    disagreeing: tuple[Example, ...]  # covered by the rule, and given another class
    # Per term: the nearest row that fails only that term and is given another class, if any.
    across: tuple[Example | None, ...]


def _distances(fitted: Fitted, row: Table) -> NDArray[np.float64]:
    """Gower's distance over the columns that the trees read: the mean share of a column's range."""
    table, used = fitted.reference.table, np.unique(fitted.splits.column).tolist()
    total = np.zeros(len(table))
    for position in used:
        values, own = table.column(position), row.value(0, position)
        if own is None:
            total += ~np.isnan(values)
        elif position in table.levels:
            levels = table.levels[position]
            total += values != (levels.index(own) if own in levels else -1)
        else:
            finite = values[np.isfinite(values)]
            spread = np.ptp(finite) if len(finite) else 0.0
            with np.errstate(all="ignore"):  # a gap, or a column with no range, differs fully
                total += np.where(
                    values == own, 0.0, np.fmin(np.abs(values - float(own)) / spread, 1)
                )
    return total / max(len(used), 1)


def find_examples(fitted: Fitted, explanation: Explanation, row: Table, n: int) -> Examples:
    reference, terms = fitted.reference, explanation.rule.terms
    table, schema, distances = reference.table, fitted.predictor.schema, _distances(fitted, row)
    passes = bitsets.unpack(table.term_masks(terms, positions_of(fitted, terms)), len(table))
    n_failed = len(terms) - passes.sum(axis=0)
    agrees = reference.labels == label_of(fitted, explanation.prediction)

    # A column with no levels was not stored, and must not pass for one of gaps.
    kept = [(j, name) for j, name in enumerate(schema.names) if len(table.levels.get(j, [0]))]

    def nearest(candidates: NDArray[np.bool_], count: int) -> tuple[Example, ...]:
        rows = np.flatnonzero(candidates)
        return tuple(
            Example(
                position=at,
                index=at if reference.index is None else reference.index[at],
                values={
                    name: row_value(table, schema, j, float(table.matrix[at, j])).value
                    for j, name in kept
                },
                prediction=fitted.predictor.classes[reference.labels[at]],
                distance=float(distances[at]),
            )
            for at in rows[np.argsort(distances[rows], kind="stable")[:count]].tolist()
        )

    return Examples(
        explanation,
        agreeing=nearest((n_failed == 0) & agrees, n),
        disagreeing=nearest((n_failed == 0) & ~agrees, n),
        across=tuple(
            next(iter(nearest((n_failed == 1) & ~ok & ~agrees, 1)), None) for ok in passes
        ),
    )
