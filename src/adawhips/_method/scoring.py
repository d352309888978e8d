"""Any rule, whoever wrote it, against a fitted explainer's rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from ..explanation import Explanation
from ..rule import Rule
from ..term import Term
from .fitted import Fitted, Sample


def as_rule(rule: Rule | str) -> Rule:
    if not isinstance(rule, Rule | str):
        raise TypeError(f"rule is a {type(rule).__name__}; expected a Rule or its text.")
    return Rule.parse(rule) if isinstance(rule, str) else rule


def label_of(fitted: Fitted, prediction: Any) -> int:
    """The position of a label, or failing that of a class name."""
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
        term.check_levels(fitted.reference.table.levels.get(position, ()))
    return positions


def prune(
    fitted: Fitted, sample: Sample, terms: Sequence[Term], label: int, tolerance: float = -np.inf
) -> tuple[list[int], list[tuple[int, int, int]], tuple[int, int, int]]:
    """The terms kept, their counterfactual spaces and the rule's counts. By default all stay."""
    masks = sample.masks(len(fitted.predictor.classes))
    masks.masks = sample.table.term_masks(terms, positions_of(fitted, terms), masks.order)
    masks.mask_of = np.arange(len(terms), dtype=np.int32)
    return _core.prune_masks(_core.RowMasks(masks), len(terms), label, tolerance)


def score_rule(fitted: Fitted, rule: Rule | str, prediction: Any) -> Explanation:
    terms, label = as_rule(rule).terms, label_of(fitted, prediction)
    _, spaces, counts = prune(fitted, fitted.reference, terms, label)
    held_out = () if fitted.holdout is None else prune(fitted, fitted.holdout, terms, label)[2]
    context = fitted.context
    parts = context.parts(label, terms, spaces, (*counts, *held_out))
    return Explanation(*parts, None, context.prior[label], None, context.provenance)
