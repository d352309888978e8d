"""Turn a file's cells into the numbers and categories that the model was trained on."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._data.dates import ISO_DATE
from ..._data.errors import some_names
from ..._data.levels import plain
from ..._ensemble import Level

MISSING = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
TRUTH = {"false": 0, "true": 1}

_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
_PLAIN = r"(?i)^[+-]?((\d+%s?\d*|%s\d+)(e[+-]?\d+)?|inf|infinity)$"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is about one, or over a thousand
_CORRECT_IT = "Correct it, or if it stands for a missing value, name it with --missing."


class BadCell(ValueError):
    """A cell that cannot be read; whoever knows the file says where it is."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row = row


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise BadCell(0, f"holds {column.type} values; expected numbers or text.") from None


@contextmanager
def _first_row_with(codes: NDArray[Any]) -> Iterator[None]:
    """Where distinct values are read, turn a bad one's position among them into its row."""
    try:
        yield
    except BadCell as bad:
        bad.row = int(np.argmax(codes == bad.row))
        raise


class Notation:
    """How one file writes its numbers and missing values."""

    def __init__(
        self, mark: str | None, separator: str | None, missing: Sequence[str] = ()
    ) -> None:
        self._stated = self._mark = mark
        # Only a file with commas between its cells can be taken to mean 1.234 by 1.234.
        self._usual = "." if separator in (",", None) else None
        self.missing = {*MISSING, *(word.strip().lower() for word in missing)}
        # -999 also stands for -999.0.
        self.missing_numbers = [
            float(word) for word in missing if re.match(_PLAIN % ("[.]", "[.]"), word)
        ]

    def learn_mark(self, cells: pa.Array) -> None:
        """Take the mark from the first number that can be read in only one way, such as 12,5."""
        if self._mark is not None:
            return
        for start in range(0, len(cells), 2**16):
            some = pc.utf8_trim_whitespace(cells[start : start + 2**16].unique())
            shows = pc.match_substring_regex(some, r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$")
            clear = some.filter(pc.and_not(shows, pc.match_substring_regex(some, _AMBIGUOUS)))
            if len(clear):
                self._mark = "," if "," in clear[0].as_py() else "."
                return

    def without_gaps(self, cells: pa.Array) -> pa.Array:
        """Text, trimmed and in lower case, with null for every missing value."""
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        return pc.if_else(pc.is_in(cells, pa.array(self.missing, pa.string())), None, cells)

    def numbers(self, cells: pa.Array) -> NDArray[np.float64]:
        """Text as float64, with NaN where it is missing."""
        values = self._numbers(cells, self._mark or self._usual)
        if self.missing_numbers:
            return np.where(np.isin(values, self.missing_numbers), np.nan, values)
        return values

    def _numbers(self, cells: pa.Array, mark: str | None) -> NDArray[np.float64]:
        if mark == "." and len(self.missing) == len(MISSING):
            with suppress(pa.ArrowInvalid):
                return _floats(cells)
        encoded = cells.dictionary_encode(null_encoding="encode")
        codes = encoded.indices.to_numpy()
        with _first_row_with(codes):
            return self._spelled_numbers(encoded.dictionary, mark)[codes]

    def _spelled_numbers(self, written: pa.Array, mark: str | None) -> NDArray[np.float64]:
        cells = pc.replace_substring(self.without_gaps(written), "\N{MINUS SIGN}", "-")
        for word, number in TRUTH.items():
            cells = pc.if_else(pc.equal(cells, word), str(number), cells)
        point = f"[{mark}]" if mark else "[^\\s\\S]"
        if self._stated:
            group = "[,' \u00a0\u202f]" if mark == "." else "[.' \u00a0\u202f]"
            grouped = pc.match_substring_regex(cells, _GROUPED % (group, point))
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, group, ""), cells)
        row = pc.index(pc.match_substring_regex(cells, _PLAIN % (point, point)), False).as_py()
        if row >= 0:
            raise BadCell(row, self._fault(written[row].as_py()))
        return _floats(pc.replace_substring(cells, ",", "."))

    def _fault(self, cell: str) -> str:
        if not re.fullmatch(r"[+-]?[0-9]+([.,'\s][0-9]+)+", cell.strip()):
            return f"holds {cell[:60]!r}; expected a number. {_CORRECT_IT}"
        if self._stated:
            return f"holds {cell!r}, which is not a number under --decimal '{self._stated}'."
        return (
            f"holds {cell!r}, whose marks could be for decimals or for thousands. Use one decimal "
            "mark throughout, and name it with --decimal . or --decimal ,"
        )


def read_dates(cells: pa.Array, notation: Notation, zone: Any) -> pd.Series:
    """ISO text as times. Any other form could mean two days."""
    texts = pc.utf8_upper(notation.without_gaps(cells))
    is_iso = pc.match_substring_regex(texts, f"^{ISO_DATE.pattern}$").fill_null(True)
    times = pd.to_datetime(
        pc.if_else(is_iso, texts, None).to_pandas(), format="ISO8601", utc=True, errors="coerce"
    )
    present = texts.is_valid().to_numpy(zero_copy_only=False)
    has_zone = pc.match_substring_regex(texts, r":\d\d.*(Z|[-+]\d\d:\d\d)$").fill_null(False)
    wrong = times.isna().to_numpy() | (
        has_zone.to_numpy(zero_copy_only=False) != (zone is not None)
    )
    if (wrong := wrong & present).any():
        row, example = int(np.argmax(wrong)), "2024-03-31" + " 08:00+02:00" * (zone is not None)
        cell = cells[row].as_py()[:60]
        raise BadCell(row, f"holds {cell!r}; expected a date such as {example}. {_CORRECT_IT}")
    return times.dt.tz_convert(zone)


