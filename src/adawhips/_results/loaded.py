"""A batch made of single explanations, as after reading them from JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.levels import objects
from .batch_data import Explained
from .catalogue import Catalogue
from .context import RULE_COUNTS, Context, RuleCounts
from .explanation_data import ExplanationData
from .parts import Figures, Provenance


def batch_parts(
    explanations: Sequence[ExplanationData],
    provenance: Provenance,
    classes: Sequence[Any],
    class_names: Sequence[str],
) -> tuple[Explained, Context]:
    """The arguments of `BatchData`, for explanations that were counted on the same rows."""
    if any(one.row_values is None for one in explanations):
        raise ValueError("The batch has a rule without a row; expected explained rows only.")
    label_of = {name: label for label, name in enumerate(class_names)}
    catalogue = _catalogue(explanations, label_of)
    given = [one.probabilities for one in explanations]
    probabilities = np.array(given, dtype=np.float64) if given and None not in given else None

    rows = Explained(
        index=objects(one.index for one in explanations),
        class_index=catalogue.counts["label"],
        margin=np.array([one.margin for one in explanations], dtype=np.float64),
        unfamiliar=objects(one.unfamiliar for one in explanations),
        catalogue=catalogue.distinct,
        probabilities=lambda: probabilities,
        row_values=objects(one.row_values for one in explanations),
    )
    return rows, _context(explanations, provenance, classes, tuple(class_names))


def _counts(one: ExplanationData, label: int) -> RuleCounts:
    real = (one.reference, one.holdout or Figures(0, 0, 0, 0))
    counts = [n for rows in real for n in (rows.n_covered, rows.n_agreeing, rows.n_observed or 0)]
    counts += [0, 0] if one.estimate is None else [one.estimate.n_covered, one.estimate.n_agreeing]
    expected = np.nan if one.expected_precision is None else one.expected_precision
    return RuleCounts._make([label, *counts, expected])


def _catalogue(explanations: Sequence[ExplanationData], label_of: dict[str, int]) -> Catalogue:
    terms = [term for one in explanations for term in one.rule.terms]
    spaces = [
        (space.n_covered, space.n_agreeing, label_of.get(space.class_name or "", -1))
        if space.n_covered
        else (0, 0, -1)
        for one in explanations
        for space in one.counterfactuals
    ]
    return Catalogue(
        terms,
        np.arange(len(terms), dtype=np.int64),
        np.cumsum([0, *(len(one.rule.terms) for one in explanations)], dtype=np.int64),
        np.array(spaces, dtype=np.int64).reshape(-1, 3),
        np.array([_counts(one, label_of[one.class_name]) for one in explanations], RULE_COUNTS),
        np.arange(len(explanations), dtype=np.int64),
    )


def _context(
    explanations: Sequence[ExplanationData],
    provenance: Provenance,
    classes: Sequence[Any],
    class_names: tuple[str, ...],
) -> Context:
    of_name = {one.class_name: one for one in explanations}
    examples = [of_name.get(name) for name in class_names]
    first = explanations[0] if explanations else None

    def outcome_counts(rows: str) -> list[int | None] | None:
        if getattr(getattr(first, rows, None), "n_observed", None) is None:
            return None
        return [None if one is None else getattr(one, rows).n_observed_in_all for one in examples]

    return Context(
        classes=np.array(classes, dtype=None if len({*map(type, classes)}) == 1 else object),
        class_names=class_names,
        prior=[0.0 if one is None else one.prior for one in examples],
        n_reference=0 if first is None else first.reference.n_rows,
        n_holdout=None if first is None or first.holdout is None else first.holdout.n_rows,
        n_simulated=None if first is None or first.estimate is None else first.estimate.n_rows,
        outcome_counts=outcome_counts("reference"),
        holdout_outcome_counts=outcome_counts("holdout"),
        provenance=provenance,
        predictor=None,
    )
