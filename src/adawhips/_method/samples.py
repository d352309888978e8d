"""Choices of reference and holdout rows that would make every rule's figures mislead."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .fitted import Sample

FEWEST_ROWS = 20  # fewer may well share one decision by chance
UNLIKELY = 1e-6


def misuses(reference: Sample, holdout: Sample | None) -> Iterator[str]:
    """A warning's text for each that applies."""
    if _has_one_decision(reference):
        yield (
            "The model gives every row of X the same decision, so no rule can set one decision "
            "apart from another. Fit on rows of every decision, such as the training data, and "
            "pass the flagged rows to explain."
        )
    if holdout is None:
        return
    if _has_one_decision(holdout):
        prior = np.mean(reference.labels == holdout.labels[0])
        if prior ** len(holdout.labels) < UNLIKELY:
            yield (
                "The model gives every row of X_holdout the same decision, so every rule for it "
                "will score 100% there. Pass holdout rows that were not picked by their decision."
            )
    if _are_the_same_rows(reference, holdout):
        yield (
            "X_holdout has the same rows as X, which choose the rules, so the holdout figures "
            "will be too high. Pass other rows, or leave X_holdout out."
        )


def _has_one_decision(sample: Sample) -> bool:
    return len(sample.labels) >= FEWEST_ROWS and sample.labels.min() == sample.labels.max()


def _are_the_same_rows(one: Sample, other: Sample) -> bool:
    """Some shared rows prove nothing: with a few categorical columns, most patients have a twin."""
    return np.array_equal(one.labels, other.labels) and np.array_equal(
        one.table.row_keys(one.labels), other.table.row_keys(other.labels)
    )
