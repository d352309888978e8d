"""What the explanations from one explainer have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import filled
from .._models.predictor import Predictor
from ..rule import Rule
from ..term import Term
from .parts import Counterfactual, Estimate, Figures, HoldoutFigures, Provenance


class RuleCounts(NamedTuple):
    """A rule's class and counts: it covers m rows, n agree, and `observed` have that outcome."""

    label: int
    m: int
    n: int
    observed: int
    holdout_m: int
    holdout_n: int
    holdout_observed: int
    simulated_m: int
    simulated_n: int
    expected_precision: float  # NaN if there is none


RULE_COUNTS = np.dtype([*((name, "i8") for name in RuleCounts._fields[:-1]), ("expected", "f8")])


class RuleParts(NamedTuple):
    """The fields of an explanation that follow from its rule and class, and so can be shared."""

    first: tuple[Any, ...]  # from `prediction` to `counterfactuals`
    prior: float
    estimate: Estimate | None


@dataclass(frozen=True, eq=False)
class Context:
    classes: NDArray[Any]
    class_names: tuple[str, ...]
    prior: list[float]
    n_reference: int
    n_holdout: int | None
    n_simulated: int | None  # None in a batch that was saved without estimates
    # Per class, the rows that have it as their true outcome. None without outcomes; a count is
    # None in a batch that was saved without it.
    outcome_counts: Sequence[int | None] | None
    holdout_outcome_counts: Sequence[int | None] | None
    provenance: Provenance
    predictor: Predictor | None  # None once loaded from JSON

    @cached_property
    def labels(self) -> list[Any]:
        return list(self.classes)

    def rule_parts(
        self, terms: Iterable[Term], spaces: Iterable[Sequence[int]], counts: RuleCounts
    ) -> RuleParts:
        """`spaces` has m, n and the usual class of each term's counterfactual space."""
        label, holdout, estimate = counts.label, None, None
        reference = self._figures(
            Figures, label, self.n_reference, counts[1:4], self.outcome_counts
        )
        if self.n_holdout is not None:
            holdout = self._figures(
                HoldoutFigures, label, self.n_holdout, counts[4:7], self.holdout_outcome_counts
            )
        if self.n_simulated is not None:
            expected = counts.expected_precision
            known = expected if expected == expected else None
            estimate = filled(Estimate, (self.n_simulated, *counts[7:9], known))
        rule = filled(Rule, (tuple(terms),))
        counterfactuals = tuple([self._counterfactual(*space) for space in spaces])
        named = self.labels[label], self.class_names[label]
        return RuleParts(
            (*named, rule, reference, holdout, counterfactuals), self.prior[label], estimate
        )

    def _figures(
        self, kind: type[Figures], label: int, n_rows: int, counts: Sequence[Any], outcomes: Any
    ) -> Figures:
        m, n, observed = counts
        known = (None, None) if outcomes is None else (observed, outcomes[label])
        return filled(kind, (n_rows, m, n, len(self.classes), *known))

    def _counterfactual(self, m: int, n: int, label: int) -> Counterfactual:
        if label < 0:
            return Counterfactual(m, n, None, None)
        return filled(Counterfactual, (m, n, self.labels[label], self.class_names[label]))

    def explanation(
        self,
        kind: Any,
        parts: RuleParts,
        row_values: Any = None,
        margin: float | None = None,
        index: Any = None,
        unfamiliar: Any = None,
        probabilities: tuple[float, ...] | None = None,
    ) -> Any:
        """An `ExplanationData` of that kind, from a rule's parts and a row's own."""
        first, prior, estimate = parts
        rest = row_values, prior, margin, self.provenance, index, estimate, unfamiliar
        return filled(kind, (*first, *rest, probabilities, self.class_names))
