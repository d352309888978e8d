"""The explanation of one prediction."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ._results import figures as _figures
from ._results.parts import (
    Counterfactual,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Status,
    counted,
)
from ._results.text import explanation_text
from ._storage import json_format
from .rule import Rule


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
                f"with {counted(figures.n_classes, 'class', 'classes')} that needs at least "
                f"{counted(needed, 'covered row')}, and the rule covers {self.n_covered:,}"
            )
        else:
            why = (
                f"the model gives another class to {self.n_covered - self.n_agreeing:,} of the "
                f"{counted(self.n_covered, 'covered row')}"
            )
        return f"Stability {figure} on the reference rows is below the target of {target}: {why}."

    def __str__(self) -> str:
        return explanation_text(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The JSON document as plain Python values. docs/rules.md has the format."""
        return json_format.to_document(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Explanation:
        """Read what `to_dict` gives. Anything else raises ValueError."""
        return json_format.from_document(data, cls)

    def to_json(self, *, indent: int | None = None) -> str:
        """Strict JSON, with a format version and the provenance. It holds no other row."""
        return json_format.dumps(self.to_dict(), indent)

    @classmethod
    def from_json(cls, text: str | bytes) -> Explanation:
        """Read what `to_json` gives. Anything else raises ValueError."""
        return cls.from_dict(json_format.loads(text))

    # These need extras, so each is imported on use.

    def to_html(self, **options: Any) -> str:
        """The explanation as HTML. Takes the options of `adawhips.report.card_html`."""
        return import_module("adawhips.report").card_html(self, **options)

    def _repr_html_(self) -> str | None:
        return self.to_html(fragment=True) if find_spec("jinja2") else None

    def plot(self, ax: Any = None) -> Any:
        """Draw each term's contrast with Matplotlib, and return the axes."""
        return import_module("adawhips.plots").plot_contrasts(self, ax=ax)
