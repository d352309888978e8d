"""A file's rows as pandas frames with the model's columns and dtypes."""

from __future__ import annotations

import re
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..._data.source import _some
from ..._ensemble import Level
from .cells import BadCell, Categories, Numbers, as_text, new_category, no_other_class
from .fields import Field, model_columns, model_fields, needed_columns
from .files import Chunk, File, name_key, open_file


class FileRows(NamedTuple):
    file: File
    frame: pd.DataFrame
    places: NDArray[np.int64]
    extra: Any  # the IDs or the outcomes, where asked for


class Reader:
    """Reads the reference, holdout and data files alike, each as the model's columns."""

    def __init__(self, model: Any, options: Namespace) -> None:
        self._options = options
        self.names = self._names(*model_columns(model))
        self._needed = needed_columns(model, self.names)
        file = self.open(options.reference)
        sample = next(self._chunks(file, self._needed)).columns
        numbers = Numbers(options.decimal, file.separator)
        numbers.learn(sample)
        named = dict(zip(self._needed, sample, strict=True))
        self._fields, self._classes = model_fields(model, self.names, named, numbers)

    def _names(self, names: Sequence[str] | None, width: int) -> Sequence[str]:
        """The model's own names, or else those given. Nothing can check a guessed order."""
        given = self._options.features
        if names is not None:
            if given is not None:
                raise ValueError(f"The model names its columns, {_some(names)}. Drop --features.")
            return names
        if given is None:
            raise ValueError(
                f"The model was fitted without column names, so the order of its {width} columns "
                "is unknown. List them with --features A,B,... or, if the header of --reference "
                "has them in that order, pass --features header."
            )
        warnings.filterwarnings("ignore", "X has feature names")  # they are only for the rules
        if given == ["header"]:
            given = self._header_names(width)
        if len(given) != width or len(set(given)) != width:
            raise ValueError(
                f"--features gives {len(given)} names ({_some(given)}), but the model needs "
                f"{width} different ones. List its columns, in order."
            )
        return given

    def _header_names(self, width: int) -> list[str]:
        options = self._options
        aside = {"", name_key(options.id or ""), name_key(options.outcome or "")}

        def names(row: list[str]) -> list[str]:
            return [cell.strip() for cell in row if name_key(cell) not in aside]

        file = open_file(options.reference, options.encoding, lambda row: len(names(row)) >= width)
        if any(re.fullmatch(r"[+-]?\d+[.,]\d+", name) for name in file.header):
            raise ValueError(f"{file.path} has no header; expected a first row of column names.")
        return names(file.header)

    def open(self, path: Path, extra: str | None = None) -> File:
        """Open a file and check that it has the model's columns, and `extra`."""
        wanted = self._wanted(extra)
        keys = set(map(name_key, wanted))
        file = open_file(
            path, self._options.encoding, lambda row: len(keys & {*map(name_key, row)})
        )
        file.positions(wanted)
        return file

    def _wanted(self, extra: str | None) -> list[str]:
        return self._needed if extra is None else [*self._needed, extra]

    def _chunks(self, file: File, wanted: Sequence[str]) -> Iterator[Chunk]:
        empty = True
        for chunk in file.chunks(file.positions(wanted)):
            empty = False
            yield chunk
        if empty:
            raise ValueError(f"{file.path} has a header but no rows; expected at least one.")

    def whole(self, file: File) -> FileRows:
        """All the rows of a reference or holdout file, and their outcomes."""
        outcome = self._options.outcome
        parts = list(self.rows(file, outcome, is_outcome=True))
        columns = {}
        for field in self._fields:
            pieces = [part.frame[field.name] for part in parts]
            if field.dtype == "category":
                columns[field.name] = pd.Series(pd.api.types.union_categoricals(pieces))
            else:
                columns[field.name] = pd.concat(pieces, ignore_index=True)
        y = None if outcome is None else np.concatenate([part.extra for part in parts])
        places = np.concatenate([part.places for part in parts])
        return FileRows(file, pd.DataFrame(columns, copy=False), places, y)

    def rows(
        self, file: File, extra: str | None, *, is_outcome: bool = False
    ) -> Iterator[FileRows]:
        """A file chunk by chunk, with the column `extra` as outcomes or as text."""
        options, numbers = self._options, Numbers(self._options.decimal, file.separator)
        categories = {}
        for name, _, levels in self._fields:
            if levels is not None:
                unseen = new_category(f"{file.path}: column {name!r}", levels, options.keep_unseen)
                categories[name] = Categories(levels, numbers, unseen)
        numeric = {field.name for field in self._fields if field.dtype == "float64"}
        for chunk in self._chunks(file, self._wanted(extra)):
            cells = dict(zip(self._needed, chunk.columns, strict=False))
            numbers.learn([column for name, column in cells.items() if name in numeric])
            columns, beside = {}, None
            for field in self._fields:
                with _placing(file, chunk, field.name):
                    if field.dtype == "dropped":
                        columns[field.name] = np.full(len(chunk.places), np.nan)
                    elif field.levels is None:
                        columns[field.name] = numbers.read(cells[field.name])
                    else:
                        codes, values = categories[field.name].read(cells[field.name])
                        columns[field.name] = _typed(field, codes, values)
            if extra is not None:
                with _placing(file, chunk, extra):
                    column = chunk.columns[-1]
                    beside = self._outcomes(column, numbers) if is_outcome else as_text(column)
            yield FileRows(file, pd.DataFrame(columns, copy=False), chunk.places, beside)

    def _outcomes(self, column: pa.Array, numbers: Numbers) -> NDArray[Any]:
        """True labels, written as the model's classes or as their --class-names."""
        spellings = dict(zip(self._options.class_names or (), self._classes, strict=False))
        spellings |= {label: label for label in self._classes}
        codes, values = Categories([*spellings], numbers, no_other_class([*spellings])).read(column)
        if None in values:
            row = int(np.argmax(codes == values.index(None)))
            raise BadCell(row, "has no outcome. Fill it in, remove the row or drop --outcome.")
        return np.array([spellings[value] for value in values])[codes]


def _typed(field: Field, codes: NDArray[Any], values: list[Level | None]) -> Any:
    if field.dtype == "category":
        order = dict.fromkeys(v for v in (*(field.levels or ()), *values) if v is not None)
        code: dict[Level | None, int] = {level: i for i, level in enumerate(order)}
        recoded = np.array([code.get(value, -1) for value in values])[codes]
        return pd.Categorical.from_codes(recoded, list(order))
    if field.dtype == "bool":
        if odd := [i for i, value in enumerate(values) if value not in (False, True, None)]:
            row = int(np.argmax(codes == odd[0]))
            raise BadCell(row, f"holds {values[odd[0]]!r}; expected true or false.")
        return pd.array(values, "boolean" if None in values else "bool").take(codes)
    filled = np.array([np.nan if value is None else value for value in values], dtype=field.dtype)
    return pd.Series(filled[codes], dtype=field.dtype)


@contextmanager
def _placing(file: File, chunk: Chunk, name: str) -> Iterator[None]:
    try:
        yield
    except BadCell as bad:
        where = f"{file.path}, {file.unit} {chunk.places[bad.row]}, column {name!r},"
        raise ValueError(f"{where} {bad}") from None
