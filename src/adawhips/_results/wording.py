"""Terms, values and figures in the reader's own words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._ensemble import FLOAT32_MAX, Level
from .._syntax.printer import COMPARISONS, name_text, term_text, value_text
from ..rule import Rule
from ..term import Term
from .parts import RowValue

_SIGNS = {"<=": "≤", ">=": "≥"}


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


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({percent(part / whole)})" if whole else "no cases"


def interval_text(ends: tuple[float, float]) -> str:
    return f"95% interval {percent(ends[0])} to {percent(ends[1])}"


def points(contrast: float) -> str:
    """A contrast in percentage points."""
    sign = "\N{MINUS SIGN}" if contrast < 0 else "+" * (contrast > 0)
    return f"{sign}{percent(abs(contrast)).removesuffix('%')} points"


def cases(n: int) -> str:
    return f"{n:,} case{'s' * (n != 1)}"


class Wording:
    """Display names and units by column name. Entries for other columns are ignored."""

    def __init__(self, display_names: Any = None, units: Any = None) -> None:
        self._names = _by_column(display_names, "display_names")
        self._units = _by_column(units, "units")

    def name(self, feature: str) -> str:
        return self._names.get(feature, feature)

    def heading(self, feature: str) -> str:
        unit = self._units.get(feature)
        return self.name(feature) + (f" ({unit})" if unit else "")

    def _unit(self, term: Term) -> str:
        unit = self._units.get(term.feature)
        return f" {unit}" if unit and term.op in COMPARISONS else ""

    def condition(self, term: Term) -> str:
        name = self.name(term.feature)
        text = term_text(term if name == term.feature else replace(term, feature=name))
        if not isinstance(term.value, float):
            return text
        left, right = name_text(name), value_text(term.value)
        worded = f"{left} {_SIGNS.get(term.op, term.op)} {right}{self._unit(term)}"
        return text.replace(f"{left} {term.op} {right}", worded, 1)

    def rule(self, rule: Rule) -> str:
        return str(rule)

    def value(self, term: Term, row: RowValue, *, imputed: bool = False) -> str:
        """The row's own value, or what an imputer put in its place."""
        value = row.imputed if imputed else row.value
        text = row_value_text(term, replace(row, value=value, imputed=None))
        return text if value is None else text + self._unit(term)


def _by_column(given: Any, what: str) -> dict[str, str]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(
            f"{what} is a {type(given).__name__}; expected a dict from column names to text."
        )
    return {str(name): str(text) for name, text in (given or {}).items() if text is not None}
