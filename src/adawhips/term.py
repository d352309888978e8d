"""One condition on one column."""

from __future__ import annotations

import math
import operator
import reprlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data.dates import Date, as_days
from ._data.levels import plain
from ._data.source import Source, as_numbers, is_numbered
from ._ensemble import Level
from ._syntax.fields import COMPARISONS, MISSING_OPS, SET_OPS
from ._syntax.printer import term_text, value_text

OPS = (*COMPARISONS, *SET_OPS, *MISSING_OPS)

_set = object.__setattr__
_LARGEST = sys.float_info.max


@dataclass(frozen=True, slots=True)
class Term:
    """A condition such as `age > 65`, `ward in {ER, ICU}` or `bmi is missing`.

    `value` is a finite float for a comparison, a sorted tuple of levels for `in` and `not in`,
    and None otherwise. A missing value passes only if `missing` is true, whatever the operator.
    Numbers are compared in float64. Levels match as in Python: 1, 1.0 and True are one level,
    and the text "1" is another. A comparison also takes a date or a datetime, which it keeps as a
    float that counts days since 1970 and prints as the date; `value.to_datetime()` gives it back.
    """

    feature: str
    op: str  # <=, >, <, >=, in, not in, is missing, is not missing
    value: float | tuple[Level, ...] | None = None
    missing: bool = False  # whether a missing value passes
    exception: float | None = None  # one number for which the comparison is reversed
    position: int | None = field(default=None, compare=False)  # its column in a bare array

    def __post_init__(self) -> None:
        # Thousands are made per batch, so a field that is already right costs one test.
        op, value, position = self.op, self.value, self.position
        if type(self.feature) is not str:
            _set(self, "feature", str(self._typed("feature", str, "a column name, as text")))
        if type(op) is not str or op not in OPS:
            if not isinstance(op, str) or op not in OPS:
                raise ValueError(self._fault("op", op, f"one of {', '.join(OPS)}"))
            _set(self, "op", str(op))
        if type(self.missing) is not bool:
            _set(self, "missing", bool(self._typed("missing", np.bool_, "True or False")))
        if position is not None and (type(position) is not int or position < 0):
            if not isinstance(position, Integral) or type(position) is bool or position < 0:
                raise ValueError(self._fault("position", position, "a column number from 0"))
            _set(self, "position", operator.index(position))
        if self.exception is not None:
            _set(self, "exception", self._finite("exception"))
        if op in COMPARISONS:
            if type(value) is not float or not 0 < abs(value) <= _LARGEST:
                is_date = isinstance(value, Date | date | np.datetime64)
                _set(self, "value", self._date() if is_date else self._finite("value"))
        elif op in SET_OPS:
            self._normalise_levels()
        elif value is None:
            _set(self, "missing", op == "is missing")
        else:
            raise ValueError(self._fault("value", value, f"None, as '{op}' takes no value"))

    def _fault(self, name: str, found: Any, expected: str) -> str:
        return (
            f"The term on {reprlib.repr(self.feature)} has {reprlib.repr(found)} as its {name}; "
            f"expected {expected}."
        )

    def _typed(self, name: str, kind: Any, expected: str) -> Any:
        found = getattr(self, name)
        if not isinstance(found, kind):
            raise TypeError(self._fault(name, found, expected))
        return found

    def _finite(self, name: str) -> float:
        number = self._typed(name, Real, "a number")
        try:
            if math.isfinite(number):
                return float(number) + 0.0  # -0.0 would print as -0
        except OverflowError:
            pass
        raise ValueError(self._fault(name, number, "a finite number"))

    def _date(self) -> Date:
        if self.exception is not None:
            raise ValueError(self._fault("exception", self.exception, "None beside a date"))
        return Date.of(self.value)

    def _normalise_levels(self) -> None:
        given: Any = self.value
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            raise TypeError(self._fault("value", given, "a collection of levels, such as ['a']"))
        levels: set[Level] = set()
        for level in map(plain, given):
            if level is None or not (isinstance(level, str) or abs(level) <= _LARGEST):
                expected = "text, a finite number or a boolean (missing=True lets gaps pass)"
                raise ValueError(self._fault("level", level, expected))
            levels.add(level)
        if self.exception is not None:
            levels ^= {self.exception}
            _set(self, "exception", None)
        if not levels and self.missing == (self.op == "in"):
            _set(self, "op", "is missing" if self.missing else "is not missing")
            _set(self, "value", None)
        else:
            _set(self, "value", tuple(sorted(levels, key=lambda v: (isinstance(v, str), v))))

    def __str__(self) -> str:
        return term_text(self)

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels that `in` or `not in` lists; none for any other operator."""
        return self.value if isinstance(self.value, tuple) else ()

    def passes_numbers(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of these numbers pass. NaN is a missing value."""
        values = np.asarray(values, dtype=np.float64)
        gaps = np.isnan(values)
        if self.op in COMPARISONS:
            passes = COMPARISONS[self.op](values, self.value)
        elif self.op in SET_OPS:
            if any(isinstance(level, str) for level in self.levels):
                self.check_levels(np.unique(values[~gaps]).tolist())
            exact = [v for v in self.levels if not isinstance(v, str) and float(v) == v]
            passes = np.isin(values, np.array(exact, dtype=np.float64), invert=self.op != "in")
        else:
            passes = np.full(values.shape, not self.missing)
        if self.exception is not None:
            passes ^= values == self.exception
        return passes | gaps if self.missing else passes & ~gaps

    def passes_levels(self, values: Sequence[Level | None]) -> NDArray[np.bool_]:
        """Which of these plain values pass. None is a missing value."""
        if self._reads_numbers:
            read = as_days if isinstance(self.value, Date) else as_numbers
            numbers = read(np.array(values, dtype=object), f"The column {self.feature!r}")
            return self.passes_numbers(numbers)
        # `is missing` is `in` with no levels. A hash set, since both lists can be long.
        listed, inside = frozenset(self.levels), self.op in ("in", "is missing")
        passes = [self.missing if v is None else (v in listed) == inside for v in values]
        return np.array(passes, dtype=np.bool_)

    def passes_level(self, value: Level | None) -> bool:
        return bool(self.passes_levels([value])[0])

    def check_levels(self, found: Iterable[Level | None]) -> None:
        """Refuse a column whose values are text where the term lists numbers, or the reverse."""
        values = [value for value in found if value is not None]
        kinds = {isinstance(value, str) for value in values}
        if len(kinds) != 1:
            return
        is_text = kinds.pop()
        strays = [level for level in self.levels if isinstance(level, str) != is_text]
        if strays and len(strays) < len(self.levels):
            # A list of both kinds is wrong only where it misses a level by its kind alone.
            spelled = set(map(_as_written, values))
            strays = [level for level in strays if _as_written(level) in spelled]
        if strays:
            kind, mend = ("text", "Put the level in quotes") if is_text else ("numbers", "Use one")
            raise ValueError(
                f"The rule compares {self.feature!r} with {reprlib.repr(strays[0])}, but that "
                f"column holds {kind}, such as {reprlib.repr(values[0])}. {mend} in the rule, or "
                "convert the column."
            )

    @property
    def _reads_numbers(self) -> bool:
        return self.op in COMPARISONS or self.exception is not None

    def mask(self, source: Source, position: int) -> NDArray[np.bool_]:
        """Which rows pass, given the column of `source` to read."""
        if self._reads_numbers and not isinstance(self.value, Date):
            return self.passes_numbers(source.numbers(position))
        codes, found = source.codes(position)
        self.check_levels(found)
        return self.passes_levels(found)[codes]

    def covers(self, X: Any, *, feature_names: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """Which rows of a table pass. Columns are found as in `Rule.covers`."""
        source = Source(X)
        return self.mask(source, column_positions([self], source, feature_names)[0])

    def holds(self, value: Any) -> bool:
        """Whether one value passes. None, NaN, NA and NaT are missing values."""
        level = value if isinstance(value, Date) else plain(value)
        self.check_levels([level])
        return self.passes_level(level)


def _as_written(level: Level) -> str:
    return level if isinstance(level, str) else value_text(level)


def column_positions(
    terms: Sequence[Term], source: Source, feature_names: Sequence[str] | None = None
) -> list[int]:
    """The column of `source` that each term reads.

    A frame's columns go by name. Those of a bare array, or of a frame that pandas merely numbered,
    go by `feature_names`, else by the term's `position`, else by the pattern x0, x1, ...
    """
    wanted = [term.feature for term in terms]
    if source.names is not None:
        has_them = feature_names is None and set(wanted) <= set(source.names)
        if has_them or not is_numbered(source.names):
            return source.positions(wanted)
    if feature_names is None:
        return [_bare_position(term, source) for term in terms]
    if isinstance(feature_names, str) or len(feature_names) != source.n_columns:
        raise ValueError(
            f"feature_names is {reprlib.repr(feature_names)}, but {source.what} has "
            f"{source.n_columns} columns; expected a list with one name for each."
        )
    names = tuple(map(str, feature_names))
    return Source(np.empty((0, len(names))), "feature_names", names).positions(wanted)


def _bare_position(term: Term, source: Source) -> int:
    position, digits = term.position, term.feature[1:]
    if position is None:
        if not (digits.isdecimal() and len(digits) < 19 and term.feature == f"x{int(digits)}"):
            raise ValueError(
                f"{source.what} has no column names, so {term.feature!r} cannot be found in it. "
                "Pass a data frame, or feature_names."
            )
        position = int(digits)
    if position >= source.n_columns:
        raise ValueError(
            f"The rule reads {term.feature!r} from column {position}, but {source.what} has "
            f"{source.n_columns} columns. Pass the columns that the model was fitted on."
        )
    return position
