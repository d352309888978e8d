"""Turn a file's cells into the numbers and categories that the model was trained on."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._data.source import _some
from ..._ensemble import Level

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
TRUTH = {"false": 0, "true": 1}

_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
_PLAIN = r"(?i)^[+-]?((\d+%s?\d*|%s\d+)(e[+-]?\d+)?|inf|infinity)$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is about one, or over a thousand


class BadCell(ValueError):
    """A cell that cannot be read; whoever knows the file says where it is."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row = row


def as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise BadCell(0, f"holds {column.type} values; expected numbers or text.") from None


class Numbers:
    """Reads the numbers of one file, which all have the same decimal mark."""

    def __init__(self, stated: str | None, separator: str | None) -> None:
        self._stated = stated
        self._mark = stated
        # Only a file with commas between its cells can be taken to mean 1.234 by 1.234.
        self._usual = "." if separator in (",", None) else None

    def learn(self, columns: Sequence[pa.Array]) -> None:
        """Take the mark from the first number that can be read in only one way, such as 12,5."""
        for column in columns:
            if self._mark is None and column.type == pa.string():
                cells = pc.utf8_trim_whitespace(column.unique())
                shows = pc.match_substring_regex(cells, r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$")
                clear = cells.filter(pc.and_not(shows, pc.match_substring_regex(cells, _EITHER)))
                if len(clear):
                    self._mark = "," if "," in clear[0].as_py() else "."

    def read(self, column: pa.Array) -> NDArray[np.float64]:
        """A column as float64, with NaN where it is missing."""
        kind = column.type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind):
            return _floats(column)
        column = as_text(column)
        mark = self._mark or self._usual
        if mark == ".":
            with suppress(pa.ArrowInvalid):
                return _floats(column)
        encoded = column.dictionary_encode(null_encoding="encode")
        codes = encoded.indices.to_numpy()
        try:
            return self._spelled(encoded.dictionary, mark)[codes]
        except BadCell as bad:
            bad.row = int(np.argmax(codes == bad.row))
            raise

    def _spelled(self, written: pa.Array, mark: str | None) -> NDArray[np.float64]:
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(written))
        cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
        cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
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
            return f"holds {cell[:60]!r}; expected a number. Correct it, or leave it empty."
        if self._stated:
            return f"holds {cell!r}, which is not a number under --decimal '{self._stated}'."
        return (
            f"holds {cell!r}, whose marks could be for decimals or for thousands. Use one decimal "
            "mark throughout, and name it with --decimal . or --decimal ,"
        )


def _floats(column: pa.Array) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


class Categories:
    """Reads a column's cells as the model's own levels, so that `NA` and `01` stay as they are."""

    def __init__(
        self, levels: Sequence[Level], numbers: Numbers, unseen: Callable[[Level], str | None]
    ) -> None:
        """`unseen` hears of each value that is not a level, and may give a reason to refuse it."""
        self._numbers, self._unseen = numbers, unseen
        self._texts = [level for level in levels if isinstance(level, str)]
        self._exact = set(self._texts)
        self._by_number = {level: level for level in levels if not isinstance(level, str)}
        self._tidy = defaultdict(list)
        for level in self._texts:
            self._tidy[_tidy(level)].append(level)
        # Beside a level called None, `none` is more likely that than a missing value.
        resembled = set(map(_loose, self._texts))
        self._missing = {"", *(word for word in MISSING if _loose(word) not in resembled)}

    def read(self, column: pa.Array) -> tuple[NDArray[Any], list[Level | None]]:
        """Indices into a list of values, in which None is a missing one."""
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
        encoded = as_text(column).dictionary_encode(null_encoding="encode")
        codes, values = encoded.indices.to_numpy(), []
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(self._value(cell or ""))
            except BadCell as bad:
                bad.row = int(np.argmax(codes == code))
                raise
        return codes, values

    def _value(self, cell: str) -> Level | None:
        if cell in self._exact:
            return cell
        text = _tidy(cell)
        if len(same := self._tidy.get(text, [])) == 1:
            return same[0]
        if text.lower() in self._missing:
            return None
        value: Level = text
        if self._by_number:
            try:
                number = float(self._numbers.read(pa.array([text]))[0])
            except BadCell:
                if not self._texts:
                    raise
            else:
                value = int(text) if re.fullmatch(r"[+-]?[0-9]+", text) else number
                if value in self._by_number:
                    return self._by_number[value]
        if fault := self._unseen(value):
            raise BadCell(0, f"holds {cell[:60]!r}, {fault}")
        return value


def new_category(
    where: str, levels: Sequence[Level], keep_unseen: bool
) -> Callable[[Level], str | None]:
    """A new category goes to the model with a warning, unless it looks like a mistyped level."""
    alike = {_loose(level): level for level in levels if isinstance(level, str)}

    warned = not levels  # free text is always new

    def check(value: Level) -> str | None:
        nonlocal warned
        if not keep_unseen and (known := alike.get(_loose(str(value)))) is not None:
            return (
                f"which the model never saw, though it knows {known!r}. Correct it, or pass "
                "--keep-unseen if it is another category."
            )
        if not warned:
            text = f"{where} holds {value!r:.60}, a category that the model never saw."
            warnings.warn(text, stacklevel=1)
        warned = True
        return None

    return check


def no_other_class(classes: Sequence[Level]) -> Callable[[Level], str]:
    return lambda _: f"but the model's classes are {_some([str(c) for c in classes])}."


def _tidy(text: str) -> str:
    """Text without what a reader cannot see: padding, and how accents are stored."""
    return unicodedata.normalize("NFC", text).strip()


def _loose(text: str) -> str:
    """What is left of a category after a typist or a spreadsheet has been at it."""
    text = unicodedata.normalize("NFKC", text).casefold()
    with suppress(ValueError):
        return repr(float(text.replace(",", ".")))  # 01 saved as 1, or 1 as 1.0
    return "".join(filter(str.isalnum, text)) or text
