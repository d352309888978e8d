"""An explanation as the paper's table, in plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._ensemble import FLOAT32_MAX, Level
from .._syntax.printer import value_text
from ..term import Term

if TYPE_CHECKING:
    from ..explanation import Explanation
    from .parts import Figures, RowValue

_WIDTH = 88
_WIDEST_CELL = 48  # a longer cell juts out, so that one long condition does not widen every line


def percent(share: float) -> str:
    """One decimal, but never 0.0% or 100.0% for a share that is not exactly that."""
    text = f"{share:.1%}"
    if 0 < share < 1:
        return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text)
    return text


def row_value_text(term: Term, row: RowValue) -> str:
    """The row's value as it is shown beside its term."""
    if row.value is None and row.imputed is not None:
        return f"missing (imputed {_short(term, row.imputed)})"
    if row.imputed is not None:  # a marker, such as -999
        return f"{_short(term, row.value)} (imputed {_short(term, row.imputed)})"
    return _short(term, row.value)


def _short(term: Term, value: Level | None) -> str:
    """A float32 as its owner knows it, 0.1 for 0.10000000149, unless that crosses the term."""
    text = value_text(value)
    if not isinstance(value, float) or not isinstance(term.value, float | None):
        return text
    if len(text) > 12 and abs(value) <= FLOAT32_MAX and float(np.float32(value)) == value:
        short = float(np.format_float_scientific(np.float32(value)))
        if term.passes_level(short) == term.passes_level(value):
            return value_text(short)
    return text


def _label(name: str) -> str:
    """A class name that cannot break the table or steer a terminal."""
    return name if name.isprintable() and name.strip() else value_text(name)


def _table(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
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
            there += f", most often {_label(space.class_name)}"
        value = "" if values is None else row_value_text(term, values[at])
        change = "none" if contrast is None else f"{contrast:+.1%}"
        rows.append(["AND" if at else "IF", str(term), value, change, there])
    if values is None:
        return _table([row[:2] + row[3:] for row in rows], "<<><")
    return _table(rows, "<<<><")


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
    yield from _table(rows, "<><")


def explanation_text(explanation: Explanation) -> str:
    lines = [
        f"Decision: {_label(explanation.class_name)}",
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
