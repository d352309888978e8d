"""The one function that scores every method's rules, and the form they take for it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

OPERATORS = {"<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


class Found(NamedTuple):
    """The rule that a method gave for one test row."""

    row: int
    covers: np.ndarray  # one flag per test row
    terms: int
    seconds: float


def from_terms(
    row: int, terms: Sequence[tuple[int, str, float]], X: np.ndarray, seconds: float
) -> Found:
    """A rule given as (column, operator, value). Bounds on one side of a column count once."""
    covers = np.ones(len(X), dtype=bool)
    for column, op, value in terms:
        covers &= OPERATORS[op](X[:, column].astype(float), value)
    distinct = {(column, op, value if op == "!=" else None) for column, op, value in terms}
    return Found(row, covers, len(distinct), seconds)


def leave_one_out(rules: Sequence[Found], labels: np.ndarray, n_classes: int) -> pd.DataFrame:
    """Score each rule on the test rows other than its own, against the model's `labels`."""
    _, labels = np.unique(labels, return_inverse=True)
    m, n = np.zeros((2, len(rules)), dtype=int)
    for i, rule in enumerate(rules):
        others = rule.covers.copy()
        others[rule.row] = False
        m[i] = np.count_nonzero(others)
        n[i] = np.count_nonzero(others & (labels == labels[rule.row]))
    return pd.DataFrame(
        {
            "row": [rule.row for rule in rules],
            "coverage": m / (len(labels) - 1),
            "precision": n / np.maximum(m, 1),
            "stability": (n + 1) / (m + 1 + n_classes),
            "terms": [rule.terms for rule in rules],
            "over-fitted": m == 0,
            "seconds": [rule.seconds for rule in rules],
        }
    )
