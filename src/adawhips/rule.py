"""A rule: terms joined by AND, with one meaning as text, JSON, SQL and a row mask."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data.dates import Date
from ._data.source import Source
from ._syntax.json_members import NULL, NUMBER, SCALAR, checked, damaged, member
from ._syntax.parser import parse_terms
from ._syntax.printer import rule_text
from ._syntax.sql import rule_sql
from .term import Term, column_positions


@dataclass(frozen=True, slots=True, init=False, eq=False)
class Rule:
    """The rows that pass every one of `terms`. A rule with no terms covers every row.

    Rules with the same terms are equal, whatever their order.
    """

    terms: tuple[Term, ...]

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        if isinstance(terms, str):
            raise TypeError("Rule got text; expected Term objects. For text, use Rule.parse.")
        object.__setattr__(self, "terms", tuple(terms))
        for term in self.terms:
            if not isinstance(term, Term):
                raise TypeError(f"Rule got {reprlib.repr(term)} as a term; expected a Term.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return NotImplemented
        return self.terms == other.terms or set(self.terms) == set(other.terms)

    def __hash__(self) -> int:
        return hash(frozenset(self.terms))

    def __str__(self) -> str:
        return rule_text(self.terms)

    @classmethod
    def parse(cls, text: str) -> Rule:
        """Read what `str(rule)` prints, or what a person types: `age > 60 and sex = F`.

        Nothing is evaluated. Any other text, or more than a million characters, raises ValueError.
        """
        return cls(parse_terms(text, Term))

    def covers(self, X: Any, *, feature_names: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """Which rows of a table pass every term.

        A frame's columns are found by name, and extra ones are ignored. Those of an array or a
        sparse matrix are found by `feature_names`, else by each term's `position`, else by the
        pattern x0, x1, ... An absent sparse entry is 0.
        """
        source = Source(X)
        covered = np.ones(source.n_rows, dtype=np.bool_)
        positions = column_positions(self.terms, source, feature_names)
        for term, position in zip(self.terms, positions, strict=True):
            covered &= term.mask(source, position)
        return covered

    def to_sql(self, *, table: str | None = None, dialect: str | None = None) -> str:
        """A WHERE condition that selects what `covers` does. Never NULL.

        `table` qualifies each column. SQLite then refuses a column that the table lacks, where it
        would otherwise read the quoted name as a piece of text. SQLite, DuckDB and PostgreSQL all
        run the result; a `dialect` of "sqlite", "duckdb" or "postgresql" gives shorter SQL for one.
        """
        return rule_sql(self.terms, table, dialect)

    def to_dict(self) -> dict[str, Any]:
        """JSON-ready terms, with the rule's text for readers."""
        return {"text": str(self), "terms": [term_dict(term) for term in self.terms]}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Rule:
        """Read what `to_dict` gives. A `text` is optional, but must say what the terms say."""
        rule = cls(map(_read_term, member(data, "terms", list)))
        # Parsed only if it differs: what needs quotes depends on Python's Unicode tables.
        if "text" in data and data["text"] != str(rule) and cls.parse(data["text"]) != rule:
            raise damaged("the rule's text", data["text"], f"its terms, {reprlib.repr(str(rule))}")
        return rule


def term_dict(term: Term) -> dict[str, Any]:
    value = str(term.value) if isinstance(term.value, Date) else term.value
    return {
        "feature": term.feature,
        "op": term.op,
        "value": list(value) if isinstance(value, tuple) else value,
        "missing": term.missing,
        "exception": term.exception,
        "position": term.position,
    }


def _read_term(data: Any) -> Term:
    value = member(data, "value", *NUMBER, str, list, NULL)
    if isinstance(value, str):
        try:
            value = Date.of(value)
        except ValueError:
            raise damaged("'value'", value, "a number, a date, a list or null") from None
    elif isinstance(value, list):
        value = tuple(checked(level, "a level", *SCALAR) for level in value)
    try:
        term = Term(
            member(data, "feature", str),
            member(data, "op", str),
            value,
            member(data, "missing", bool),
            member(data, "exception", *NUMBER, NULL),
            member(data, "position", int, NULL),
        )
    except TypeError as error:
        raise ValueError(str(error)) from None
    if term.missing != data["missing"]:
        raise damaged("'missing'", data["missing"], f"the opposite beside '{term.op}'")
    return term
