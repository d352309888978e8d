"""The parts of an explanation, other than its rule."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._ensemble import Level
from . import figures as _figures


@dataclass(frozen=True, slots=True)
class Figures:
    """What a rule counts on one set of rows."""

    n_rows: int
    n_covered: int
    n_agreeing: int
    n_classes: int
    n_observed: int | None = None  # covered rows whose true outcome is the prediction
    n_observed_in_all: int | None = None  # the same among all the rows, covered or not

    @property
    def precision(self) -> float:
        """The share of covered rows on which the model agrees; 0.0 if nothing is covered."""
        return _figures.precision(self.n_agreeing, self.n_covered)

    @property
    def coverage(self) -> float:
        return _figures.coverage(self.n_covered, self.n_rows)

    @property
    def stability(self) -> float:
        return _figures.stability(self.n_agreeing, self.n_covered, self.n_classes)

    @property
    def outcome_rate(self) -> float | None:
        """The share of covered rows whose true outcome is the prediction, if that is known."""
        if self.n_observed is None or not self.n_covered:
            return None
        return self.n_observed / self.n_covered

    @property
    def base_rate(self) -> float | None:
        """The share of all the rows whose true outcome is the prediction, if that is known."""
        return None if self.n_observed_in_all is None else self.n_observed_in_all / self.n_rows

    @property
    def rows(self) -> str:
        """The rows that these figures were measured on, in words."""
        return counted(self.n_rows, "reference row")


@dataclass(frozen=True, slots=True)
class HoldoutFigures(Figures):
    """Figures from rows that played no part in choosing the rule."""

    @property
    def interval(self) -> tuple[float, float] | None:
        """The exact (Clopper-Pearson) 95% interval of precision; None if nothing is covered."""
        if not self.n_covered:
            return None
        low, high = _figures.interval(self.n_agreeing, self.n_covered)
        return float(low), float(high)

    @property
    def rows(self) -> str:
        return counted(self.n_rows, "holdout row")


@dataclass(frozen=True, slots=True)
class Estimate:
    """What a rule counts on simulated rows that played no part in choosing it."""

    n_rows: int
    n_covered: int
    n_agreeing: int
    precision: float | None  # to expect on new rows; None if the rule covers no row of any kind


@dataclass(frozen=True, slots=True)
class Unfamiliar:
    """A column in which the explained row is unlike the rows behind its rule's figures."""

    feature: str
    missing: bool  # True for a gap; False for a level or a number that no such row comes near


@dataclass(frozen=True, slots=True)
class Counterfactual:
    """The reference rows that pass the rule with one term reversed (Eq. 9)."""

    n_covered: int
    n_agreeing: int
    prediction: Any  # the label that the model most often gives them; None if there are none
    class_name: str | None

    @property
    def precision(self) -> float | None:
        """The share of these rows that keep the explained class; None if there are none."""
        return self.n_agreeing / self.n_covered if self.n_covered else None


@dataclass(frozen=True, slots=True)
class RowValue:
    """The explained row's value in one term's column."""

    value: Level | None  # None if missing
    imputed: Level | None = None  # what an imputer put in its place


@dataclass(frozen=True, slots=True)
class Provenance:
    """What made an explanation."""

    version: str
    options: dict[str, Any] = field(hash=False)  # JSON-ready, with target_stability and tolerance
    model_fingerprint: str
    reference_fingerprint: str
    hidden_features: tuple[str, ...] = ()  # excluded from rules, although the model uses them
    stand_in: bool = False  # the terms come from trees that imitate the model


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
