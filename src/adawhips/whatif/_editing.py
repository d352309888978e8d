"""Writing changes into a copy of a user's table, which keeps its kind, index and other columns."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.building import table_like
from .._data.dates import Date, from_days, layout_of
from .._data.levels import objects, plain
from .._data.schema import Schema
from .._data.source import Source
from ._limits import differ


class Edits(NamedTuple):
    """Changed cells, with their values as the kernels read them."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    old: NDArray[np.float64]
    new: NDArray[np.float64]

    @classmethod
    def between(cls, old: NDArray[Any], new: NDArray[Any], rows: NDArray[np.intp]) -> Edits:
        """`rows` are the numbers that the rows of both matrices go by."""
        cells = np.nonzero(differ(old, new))
        return cls(rows[cells[0]], cells[1], old[cells], new[cells])

    @classmethod
    def joined(cls, parts: Sequence[Edits]) -> Edits:
        """All the parts' edits, by row and then by column."""
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.take(np.lexsort((whole.columns, whole.rows)))

    def take(self, which: Any) -> Edits:
        return Edits(*(field[which] for field in self))


def edited(schema: Schema, source: Source, edits: Edits) -> Source:
    """A copy of the table with the edits made. A dtype widens if it cannot hold a new value."""
    place = np.array(schema.where(source))
    columns = np.unique(edits.columns).tolist()
    as_codes = schema.holding_codes(source)
    # For the columns that are not plain numbers, the new values as the table holds them.
    spelled = {
        at: _spelled(schema, source, at, edits.new[edits.columns == at])
        for at in columns
        if schema.columns[at].is_date or (schema.columns[at].levels and at not in as_codes)
    }
    if not source.is_frame:
        values = edits.new.astype(object) if spelled else edits.new
        for at, own in spelled.items():
            values[edits.columns == at] = own
        edit = _edit_sparse if source.is_sparse else _edit_array
        matrix = edit(source.native, (edits.rows, place[edits.columns]), values)
        return Source(matrix, source.what, source.names)
    frame: Any = source.native.copy() if source.is_pandas else source.frame
    for at in columns:
        own, position = edits.columns == at, int(place[at])
        rows, values = edits.rows[own], spelled.get(at, edits.new[own])
        if source.is_pandas:
            frame.isetitem(position, _edit_pandas(frame.iloc[:, position], rows, values))
        else:
            frame = frame.with_columns(_edit_series(frame[:, position], rows, values))
    return Source(frame if source.is_pandas else frame.to_native(), source.what)


def _spelled(schema: Schema, source: Source, at: int, encoded: NDArray[Any]) -> NDArray[Any]:
    if levels := list(schema.original_levels(at)):
        return objects(levels[code] for code in encoded.astype(int))
    moments = [Date(days).to_datetime() for days in encoded]
    cells = source.column(schema.where(source)[at])
    example = next((cell for cell in cells if plain(cell) is not None), None)
    if isinstance(example, str):
        return from_days(encoded, layout_of(cells.tolist()))  # parsers refuse a mix of layouts
    if not source.is_frame or source.exact_dtypes[schema.where(source)[at]] == "object":
        if zone := getattr(example, "tzinfo", None):  # without it, UTC would pass for local time
            moments = [moment.replace(tzinfo=UTC).astimezone(zone) for moment in moments]
        is_day = isinstance(example, date) and not isinstance(example, datetime)
        return objects(moment.date() if is_day else moment for moment in moments)
    return np.array(moments, dtype="datetime64[us]")


def _holding(dtype: np.dtype[Any], values: NDArray[Any]) -> np.dtype[Any]:
    """`dtype` if it can hold the values, to a float's precision; else the dtype that can."""
    has_text = values.dtype == object and any(isinstance(value, str) for value in values)
    if dtype.kind in "OUS" or has_text:
        return np.dtype(object)
    with np.errstate(invalid="ignore", over="ignore"):
        fits = dtype.kind in "fM" or (values.astype(np.float64).astype(dtype) == values).all()
    return dtype if fits else np.dtype(np.float64)


def _edit_array(array: NDArray[Any], cells: Any, values: NDArray[Any]) -> NDArray[Any]:
    copy = array.astype(_holding(array.dtype, values))
    copy[cells] = values
    return copy


def _edit_sparse(matrix: Any, cells: Any, values: NDArray[Any]) -> Any:
    """A new zero is left out, as some libraries read a stored zero otherwise."""
    (rows, columns), old, width = cells, matrix.tocoo(), np.int64(matrix.shape[1])
    kept, added = ~np.isin(old.row * width + old.col, rows * width + columns), values != 0
    dtype = _holding(matrix.dtype, values)
    data = np.append(old.data[kept].astype(dtype), values[added].astype(dtype))
    cells = [
        np.append(before[kept], after[added].astype(before.dtype))
        for before, after in ((old.row, rows), (old.col, columns))
    ]
    return type(matrix)(sparse.coo_array((data, tuple(cells)), shape=matrix.shape))


def _like(column: Any, values: NDArray[Any]) -> Any:
    """The values as a frame like `column`, itself a frame of one column."""
    return table_like(Source(column), [values])


def _edit_pandas(series: Any, rows: NDArray[np.intp], values: NDArray[Any]) -> Any:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufO":
        cells = _edit_array(series.to_numpy(), rows, values)
        return type(series)(cells, series.index, cells.dtype, copy=False)
    new = _like(series.iloc[:0].to_frame(), values).iloc[:, 0]
    series = series.astype(new.dtype).copy()
    series.iloc[rows] = new.array
    return series


def _edit_series(series: Any, rows: NDArray[np.intp], values: NDArray[Any]) -> Any:
    new = nw.from_native(_like(series.head(0).to_frame().to_native(), values))[series.name]
    order = np.arange(len(series))
    order[rows] = len(series) + np.arange(len(rows))
    return nw.concat([series.cast(new.dtype).to_frame(), new.to_frame()])[series.name][order]
