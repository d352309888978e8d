"""What an audit finds: each stored rule's figures then and now, and a verdict."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ..rule import Rule
from .leading import Leading
from .parts import HoldoutFigures


class Verdict(StrEnum):
    """How a stored rule fares on new rows, in the order in which reports list them."""

    SLIPPED = "slipped"
    TOO_FEW_ROWS = "too_few_rows"
    HOLDS = "holds"


@dataclass(frozen=True, slots=True)
class AuditedRule:
    """One distinct rule and prediction."""

    rule: Rule
    prediction: Any
    class_name: str
    then: Leading  # the figure that the explanation led with
    now: HoldoutFigures
    p_value: float  # the chance of so few agreeing rows, had nothing changed
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class AuditedClass:
    """The new rows that the model puts in one class."""

    prediction: Any
    class_name: str
    n_rows: int
    n_uncovered: int  # those that no stored rule for this class covers
    n_observed: int | None  # new rows of any decision whose true outcome is this class


@dataclass(frozen=True, eq=False, repr=False)
class AuditData:
    """An audit's findings. Nothing in them is about a single row."""

    rules: tuple[AuditedRule, ...]  # in the order in which they were stored
    classes: tuple[AuditedClass, ...]
    n_rows: int
    n_uncovered: int  # new rows that no stored rule covers; a rule without terms covers none
    threshold: float | None
    stored_thresholds: tuple[float | None, ...]
    model_fingerprint: str
    stored_fingerprints: tuple[str, ...]  # none if the rules were stored without one
    notes: tuple[str, ...]  # what the rules leave unsaid, such as an excluded column

    @property
    def uncovered(self) -> float:
        """The share of new rows that no stored rule covers."""
        return self.n_uncovered / self.n_rows

    @property
    def same_model(self) -> bool | None:
        """Whether the audited model made all the rules; None if a fingerprint is lacking."""
        if not (self.stored_fingerprints and self.model_fingerprint):
            return None
        return self.stored_fingerprints == (self.model_fingerprint,)

    @property
    def n_slipped(self) -> int:
        return len(self.with_verdict(Verdict.SLIPPED))

    def with_verdict(self, verdict: str) -> list[AuditedRule]:
        """The rules with a verdict, those for the rarest decision first, and then the widest."""
        n_rows = {part.class_name: part.n_rows for part in self.classes}
        found = [audited for audited in self.rules if audited.verdict == verdict]
        return sorted(found, key=lambda one: (n_rows[one.class_name], -one.now.n_covered))
