"""Which of a rule's figures of precision comes first. Every report and the audit go by this."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from . import figures
from .explanation_data import ExplanationData
from .parts import Figures, HoldoutFigures


class Basis(StrEnum):
    HOLDOUT = "holdout"
    ESTIMATE = "estimate"
    REFERENCE = "reference"  # only for results that were saved without an estimate


@dataclass(frozen=True, slots=True)
class Leading:
    """The precision to quote for a rule."""

    basis: Basis
    precision: float | None  # None if the rule covers no real row
    counts: Figures  # the real rows behind it: the holdout rows, or else the reference rows

    @classmethod
    def among(
        cls, reference: Figures, holdout: HoldoutFigures | None, estimate: float | None
    ) -> Leading:
        # Without an estimate, even a few unseen rows come before those that chose the rule.
        n_unseen = holdout.n_covered if holdout else 0
        if holdout and (n_unseen if estimate is None else figures.holdout_leads(n_unseen)):
            return cls(Basis.HOLDOUT, holdout.precision, holdout)
        if not reference.n_covered:
            return cls(Basis.REFERENCE, None, reference)
        if estimate is None:
            return cls(Basis.REFERENCE, reference.precision, reference)
        return cls(Basis.ESTIMATE, estimate, reference)

    @classmethod
    def of(cls, explanation: ExplanationData) -> Leading:
        return cls.among(explanation.reference, explanation.holdout, explanation.expected_precision)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of a holdout figure. The other kinds have none."""
        return self.counts.interval if isinstance(self.counts, HoldoutFigures) else None

    def with_outcomes(self, reference: Figures) -> Figures | None:
        """The rows to show true outcomes on: these if they have any, or else the reference's."""
        return next((f for f in (self.counts, reference) if f.outcome_rate is not None), None)
