"""Rules as SQL conditions that mean the same in SQLite, DuckDB and PostgreSQL."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

from .._data.dates import ISO_DATE, MICROSECOND, Date
from .._ensemble import Level
from .fields import TermFields

DIALECTS = ("sqlite", "duckdb", "postgresql")
# In SQLite, a column named "true" or "false" takes the place of the keyword.
_TRUTH = {True: "1 = 1", False: "1 = 0"}
_EXACT = 2**53  # float64 holds every integer up to here
# The text of a timedelta, as pandas and Python write it.
_DURATION = re.compile(r"(?:(-?\d{1,8}) days?,? \+?)?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)", re.ASCII)


def rule_sql(terms: Sequence[TermFields], table: str | None, dialect: str | None = None) -> str:
    if dialect is not None and dialect not in DIALECTS:
        raise ValueError(
            f"dialect is {dialect!r}; expected one of {', '.join(DIALECTS)}. Leave it out for SQL "
            "that all of them run."
        )
    prefix = "" if table is None else _quoted(table, '"') + "."
    parts = [_term_sql(t, _ColumnSql(prefix + _quoted(t.feature, '"'), dialect)) for t in terms]
    return " AND ".join(parts) or _TRUTH[True]


@dataclass(frozen=True)
class _ColumnSql:
    """Expressions on a column whose type in the database is unknown."""

    name: str  # quoted
    dialect: str | None

    def words(self, sqlite: str, others: str) -> str:
        """Words that SQLite spells differently. Never pass a user's text: it could end a comment.

        Comments nest in DuckDB and PostgreSQL but not in SQLite, so each reads only its own words.
        """
        if self.dialect is None:
            return f"/* /* SQLite: */ {sqlite} -- others: */ {others}\n"
        return sqlite if self.dialect == "sqlite" else others

    @property
    def text(self) -> str:
        return f"CAST({self.name} AS TEXT)"

    @property
    def kind(self) -> str:
        return f"CAST({self.words('typeof', 'pg_typeof')}({self.name}) AS TEXT)"

    def number(self, may_be_boolean: bool) -> str:
        """The value as float64, so that the column's type does not set the precision."""
        value = self.name
        if may_be_boolean and self.dialect in (None, "postgresql"):
            # PostgreSQL refuses a cast from boolean to a float, even in a branch that never runs.
            other = f"CAST({value} AS {self.words('DOUBLE', 'TEXT')})"
            value = f"CASE {self.text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {other} END"
        # DuckDB and PostgreSQL rank NaN above every number. SQLite has none.
        return f"NULLIF(CAST({value} AS DOUBLE PRECISION), 'NaN')"

    @property
    def is_missing(self) -> str:
        """NULL or NaN. The text 'nan' is a level like any other."""
        if self.dialect == "sqlite":
            return f"({self.name} IS NULL)"
        return (
            f"({self.name} IS NULL OR (lower({self.text}) IN ('nan', '-nan') AND {self.kind} IN "
            "('real', 'float', 'double', 'double precision', 'numeric')))"
        )

    def is_among(self, texts: Sequence[str]) -> str:
        """Compares bytes, since the column's own collation may ignore case."""
        collation = self.words("BINARY", '"C"')
        test = f"{self.text} COLLATE {collation} IN {_listed(texts)}"
        # Each database prints times in its own way, but reads a bare literal as the column's type.
        if all(map(ISO_DATE.fullmatch, texts)):
            return f"({test} OR {self.name} IN {_listed(texts)})"
        if all(map(_DURATION.fullmatch, texts)):
            intervals = [*map(_interval, texts)]
            # SQLite may hold a count of some unknown unit. A bad JSON path is its way to raise.
            refuse = self.words("json_extract('{}', 'Store durations as text')", "NULL")
            return (
                f"CASE WHEN {self.kind} = 'integer' THEN {refuse} "
                f"ELSE {test} OR {self.name} IN {_listed(intervals)} END"
            )
        return test


def _term_sql(term: TermFields, column: _ColumnSql) -> str:
    number = column.number(_may_read_booleans(term))
    if isinstance(term.value, Date):
        test = f"{column.name} {_date_bound(term.op, term.value)}"
    elif isinstance(term.value, float):
        test = f"{number} {term.op} {_number(term.value)}"
    elif term.levels:
        test = _levels_sql(term.levels, column, number)
        test = test if term.op == "in" else f"NOT ({test})"
    elif term.exception is not None:
        test = f"{number} {'=' if term.missing else '<>'} {_number(term.exception)}"
    elif term.value is None:
        return column.is_missing if term.missing else f"(NOT {column.is_missing})"
    else:  # an empty list: every row passes, or none
        return _TRUTH[term.missing]
    if term.exception is not None and term.value is not None:
        joint = "OR {} =" if term.passes_level(term.exception) else "AND {} <>"
        test += f" {joint.format(number)} {_number(term.exception)}"
    return f"COALESCE({test}, {_TRUTH[term.missing]})"


def _may_read_booleans(term: TermFields) -> bool:
    """Whether the term is one that is written for a yes-or-no column.

    Such a term reads its column through text, which keeps any float on its side of these numbers.
    """
    if term.exception not in (None, 0, 1) or isinstance(term.value, Date):
        return False
    if isinstance(term.value, float):
        return term.value in (0, 0.5, 1) and term.passes_level(0) != term.passes_level(1)
    return set(term.levels) <= {0, 1}


def _levels_sql(levels: Sequence[Level], column: _ColumnSql, number: str) -> str:
    texts = [level for level in levels if isinstance(level, str)]
    if len(texts) == len(levels):
        return column.is_among(texts)
    if all(isinstance(v, float) or (isinstance(v, int) and abs(v) < _EXACT) for v in levels):
        return f"{number} IN {_listed(levels)}"
    # Integers that no float holds, or numbers beside text, which only SQLite keeps in one column.
    value = f"{column.name} {column.words('COLLATE BINARY', '')}" if texts else column.name
    return f"CASE WHEN NOT {column.is_missing} THEN {value} IN {_listed(levels)} END"


def _interval(text: str) -> str:
    """A duration with one sign throughout: "-1 days +23:00:00" is not minus an hour everywhere."""
    days, hours, minutes, seconds = (float(part or 0) for part in _DURATION.findall(text)[0])
    length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    whole_days, rest = divmod(abs(length), timedelta(days=1))
    sign = "-" if length < timedelta(0) else ""
    return f"{sign}{whole_days} days {sign}{rest}" if whole_days else f"{sign}{rest}"


def _date_bound(op: str, bound: Date) -> str:
    """Always `<=` or `>`, to the microsecond: only those stay right where a DATE column cuts the
    time off the literal, and where SQLite compares it with shorter text."""
    last = bound.to_datetime() - MICROSECOND * (op in ("<", ">="))
    return f"{'<=' if '<' in op else '>'} '{last.isoformat(' ', 'microseconds')}+00:00'"


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"{text!r} holds a NUL character, which SQL cannot spell. Rename it.")
    return quote + text.replace(quote, quote * 2) + quote


def _listed(levels: Sequence[Level]) -> str:
    return f"({', '.join(map(_level, levels))})"


def _level(level: Level) -> str:
    if isinstance(level, str):
        return _quoted(level, "'")
    return _number(level) if isinstance(level, float) else str(int(level))


def _number(value: float) -> str:
    """An expression that all three databases evaluate to exactly this float64.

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
