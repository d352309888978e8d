"""Reads a rule from text, in one pass and without recursion. docs/rules.md has the grammar."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Generic, TypeVar

from .._data.dates import ISO_DATE, Date
from .._ensemble import Level
from .fields import COMPARISONS, MISSING_OPS, TermFields
from .printer import EMPTY, NAME_END, NUMBER, QUOTES, VALUE_END, WORDS

MAX_LENGTH = 1_000_000
T = TypeVar("T", bound=TermFields)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.DOTALL)


# Longer signs come before their prefixes.
_OPERATORS = {
    "!=": _pattern("!=|<>|≠"),
    "<=": _pattern("<=|≤"),
    ">=": _pattern(">=|≥"),
    "<": _pattern("<"),
    ">": _pattern(">"),
    "=": _pattern("==?"),
    "in": _pattern(r"(?:is\s+)?in\b|∈"),
    "not in": _pattern(r"(?:is\s+)?not\s+in\b|∉"),
    "is missing": _pattern(r"is\s+(?:missing|null)\b"),
    "is not missing": _pattern(r"is\s+not\s+(?:missing|null)\b"),
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_BRACKETS = {"{": "}", "(": ")", "[": "]"}
_SPACE = _pattern(r"\s*")
_AND = _pattern(r"and\b|&&?|∧")
_OR = _pattern(r"or\b")
_NOT = _pattern(r"not\b")
_EXCEPT = _pattern(r"except\b")
_OR_MISSING = _pattern(r"or\s+(?:is\s+)?(?:missing|null)\b")
_LONE_NUMBER = _pattern(rf"(?:{NUMBER.pattern})\s*(?:$|[)&∧]|(?:and|or|except)\b)")
_QUOTED = {
    opening: _pattern(rf"{opening}((?:[^{closing}\\]|\\.)*){closing}")
    for opening, closing in QUOTES.items()
}
_ESCAPE = re.compile(
    r"""\\(?:[\\"'nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})"""
)


def parse_terms(text: str, make: Callable[..., T]) -> list[T]:
    """The terms of a rule, each built by `make(feature, op, value, missing, exception)`."""
    if not isinstance(text, str):
        raise ValueError(f"The rule is a {type(text).__name__}; expected text, such as 'age > 60'.")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"The rule has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return [] if text.strip().lower() == EMPTY else _Parser(text, make).rule()


class _Parser(Generic[T]):
    def __init__(self, text: str, make: Callable[..., T]) -> None:
        self.text, self.make = text, make
        self.start = 0  # of the name or value that was read last
        self.move(0)

    def move(self, to: int) -> None:
        space = _SPACE.match(self.text, to)
        self.at: int = space.end() if space else to

    def take(self, token: re.Pattern[str] | str) -> bool:
        """Step over `token` if it comes next."""
        if isinstance(token, str):
            end = self.at + len(token) if self.text.startswith(token, self.at) else None
        else:
            end = match.end() if (match := token.match(self.text, self.at)) else None
        if end is not None:
            self.move(end)
        return end is not None

    def error(self, expected: str, at: int | None = None) -> ValueError:
        at = self.at if at is None else at
        found = repr(self.text[at : at + 30]) if at < len(self.text) else "the end"
        return ValueError(
            f"Cannot read the rule at character {at + 1}: found {found}; expected {expected}. A "
            "rule looks like: age > 60 AND ward in {ICU, ER}. Put a name or a level in quotes if "
            "it holds signs or keywords."
        )

    def rule(self) -> list[T]:
        # With AND as the only connective, brackets need only be counted.
        terms: list[T] = []
        depth = 0
        while True:
            while self.take("("):
                depth += 1
            terms += self.widened(self.condition())
            while depth and self.take(")"):
                depth -= 1
            if not self.take(_AND):
                break
        if depth or self.at < len(self.text):
            raise self.error("AND or ')'" if depth else "AND or the end")
        return terms

    def condition(self) -> list[T]:
        first, start = self.name(), self.start
        op = self.operator()
        if (
            op in COMPARISONS
            and ISO_DATE.match(self.text, start)
            and ISO_DATE.fullmatch(str(first))
        ):
            # Beside a number, a bare date can only be the name of a column.
            first = first if _LONE_NUMBER.match(self.text, self.at) else self.date(str(first))
        if isinstance(first, str):
            return [self.term(first, op)]
        if op not in COMPARISONS or not isinstance(name := self.name(), str):
            raise self.error("a column name on one side (in quotes if it is a number)", start)
        terms = [self.make(name, _MIRRORED[op], first)]
        if self.text.startswith(("<", ">", "≤", "≥"), self.at):
            start, second = self.at, self.operator()
            if second[0] != op[0]:
                raise self.error("both signs of an interval to point the same way", start)
            terms.append(self.term(name, second))
        return terms if op[0] == "<" else terms[::-1]

    def operator(self) -> str:
        for op, pattern in _OPERATORS.items():
            if self.take(pattern):
                return op
        raise self.error(f"one of {', '.join(_OPERATORS)}")

    def term(self, name: str, op: str) -> T:
        if op in COMPARISONS:
            return self.make(name, op, self.bound())
        if op in MISSING_OPS:
            return self.make(name, op)
        values = [self.value()] if op in ("=", "!=") else self.values()
        inside = op in ("=", "in")
        levels = tuple(value for value in values if value is not None)
        return self.make(name, "in" if inside else "not in", levels, inside and None in values)

    def widened(self, terms: list[T]) -> list[T]:
        """Apply a closing `or 0`, `except 0` or `or missing` to a condition."""
        missing = self.take(_OR_MISSING)
        if not missing and ((passes := self.take(_OR)) or self.take(_EXCEPT)):
            number = self.number(
                "'missing' or a number; OR cannot join conditions, but `in {a, b}` lists levels"
                if passes
                else "a number"
            )
            terms = [
                term
                if term.passes_level(number) == passes
                else self.make(term.feature, term.op, term.value, term.missing, number)
                for term in terms
            ]
            missing = self.take(_OR_MISSING)
        return [self.or_missing(term) for term in terms] if missing else terms

    def or_missing(self, term: T) -> T:
        # Every value passes `is not missing or missing`, as it does `not in {} or missing`.
        op, value = ("not in", ()) if term.op == "is not missing" else (term.op, term.value)
        return self.make(term.feature, op, value, True, term.exception)

    def word(self, end: re.Pattern[str], expected: str) -> tuple[str, bool]:
        """The text in quotes, or the bare text up to `end`; and whether it was in quotes."""
        self.start = start = self.at
        if pattern := _QUOTED.get(self.text[start : start + 1]):
            if not (match := pattern.match(self.text, start)):
                raise self.error("a closing quote")
            self.move(match.end())
            return _ESCAPE.sub(lambda m: m[0].encode().decode("unicode_escape"), match[1]), True
        stop = match.start() if (match := end.search(self.text, start)) else len(self.text)
        if stop == start:
            raise self.error(expected)
        self.move(stop)
        return self.text[start:stop].rstrip(), False

    def name(self) -> str | float:
        """A column name, or the number that opens an interval."""
        if _NOT.match(self.text, self.at):
            raise self.error("a column name; in place of NOT, reverse the operator")
        text, quoted = self.word(NAME_END, "a column name")
        return text if quoted or not NUMBER.fullmatch(text) else self.numeral(text)

    def value(self, expected: str = "a value") -> Level | None:
        text, quoted = self.word(VALUE_END, expected)
        if quoted:
            return text
        return self.numeral(text) if NUMBER.fullmatch(text) else WORDS.get(text.lower(), text)

    def values(self) -> list[Level | None]:
        closing = next((end for start, end in _BRACKETS.items() if self.take(start)), None)
        if closing is None:
            raise self.error("a list, such as {a, b}")
        values = []
        while not self.take(closing):
            values.append(self.value())
            if not self.take(",") and not self.text.startswith(closing, self.at):
                raise self.error(f"',' or '{closing}'")
        return values

    def bound(self) -> float:
        start, value = self.at, self.value("a number")
        if isinstance(value, str) and ISO_DATE.fullmatch(value):
            return self.date(value)
        self.move(start)
        return self.number("a number, or a date such as 2024-03-31")

    def date(self, text: str) -> Date:
        try:
            return Date.of(text)
        except ValueError as error:
            raise self.error(f"a date in the calendar ({error})", self.start) from None

    def number(self, expected: str) -> float:
        value = self.value(expected)
        if value is None or isinstance(value, str | bool):
            raise self.error(expected, self.start)
        return value

    def numeral(self, text: str) -> float:
        text = text.replace("\u2212", "-")
        if len(text) > 400 or abs(float(text)) == float("inf"):
            raise self.error("a number that fits in float64", self.start)
        return int(text) if text.lstrip("+-").isdigit() else float(text)
