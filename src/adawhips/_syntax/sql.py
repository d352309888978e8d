"""Rules as SQL conditions that mean the same in SQLite and DuckDB."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from .._data.dates import MICROSECOND, Date
from .._ensemble import Level
from .fields import TermFields

# In SQLite, a column named "true" or "false" takes the place of the keyword.
_TRUTH = {True: "1 = 1", False: "1 = 0"}
_EXACT = 2**53  # float64 holds every integer up to here


def rule_sql(terms: Sequence[TermFields], table: str | None) -> str:
    prefix = "" if table is None else _quoted(table, '"') + "."
    parts = [_term_sql(term, prefix + _quoted(term.feature, '"')) for term in terms]
    return " AND ".join(parts) or _TRUTH[True]


def _term_sql(term: TermFields, column: str) -> str:
    # The cast keeps FLOAT and DECIMAL columns from setting the precision of the comparison.
    # DuckDB ranks NaN above every number; in SQLite, which has none, NULLIF does nothing.
    number = f"NULLIF(CAST({column} AS DOUBLE PRECISION), 'NaN')"
    if isinstance(term.value, Date):
        test = f"{column} {_date_bound(term.op, term.value)}"
    elif isinstance(term.value, float):
        test = f"{number} {term.op} {_number(term.value)}"
    elif term.levels:
        listed = f"{term.op.upper()} ({', '.join(map(_level, term.levels))})"
        if all(isinstance(level, str) for level in term.levels):
            test = f"CAST({column} AS TEXT) {listed}"
        elif all(
            isinstance(v, float) or (isinstance(v, int) and abs(v) < _EXACT) for v in term.levels
        ):
            test = f"{number} {listed}"
        else:
            test = f"CASE WHEN NOT {_is_missing(column)} THEN {column} {listed} END"
    elif term.exception is not None:
        test = f"{number} {'=' if term.missing else '<>'} {_number(term.exception)}"
    elif term.value is None:
        return _is_missing(column) if term.missing else f"(NOT {_is_missing(column)})"
    else:  # an empty list: every row passes, or none
        return _TRUTH[term.missing]
    if term.exception is not None and term.value is not None:
        joint = "OR {} =" if term.passes_level(term.exception) else "AND {} <>"
        test += f" {joint.format(number)} {_number(term.exception)}"
    return f"COALESCE({test}, {_TRUTH[term.missing]})"


def _date_bound(op: str, bound: Date) -> str:
    """Always `<=` or `>`, to the microsecond: only those stay right where a DATE column cuts the
    time off the literal, and where SQLite compares it with shorter text."""
    last = bound.to_datetime() - MICROSECOND * (op in ("<", ">="))
    return f"{'<=' if '<' in op else '>'} '{last.isoformat(' ', 'microseconds')}+00:00'"


def _is_missing(column: str) -> str:
    """NULL or NaN, in a column of any type. The text 'nan' is a level like any other."""
    return (
        f"({column} IS NULL OR (typeof({column}) IN ('FLOAT', 'DOUBLE') "
        f"AND CAST({column} AS TEXT) IN ('nan', '-nan')))"
    )


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"{text!r} holds a NUL character, which SQL cannot spell. Rename it.")
    return quote + text.replace(quote, quote * 2) + quote


def _level(level: Level) -> str:
    if isinstance(level, str):
        return _quoted(level, "'")
    return _number(level) if isinstance(level, float) else str(int(level))


def _number(value: float) -> str:
    """An expression that both databases evaluate to exactly this float64.

    SQLite can round a literal to the wrong float, and DuckDB reads it as a DECIMAL first. So one
    stands only if it is short and well clear of halfway between two floats; any other number is
    built from integers.
    """
    if value.is_integer() and abs(value) <= _EXACT:
        return str(int(value))
    text = repr(value)
    _, digits, exponent = Decimal(text).as_tuple()
    error = abs(Fraction(text) - Fraction(value))
    gap = abs(value) - math.nextafter(abs(value), 0)
    if len(digits) <= 15 and abs(int(exponent)) <= 18 and error < 0.49 * gap:
        return text
    fraction, power = math.frexp(value)
    whole, rest = divmod(abs(power - 53), 62)
    sign = " * " if power > 53 else " / "
    steps = [f"CAST({int(fraction * _EXACT)} AS DOUBLE PRECISION)", 2**rest, *[2**62] * whole]
    return f"({sign.join(map(str, steps))})"
