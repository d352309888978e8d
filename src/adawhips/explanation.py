"""The explanation of one prediction."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import _figures
from ._ensemble import Level
from ._printed import explanation_text
from .rule import Rule


class Status(StrEnum):
    """How a rule stands against the target stability, on the reference rows."""

    REACHED = "reached"
    BELOW_TARGET = "below_target"
    NO_COVERAGE = "no_coverage"
    NO_TERMS = "no_terms"


@dataclass(frozen=True, slots=True)
class Figures:
    """What a rule counts on one set of rows."""

    n_rows: int
    n_covered: int
    n_agreeing: int
    n_classes: int
    n_observed: int | None = None  # covered rows whose true outcome is the prediction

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
    def rows(self) -> str:
        """The rows that these figures were measured on, in words."""
        return _count(self.n_rows, "reference row")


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
        return _count(self.n_rows, "holdout row")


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


@dataclass(frozen=True, slots=True)
class Explanation:
    """A prediction, the rule that explains it, and the rule's figures.

    Precision is agreement with the model, not with the truth. The figures on the explanation
    itself come from the reference rows, which chose the rule and flatter it; see `holdout`.
    """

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
        """Per term, the change in precision when it is reversed; None if no row lies there."""
        own = self.precision
        spaces = (space.precision for space in self.counterfactuals)
        return tuple(None if there is None else there - own for there in spaces)

    @property
    def status(self) -> Status:
        if not self.rule.terms:
            return Status.NO_TERMS
        if not self.n_covered:
            return Status.NO_COVERAGE
        reached = self.stability >= self.provenance.options["target_stability"]
        return Status.REACHED if reached else Status.BELOW_TARGET

    @property
    def reason(self) -> str:
        """Why the rule has its status."""
        status, figures = self.status, self.reference
        if status is Status.NO_TERMS:
            return "The rule has no terms, so it covers every row and says no more than the prior."
        if status is Status.NO_COVERAGE:
            return f"The rule covers none of the {figures.rows}, so its precision is unknown."
        target = self.provenance.options["target_stability"]
        # As many digits as it takes for the figure to stand on the right side of the target.
        reached = status is Status.REACHED
        shown = (f"{self.stability:.{digits}f}" for digits in range(3, 18))
        figure = next((s for s in shown if (float(s) >= target) == reached), self.stability)
        if reached:
            return f"Stability {figure} on the reference rows reaches the target of {target}."
        needed = _figures.rows_needed(target, figures.n_classes)
        if needed is None:
            why = "stability is always under 1, so no rule can reach it"
        elif self.n_covered < needed:
            why = (
                f"with {_count(figures.n_classes, 'class', 'classes')} that needs at least "
                f"{_count(needed, 'covered row')}, and the rule covers {self.n_covered:,}"
            )
        else:
            why = (
                f"the model gives another class to {self.n_covered - self.n_agreeing:,} of the "
                f"{_count(self.n_covered, 'covered row')}"
            )
        return f"Stability {figure} on the reference rows is below the target of {target}: {why}."

    def __str__(self) -> str:
        return explanation_text(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    # The modules below build on this one, so each is imported on use.

    def to_dict(self) -> dict[str, Any]:
        """The JSON document as plain Python values. docs/rules.md has the format."""
        from . import _json

        return _json.to_document(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Explanation:
        """Read what `to_dict` gives. Anything else raises ValueError."""
        from . import _json

        return _json.from_document(data)

    def to_json(self, *, indent: int | None = None) -> str:
        """Strict JSON, with a format version and the provenance. It holds no other row."""
        from . import _json

        return _json.dumps(self.to_dict(), indent)

    @classmethod
    def from_json(cls, text: str | bytes) -> Explanation:
        """Read what `to_json` gives. Anything else raises ValueError."""
        from . import _json

        return cls.from_dict(_json.loads(text))

    def to_html(self, **options: Any) -> str:
        """The explanation as HTML. Takes the options of `adawhips.report.card_html`."""
        return import_module("adawhips.report").card_html(self, **options)

    def _repr_html_(self) -> str | None:
        return self.to_html(fragment=True) if find_spec("jinja2") else None

    def plot(self, ax: Any = None) -> Any:
        """Draw each term's contrast with Matplotlib, and return the axes."""
        return import_module("adawhips.plots").plot_contrasts(self, ax=ax)


def _count(n: int, one: str, many: str | None = None) -> str:
    return f"{n:,} {one if n == 1 else many or one + 's'}"