def _floats(column: pa.Array) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


class LevelReader:
    """Reads a column's cells as the model's own levels, so that `NA` and `01` stay as they are."""

    def __init__(
        self, levels: Sequence[Any], notation: Notation, unseen: Callable[[Any], str | None]
    ) -> None:
        """`unseen` hears of each value that is not a level, and may give a reason to refuse it."""
        self._notation, self._unseen = notation, unseen
        # Dates, bands and the like go by their text.
        spelled = {plain(level): level for level in levels}
        self._by_text = {key: level for key, level in spelled.items() if isinstance(key, str)}
        self._by_number = {key: v for key, v in spelled.items() if not isinstance(key, str)}
        self._by_tidy_text = defaultdict(list)
        for text, level in self._by_text.items():
            for spelling in {tidy(text), *_short_forms(level)}:
                self._by_tidy_text[spelling].append(level)
        # Beside a level called None, `none` is more likely that than a missing value.
        resembled = set(map(_loose, self._by_text))
        self._missing = {"", *(word for word in notation.missing if _loose(word) not in resembled)}

    def read(self, column: pa.Array) -> tuple[NDArray[Any], list[Any]]:
        """Indices into a list of values, in which None is a missing one."""
        codes, cells = distinct_cells(column)
        values = []
        with _first_row_with(codes):
            for code, cell in enumerate(cells):
                try:
                    values.append(self._value(cell))
                except BadCell as bad:
                    bad.row = code
                    raise
        return codes, values

    def _value(self, cell: Level | None) -> Any:
        if cell is None:
            return None
        if cell in self._by_number:
            return self._by_number[cell]
        if (written := str(cell)) in self._by_text:
            return self._by_text[written]
        text = tidy(written)
        if len(same := self._by_tidy_text.get(text, [])) == 1:
            return same[0]
        if text.lower() in self._missing:
            return None
        value: Level = text
        if self._by_number:
            value = self._as_number(text) if isinstance(cell, str) else cell
            if value in self._by_number:
                return self._by_number[value]
            if value != value:
                return None
        if fault := self._unseen(value):
            raise BadCell(0, f"holds {written[:60]!r}, {fault}")
        return value

    def _as_number(self, text: str) -> Level:
        if re.fullmatch(r"[+-]?[0-9]{1,30}", text):
            return int(text)
        try:
            return float(self._notation.numbers(pa.array([text]))[0])
        except BadCell:
            if not self._by_text:
                raise
            return text


def distinct_cells(column: pa.Array) -> tuple[NDArray[Any], list[Level | None]]:
    """A column as indices into a list of its plain values, where None is an empty cell."""
    if is_text(column):
        encoded = as_text(column).dictionary_encode(null_encoding="encode")
        return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    if pa.types.is_nested(column.type):
        raise BadCell(0, f"holds {column.type} values; expected numbers or text.")
    values = column.to_pandas(integer_object_nulls=True)
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return codes, [*map(plain, found.tolist())]


def _short_forms(level: Any) -> Iterator[str]:
    """How a file writes a date or a duration that has no time of day."""
    if isinstance(level, datetime | timedelta):
        yield str(level).removesuffix(" 00:00:00")
    if isinstance(level, datetime):
        yield level.isoformat()
    elif isinstance(level, date):
        yield f"{level} 00:00:00"


def new_category(
    where: str, levels: Sequence[Any], keep_unseen: bool
) -> Callable[[Level], str | None]:
    """A new category goes to the model with a warning, unless it looks like a mistyped level."""
    alike = {_loose(level): level for level in levels if isinstance(level, str)}
    warned = False

    def check(value: Level) -> str | None:
        nonlocal warned
        if not keep_unseen and (known := alike.get(_loose(str(value)))) is not None:
            return (
                f"which the model never saw, though it knows {known!r}. Correct it, or pass "
                "--keep-unseen if it is another category."
            )
        if not warned:
            text = f"{where} holds {value!r:.60}, a category that the model never saw."
            text += " If it stands for a missing value, name it with --missing."
            warnings.warn(text, stacklevel=1)
        warned = True
        return None

    return check


def no_other_class(classes: Sequence[Level]) -> Callable[[Level], str]:
    return lambda _: f"but the model's classes are {some_names([str(c) for c in classes])}."


def tidy(text: str) -> str:
    """Text without what a reader cannot see: padding, and how accents are stored."""
    return unicodedata.normalize("NFC", text).strip()


def _loose(text: str) -> str:
    """What is left of a category after a typist or a spreadsheet has been at it."""
    text = unicodedata.normalize("NFKC", text).casefold()
    with suppress(ValueError):
        return repr(float(text.replace(",", ".")))  # 01 saved as 1, or 1 as 1.0
    return "".join(filter(str.isalnum, text)) or text
