"""The one function that scores every method's rules, and the form they take for it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

OPERATORS = {"<=": operator.le, ">": operator.gt, "==": operator.eq}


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
    distinct = {(column, op) for column, op, _ in terms}
    return Found(row, covers, len(distinct), seconds)


def flagged(labels: np.ndarray) -> np.ndarray:
    """Whether each of the model's `labels` is other than the most common one."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return codes != counts.argmax()


def leave_one_out(rules: Sequence[Found], labels: np.ndarray, n_classes: int) -> pd.DataFrame:
    """Score each rule on the test rows other than its own, against the model's `labels`."""
    _, labels, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rows = [rule.row for rule in rules]
    m, n = np.zeros((2, len(rules)), dtype=int)
    for i, rule in enumerate(rules):
        others = rule.covers.copy()
        others[rule.row] = False
        m[i] = np.count_nonzero(others)
        n[i] = np.count_nonzero(others & (labels == labels[rule.row]))
    return pd.DataFrame(
        {
            "row": rows,
            "kind": np.where(flagged(labels)[rows], "flagged", "other"),
            "precision": n / np.maximum(m, 1),
            "recall": n / np.maximum(class_sizes[labels[rows]] - 1, 1),
            "coverage": m / (len(labels) - 1),
            "stability": (n + 1) / (m + 1 + n_classes),
            "terms": [rule.terms for rule in rules],
            "over-fitted": m == 0,
            "seconds": [rule.seconds for rule in rules],
        }
    )
