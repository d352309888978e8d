"""An explanation in plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from . import reason
from .explanation_data import ExplanationData
from .leading import Basis, Leading
from .parts import Figures
from .wording import (
    PLAIN,
    agreeing_text,
    class_text,
    interval_text,
    kind_of,
    outcome_text,
    percent,
    row_value_text,
)

_WIDTH = 88
_WIDEST_CELL = 48  # a longer cell juts out, so that one long condition does not widen every line


def explanation_text(explanation: ExplanationData) -> str:
    """The decision, the rule, the rule's figures and the status, with a blank line between."""
    has_evidence = reason.has_evidence(explanation)
    blocks = [
        _decision(explanation),
        _conditions(explanation, has_evidence and explanation.n_covered > 0),
        _precision(explanation) if has_evidence else (),
        _closing(explanation, has_evidence),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def paragraph(text: str, indent: int = 0) -> str:
    """Wrapped text, with all lines but the first indented."""
    hanging = " " * indent
    return textwrap.fill(
        text, _WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def table(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    """Lines of cells in columns. `align` has a < or a > for each column."""
    widths = [min(max(map(len, cells)), _WIDEST_CELL) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, align, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()


def _labelled(label: str, text: str) -> str:
    return paragraph(f"{label + ':':10}{text}", 10)


def _decision(explanation: ExplanationData) -> Iterator[str]:
    yield f"Decision: {class_text(explanation.class_name)}"
    if chances := reason.probabilities_text(explanation):
        threshold = reason.threshold_text(explanation)
        yield paragraph(f"The model's probability for this case: {chances}. {threshold}")


def _conditions(explanation: ExplanationData, with_others: bool) -> Iterator[str]:
    terms, values = explanation.rule.terms, explanation.row_values
    if not terms:
        return
    columns = [
        ["", "IF", *["AND"] * (len(terms) - 1)],
        ["Condition", *map(PLAIN.condition, terms)],
    ]
    if values is not None:
        columns.append(["This case", *map(row_value_text, terms, values)])
    if with_others:
        others = (
            f"{agreeing_text(space)} get this decision" if space.n_covered else "none"
            for space in explanation.counterfactuals
        )
        columns.append(["Other cases that fail only this", *others])
    yield from table([*zip(*columns, strict=True)], "<" * len(columns))


def _precision(explanation: ExplanationData) -> Iterator[str]:
    decision = class_text(explanation.class_name)
    yield f"Precision: how often the model decides {decision} if the rule is met (not a risk)"
    estimate, holdout = explanation.expected_precision, explanation.holdout
    rows = []
    if holdout is not None and holdout.interval is not None:
        rows.append(_counted("holdout cases", holdout, f"; {interval_text(holdout.interval)}"))
    if estimate is not None and explanation.n_covered:
        is_first = Leading.of(explanation).basis is Basis.ESTIMATE
        row = ["  new cases", percent(estimate), "an estimate, from simulated cases"]
        rows.insert(0 if is_first else len(rows), row)
    if explanation.n_covered:
        chosen = explanation.row_values is not None
        note = "; they chose the rule, and may flatter it" * chosen
        rows.append(_counted("reference cases", explanation.reference, note))
    rows.append(["  without the rule", percent(explanation.prior), "of all reference cases"])
    yield from table(rows, "<><")


def _counted(name: str, figures: Figures, note: str) -> list[str]:
    counts = f"{agreeing_text(figures)}{note}"
    return [f"  {name}", percent(figures.precision), counts]


def _closing(explanation: ExplanationData, has_evidence: bool) -> Iterator[str]:
    if has_evidence:
        leading = Leading.of(explanation)
        counts, observed = leading.counts, leading.with_outcomes(explanation.reference)
        covered = f"{counts.n_covered:,} of {counts.n_rows:,} {kind_of(counts)} cases"
        yield _labelled("Coverage", f"{percent(counts.coverage)} meet the rule ({covered})")
        if observed is not None:
            rate, decision = percent(observed.outcome_rate or 0), class_text(explanation.class_name)
            yield _labelled("Outcome", f"{rate} were truly {decision} ({outcome_text(observed)})")
    status = explanation.status.replace("_", " ")
    yield _labelled("Status", f"{status}. {reason.reason_text(explanation)}")
    for note in reason.disclosures(explanation.provenance):
        yield _labelled("Note", note)
