"""The explanation of one prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._ensemble import Level
from .rule import Rule


@dataclass(frozen=True, slots=True)
class Figures:
    """What a rule counts on one set of rows."""

    n_rows: int
    n_covered: int
    n_agreeing: int
    n_classes: int
    n_observed: int | None = None  # covered rows whose true outcome is the prediction


@dataclass(frozen=True, slots=True)
class HoldoutFigures(Figures):
    """Figures from rows that played no part in choosing the rule."""


@dataclass(frozen=True, slots=True)
class Counterfactual:
    """The reference rows that pass the rule with one term reversed (Eq. 9)."""

    n_covered: int
    n_agreeing: int
    prediction: Any  # the label that the model most often gives them; None if there are none
    class_name: str | None


@dataclass(frozen=True, slots=True)
class RowValue:
    """The explained row's value in one term's column."""

    value: Level | None  # None if missing
    imputed: Level | None = None  # what an imputer put in its place


@dataclass(frozen=True, slots=True)
class Provenance:
    """What made an explanation."""

    version: str
    options: dict[str, Any]  # JSON-ready; always has target_stability and tolerance
    model_fingerprint: str
    reference_fingerprint: str


@dataclass(frozen=True, slots=True)
class Explanation:
    prediction: Any
    class_name: str
    rule: Rule
    reference: Figures
    holdout: HoldoutFigures | None
    counterfactuals: tuple[Counterfactual, ...]
    row_values: tuple[RowValue, ...] | None  # None for a rule scored without a row
    prior: float
    margin: float | None  # None for a rule scored without a row
    provenance: Provenance
    index: Any = None  # the row's index label, or its position in the batch
