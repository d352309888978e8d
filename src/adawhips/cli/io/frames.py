"""A file's chunks as pandas frames. From there on, the explainer treats them as any other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..._data.levels import recode
from .cells import (
    BadCell,
    LevelReader,
    Notation,
    as_text,
    distinct_cells,
    is_text,
    new_category,
    read_dates,
)
from .fields import Field, is_numeric
from .files import Chunk, File

NUMERIC_KINDS = ("number", "whole", "boolean")
CELLS_AT_ONCE = 2**18  # of text turned into numbers: each call has a cost, however short the column


class FrameMaker:
    """Reads the chunks of one file, whose columns are those of the fields that are not dropped."""

    def __init__(
        self, file: File, fields: Sequence[Field], notation: Notation, keep_unseen: bool
    ) -> None:
        self._file, self._fields, self._notation = file, fields, notation
        self._read = [field for field in fields if field.kind != "dropped"]
        self._positions = file.positions([field.name for field in self._read])
        self._levels = {}
        for field in fields:
            if field.kind == "level":
                check = new_category(
                    f"{file.path}: column {field.name!r}", field.levels, keep_unseen
                )
                unseen = (lambda _: None) if field.expects_new else check
                self._levels[field.name] = LevelReader(field.levels, notation, unseen)

    def frame(self, chunk: Chunk) -> pd.DataFrame:
        columns = self._written_numbers(chunk)
        for field, position, cells in zip(self._read, self._positions, chunk.columns, strict=False):
            with locating(self._file, chunk, [field.name]):
                if field.name in columns:
                    columns[field.name] = _narrowed(columns[field.name], field)
                else:
                    columns[field.name] = self._column(field, position, cells)
        absent = np.full(len(chunk.places), np.nan)
        return pd.DataFrame({field.name: columns.get(field.name, absent) for field in self._fields})

    def _written_numbers(self, chunk: Chunk) -> dict[str, Any]:
        """The numeric columns that the file holds as text, several read at a time."""
        pairs = zip(self._read, chunk.columns, strict=False)
        cells = {f.name: as_text(c) for f, c in pairs if f.kind in NUMERIC_KINDS and is_text(c)}
        names, step = [*cells], max(CELLS_AT_ONCE // len(chunk.places), 1)
        groups = [names[start : start + step] for start in range(0, len(names), step)]
        joined = [pa.concat_arrays([cells[name] for name in group]) for group in groups]
        for texts in joined:
            self._notation.learn_mark(texts)
        columns: dict[str, Any] = {}
        for group, texts in zip(groups, joined, strict=True):
            with locating(self._file, chunk, group):
                columns |= zip(
                    group, self._notation.numbers(texts).reshape(len(group), -1), strict=True
                )
        return columns

    def _column(self, field: Field, position: int, cells: pa.Array) -> Any:
        if field.kind == "level":
            return _level_column(field, *self._levels[field.name].read(cells))
        if field.kind == "text":
            return _level_column(field._replace(dtype="object"), *distinct_cells(cells))
        if is_text(cells) and field.kind == "date":
            if field.dtype is date:
                return read_dates(as_text(cells), self._notation, None).dt.date
            return read_dates(as_text(cells), self._notation, field.dtype)
        if is_text(cells):
            raise BadCell(0, "holds text, unlike the reference. Give this file as Parquet too.")
        if field.kind not in NUMERIC_KINDS:
            return self._file.stored_values(position, cells)
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if not is_numeric(cells):
            raise BadCell(0, f"holds {cells.type} values; expected numbers.")
        if pa.types.is_decimal(cells.type):
            cells = as_text(cells).cast(pa.float64())
        if pa.types.is_boolean(cells.type) and cells.null_count:  # else they would be objects
            return cells.to_pandas().astype("boolean")
        values = self._file.stored_values(position, cells)
        if markers := self._notation.missing_numbers:
            return pd.Series(values).mask(lambda column: column.isin(markers))
        return values


def _narrowed(values: NDArray[np.float64], field: Field) -> Any:
    """Numbers in the dtype that pandas would give them."""
    if field.kind == "boolean":
        if (odd := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise BadCell(int(np.argmax(odd)), f"holds {values[odd][0]:g}; expected true or false.")
        return pd.array(values, "boolean") if np.isnan(values).any() else values == 1
    if field.kind == "whole" and np.abs(values).max() <= 2**53:
        whole = values.astype(np.int64)
        return whole if np.array_equal(whole, values) else values
    return values


def _level_column(field: Field, codes: NDArray[Any], values: list[Any]) -> Any:
    is_gap = [value is None for value in values]
    if isinstance(field.dtype, pd.CategoricalDtype):
        levels, recoded = recode(values, field.levels)
        codes = np.nan_to_num(recoded, nan=-1).astype(np.intp)[codes]
        return pd.Categorical.from_codes(codes, list(levels), field.dtype.ordered)
    if any(is_gap) and len(field.gaps) > 1:
        raise BadCell(
            int(np.argmax(np.array(is_gap)[codes])),
            f"is missing, but the model tells {' from '.join(map(repr, field.gaps))}, and a file "
            "cannot. Explain these rows in Python, or refit with one kind of missing value.",
        )
    filled = [field.gaps[0] if gap else value for value, gap in zip(values, is_gap, strict=True)]
    return pd.Series(filled, dtype=field.dtype).take(codes).reset_index(drop=True)


@contextmanager
def locating(file: File, chunk: Chunk, names: Sequence[str]) -> Iterator[None]:
    """Say where a bad cell is, among some columns that are laid end to end."""
    try:
        yield
    except BadCell as bad:
        column, row = divmod(bad.row, len(chunk.places))
        where = f"{file.path}, {file.unit} {chunk.places[row]}, column {names[column]!r},"
        raise ValueError(f"{where} {bad}") from None
