"""Terms, values and figures in the reader's own words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._ensemble import FLOAT32_MAX, Level
from .._syntax.fields import COMPARISONS
from .._syntax.printer import AND, name_text, term_text, value_text
from ..rule import Rule
from ..term import Term
from .leading import Basis, Leading
from .parts import Counterfactual, Figures, HoldoutFigures, RowValue, counted

_SIGNS = {"<=": "≤", ">=": "≥", "!=": "≠"}
MOST_LEVELS, SHOWN_LEVELS = 8, 4  # a longer list than the first is cut to the second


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
    if type(value) is not float or not isinstance(term.value, float | None):
        return text
    if len(text) > 12 and abs(value) <= FLOAT32_MAX and float(np.float32(value)) == value:
        short = float(np.format_float_scientific(np.float32(value)))
        if term.passes_level(short) == term.passes_level(value):
            return value_text(short)
    return text


def share(part: int, whole: int) -> str:
    if part == whole:
        return f"all {whole:,}" if whole > 1 else "1 of 1" if whole else "no cases"
    return f"{part:,} of {whole:,} ({percent(part / whole)})"


def agreeing_text(counts: Figures | Counterfactual) -> str:
    return f"{counts.n_agreeing:,} of {counts.n_covered:,}"


def leading_text(leading: Leading) -> str:
    """A rule's first figure, with what it was measured on."""
    if leading.precision is None:
        return "unknown"
    return f"{percent(leading.precision)} ({source_text(leading)})"


def source_text(leading: Leading) -> str:
    if leading.basis is Basis.ESTIMATE:
        return "estimate"
    counts = leading.counts
    return f"{counts.n_agreeing:,} of {counted(counts.n_covered, f'{leading.basis} case')}"


def kind_of(figures: Figures) -> str:
    return "holdout" if isinstance(figures, HoldoutFigures) else "reference"


def outcome_text(figures: Figures) -> str:
    """What a rate of true outcomes was counted on, and the base rate to compare it with."""
    text = f"{figures.n_observed:,} of {counted(figures.n_covered, f'{kind_of(figures)} case')}"
    return text if figures.base_rate is None else f"{text}; base rate {percent(figures.base_rate)}"


def class_text(name: str) -> str:
    """A name that cannot break a table or steer a terminal."""
    return name if name.isprintable() and name.strip() else value_text(name)


def listing(names: Sequence[str]) -> str:
    """Names as in a sentence: a, b and c."""
    shown = [*map(class_text, names[:MOST_LEVELS])]
    shown += [f"{len(names) - MOST_LEVELS:,} more"] * (len(names) > MOST_LEVELS)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def interval_text(ends: tuple[float, float]) -> str:
    return f"95% interval {percent(ends[0])} to {percent(ends[1])}"


def points(contrast: float) -> str:
    """A contrast in percentage points."""
    sign = "\N{MINUS SIGN}" if contrast < 0 else "+" * (contrast > 0)
    return f"{sign}{percent(abs(contrast)).removesuffix('%')} points"


def cases(n: int) -> str:
    return counted(n, "case")


def is_long(term: Term) -> bool:
    return len(term.levels) > MOST_LEVELS


class Wording:
    """Display names and units by column name. Entries for other columns are ignored."""

    def __init__(self, display_names: Any = None, units: Any = None, *, signs: bool = True) -> None:
        self._names = _by_column(display_names, "display_names")
        self._units = _by_column(units, "units")
        self._signs = _SIGNS if signs else {}

    def name(self, feature: str) -> str:
        return self._names.get(feature, feature)

    def unit(self, feature: str) -> str:
        return self._units.get(feature, "")

    def heading(self, feature: str) -> str:
        unit = self.unit(feature)
        return self.name(feature) + (f" ({unit})" if unit else "")

    def _unit_after(self, term: Term) -> str:
        unit = self.unit(term.feature)
        return f" {unit}" if unit and term.op in COMPARISONS else ""

    def condition(self, term: Term) -> str:
        """A term, with a long list of levels cut short. `unlisted` gives the rest."""
        name = self.name(term.feature)
        shown = term if name == term.feature else replace(term, feature=name)
        if is_long(term):
            text = term_text(replace(shown, value=term.levels[:SHOWN_LEVELS]))
            listed, brace, tail = text.rpartition("}")
            return f"{listed}, ... {len(term.levels) - SHOWN_LEVELS:,} more{brace}{tail}"
        text = term_text(shown)
        left = name_text(name)
        if not isinstance(term.value, float):
            return text.replace(f"{left} != ", f"{left} {self._signs.get('!=', '!=')} ", 1)
        right = value_text(term.value)
        worded = f"{left} {self._signs.get(term.op, term.op)} {right}{self._unit_after(term)}"
        return text.replace(f"{left} {term.op} {right}", worded, 1)

    def unlisted(self, term: Term) -> list[str]:
        return [*map(value_text, term.levels[SHOWN_LEVELS:])] if is_long(term) else []

    def rule(self, rule: Rule) -> str:
        """A rule on one line: its own text, unless a list of levels makes that too long."""
        return (
            AND.join(map(self.condition, rule.terms))
            if any(map(is_long, rule.terms))
            else str(rule)
        )

    def value(self, term: Term, row: RowValue, *, imputed: bool = False) -> str:
        """The row's own value, or what an imputer put in its place."""
        value = row.imputed if imputed else row.value
        text = row_value_text(term, replace(row, value=value, imputed=None))
        return text if value is None else text + self._unit_after(term)


def _by_column(given: Any, what: str) -> dict[str, str]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(
            f"{what} is a {type(given).__name__}; expected a dict from column names to text."
        )
    return {str(name): str(text) for name, text in (given or {}).items() if text is not None}


PLAIN = Wording(signs=False)  # for a terminal
