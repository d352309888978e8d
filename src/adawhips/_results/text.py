"""An explanation as the paper's table, in plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._syntax.printer import value_text
from .wording import percent, row_value_text

if TYPE_CHECKING:
    from ..explanation import Explanation
    from .parts import Figures

_WIDTH = 88
_WIDEST_CELL = 48  # a longer cell juts out, so that one long condition does not widen every line


def class_text(name: str) -> str:
    """A class name that cannot break the table or steer a terminal."""
    return name if name.isprintable() and name.strip() else value_text(name)


def paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def table(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    widths = [min(max(map(len, cells)), _WIDEST_CELL) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, align, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()


def _conditions(explanation: Explanation) -> Iterator[str]:
    terms, values = explanation.rule.terms, explanation.row_values
    rows = [["", "Condition", "This row", "Contrast", "If reversed"]]
    spaces = zip(terms, explanation.contrasts, explanation.counterfactuals, strict=True)
    for at, (term, contrast, space) in enumerate(spaces):
        there = f"{space.n_covered:,} row{'s' * (space.n_covered != 1)}"
        if space.n_covered and space.class_name is not None:
            there += f", most often {class_text(space.class_name)}"
        value = "" if values is None else row_value_text(term, values[at])
        change = "none" if contrast is None else f"{contrast:+.1%}"
        rows.append(["AND" if at else "IF", str(term), value, change, there])
    if values is None:
        return table([row[:2] + row[3:] for row in rows], "<<><")
    return table(rows, "<<<><")


def _measured(figures: Figures, note: str, interval: tuple[float, float] | None) -> Iterator[str]:
    m = figures.n_covered
    yield f"On {figures.rows} ({note}):"
    rows = [["  Precision", "unknown", "no row is covered"]]
    if m:
        detail = f"the model agrees on {figures.n_agreeing:,} of {m:,}"
        if interval:
            detail += f" (95% interval {percent(interval[0])} to {percent(interval[1])})"
        rows = [["  Precision", percent(figures.precision), detail]]
    rows.append(["  Coverage", percent(figures.coverage), f"{m:,} of {figures.n_rows:,}"])
    if (rate := figures.outcome_rate) is not None:
        detail = f"the true outcome matches on {figures.n_observed:,} of {m:,}"
        rows.append(["  Observed", percent(rate), detail])
    yield from table(rows, "<><")


def explanation_text(explanation: Explanation) -> str:
    lines = [
        f"Decision: {class_text(explanation.class_name)}",
        f"Prior:    {percent(explanation.prior)} of the reference rows get this decision",
    ]
    if explanation.margin is not None:
        lines.append(f"Margin:   {explanation.margin:.3g}")
    if explanation.rule.terms:
        lines += ["", *_conditions(explanation)]
        lines.append(
            "Contrast: the change in precision on reference rows if that condition is reversed."
        )
    if (holdout := explanation.holdout) is not None:
        lines += ["", *_measured(holdout, "not used to choose the rule", holdout.interval)]
    chosen = explanation.row_values is not None
    note = "used to choose the rule, so they flatter it" if chosen else "labelled by the model"
    lines += ["", *_measured(explanation.reference, note, None), ""]
    status = f"Status: {explanation.status.replace('_', ' ')}. {explanation.reason}"
    return "\n".join([*lines, textwrap.fill(status, _WIDTH)])
