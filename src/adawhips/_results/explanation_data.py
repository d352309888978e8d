"""What the explanation of one prediction holds, and the figures that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..rule import Rule
from . import figures
from .parts import (
    Counterfactual,
    Estimate,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Unfamiliar,
)
from .status import Cause, Evidence, Status, cause_of


@dataclass(frozen=True, slots=True)
class ExplanationData:
    """The fields of `Explanation`, without its exports."""

    prediction: Any
    class_name: str
    rule: Rule
    reference: Figures
    holdout: HoldoutFigures | None
    counterfactuals: tuple[Counterfactual, ...]
    row_values: tuple[RowValue, ...] | None  # None for a rule scored without a row
    prior: float
    margin: float | None  # None for a rule scored without a row, and under a stand-in
    provenance: Provenance
    index: Any = None  # the row's index label, or its position in the batch
    estimate: Estimate | None = None  # None only in a result that was saved without one
    unfamiliar: Unfamiliar | None = None
    # Not compared: a library's own last digits can depend on the batch that the row was in.
    probabilities: tuple[float, ...] | None = field(default=None, compare=False)
    class_names: tuple[str, ...] = field(default=(), compare=False)  # of `probabilities`

    @property
    def expected_precision(self) -> float | None:
        """The precision to expect on new rows, estimated on simulated ones."""
        return None if self.estimate is None else self.estimate.precision

    @property
    def holdout_leads(self) -> bool:
        """Whether the rule covers enough holdout rows for their counts to come first."""
        return self.holdout is not None and figures.holdout_leads(self.holdout.n_covered)

    @property
    def probability(self) -> float | None:
        """The model's probability of the class that it decided."""
        if self.probabilities is None:
            return None
        return self.probabilities[self.class_names.index(self.class_name)]

    @property
    def precision(self) -> float:
        return self.reference.precision

    @property
    def coverage(self) -> float:
        return self.reference.coverage

    @property
    def stability(self) -> float:
        return self.reference.stability

    @property
    def n_covered(self) -> int:
        return self.reference.n_covered

    @property
    def n_agreeing(self) -> int:
        return self.reference.n_agreeing

    @property
    def outcome_rate(self) -> float | None:
        return self.reference.outcome_rate

    @property
    def contrasts(self) -> tuple[float | None, ...]:
        """Per term, the change in precision when it is reversed; None if a side has no rows."""
        own = self.precision
        return tuple(
            space.n_agreeing / space.n_covered - own if space.n_covered and self.n_covered else None
            for space in self.counterfactuals
        )

    @property
    def cause(self) -> Cause:
        """Why the rule has its status."""
        reference, holdout = self.reference, self.holdout
        return cause_of(
            Evidence(
                self.provenance.options["target_stability"],
                reference.n_classes,
                self.prior,
                len(self.rule.terms),
                self.unfamiliar is not None,
                reference.n_covered,
                reference.n_agreeing,
                0 if holdout is None else holdout.n_covered,
                0 if holdout is None else holdout.n_agreeing,
                self.expected_precision,
            )
        )

    @property
    def status(self) -> Status:
        return self.cause.status
