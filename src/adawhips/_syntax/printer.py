"""Rules as text. The patterns that decide what needs quotes are the ones the parser reads by."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

from .._data.dates import ISO_DATE, Date
from .._ensemble import Level
from .fields import TermFields

AND = " AND "
EMPTY = "always"

QUOTES = {'"': '"', "'": "'", "`": "`", "\u201c": "\u201d", "\u2018": "\u2019"}
WORDS: dict[str, bool | None] = {"true": True, "false": False, "missing": None, "null": None}
NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

# Keywords look behind for their space: a leading \s+ would rescan every run of spaces.
_SIGNS = r"[<>=≤≥≠∈∉∧&|]|!="
_JOINS = r"(?<!\S)(?:and|or)(?![^\s(])"
NAME_END = re.compile(
    rf"{_SIGNS}|{_JOINS}|(?<!\S)(?:(?:is\s+)?(?:not\s+)?in\s*[({{\[]"
    r"|is\s+(?:not\s+)?(?:missing|null)\b)",
    re.IGNORECASE,
)
VALUE_END = re.compile(rf"{_SIGNS}|{_JOINS}|[,(){{}}\[\]]|(?<!\S)except(?!\S)", re.IGNORECASE)
# A first word that reads as a negation, or a last one that would run into the operator.
_LOOSE_ENDS = re.compile(r"^(?:\(|not\b)|(?<!\S)(?:not|is|in)$", re.IGNORECASE)


def _needs_quotes(text: str, end: re.Pattern[str]) -> bool:
    return (
        not text.isprintable()
        or "" in text.split(" ")
        or text[0] in QUOTES
        or bool(NUMBER.fullmatch(text) or end.search(text))
    )


def _quoted(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) + '"'


@lru_cache(maxsize=16384)
def name_text(name: str) -> str:
    """A column name, in quotes only if it needs them."""
    lopsided = name.count("(") != name.count(")")  # readable by the parser, but not by eye
    misread = _LOOSE_ENDS.search(name) or ISO_DATE.fullmatch(name)
    if lopsided or misread or _needs_quotes(name, NAME_END):
        return _quoted(name)
    return name


@lru_cache(maxsize=16384)
def _level_text(level: str) -> str:
    return _quoted(level) if level.lower() in WORDS or _needs_quotes(level, VALUE_END) else level


def value_text(value: Level | None) -> str:
    """A level, a date or a number as it stands in a rule. A number is never rounded."""
    if isinstance(value, Date):
        return repr(value)
    if isinstance(value, float):
        return float.__repr__(value).removesuffix(".0")
    if isinstance(value, str):
        return _level_text(value)
    return "missing" if value is None else str(value)


def term_text(term: TermFields) -> str:
    """A term as it stands inside a rule."""
    name, op, value = name_text(term.feature), term.op, term.value
    if isinstance(value, float):
        text = f"{name} {op} {value_text(value)}"
    elif value is None:
        text = f"{name} {op}"
    elif len(value) == 1:
        text = f"{name} {'=' if op == 'in' else '!='} {value_text(value[0])}"
    else:
        text = f"{name} {op} {{{', '.join(map(value_text, value))}}}"
    tail = " or missing" if term.missing and value is not None else ""
    if term.exception is not None:
        word = "or" if term.passes_level(term.exception) else "except"
        tail = f" {word} {value_text(term.exception)}{tail}"
    return f"({text}{tail})" if tail else text


def _forms_interval(lower: TermFields, upper: TermFields) -> bool:
    """Whether two neighbouring terms print as one interval."""
    return (
        lower.feature == upper.feature
        and lower.op in (">", ">=")
        and upper.op in ("<=", "<")
        and lower.missing == upper.missing
        and lower.exception is None
        and upper.exception is None
    )


def _bounds_text(lower: TermFields, upper: TermFields) -> str:
    """Two terms that form an interval, as `40 < age <= 65`."""
    low, high = value_text(cast(float, lower.value)), value_text(cast(float, upper.value))
    text = f"{low} {'<' if lower.op == '>' else '<='} {name_text(lower.feature)} {upper.op} {high}"
    return f"({text} or missing)" if lower.missing else text


def rule_text(terms: Sequence[TermFields], texts: Sequence[str] | None = None) -> str:
    """Terms joined by AND, with neighbouring bounds on one column as an interval.

    A caller that prints many rules of the same terms passes each one's `term_text` as `texts`.
    """
    conditions: list[str] = []
    previous = None
    for term, text in zip(terms, map(term_text, terms) if texts is None else texts, strict=True):
        if previous is not None and _forms_interval(previous, term):
            conditions[-1] = _bounds_text(previous, term)
        else:
            conditions.append(text)
        previous = term
    return AND.join(conditions) or EMPTY
