"""Rows without what they remember of other people: unused levels, and columns that go unread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._ensemble import DROPPED, Column
from .levels import lookup, plain
from .source import Source
from .table import Table, with_columns


def trimmed_index(index: Any) -> Any:
    """An index without the labels of rows that it no longer has."""
    pd = nw.dependencies.get_pandas()
    if pd is None or not isinstance(index, pd.MultiIndex | pd.CategoricalIndex):
        return index
    if isinstance(index, pd.CategoricalIndex):
        return index.remove_unused_categories()
    index = index.remove_unused_levels()
    return index.set_levels([trimmed_index(level) for level in index.levels])


def trimmed_frame(frame: Any, keep: Sequence[Any] | None = None) -> Any:
    """A frame whose categorical dtypes list only the levels that occur, or per column, `keep`."""
    if frame is None or not (source := Source(frame)).is_frame:
        return frame
    if source.is_pandas:
        frame = frame.set_axis(trimmed_index(frame.index))
        frame.attrs = {}
    for position, dtype in enumerate(source.dtypes()):
        if not dtype.startswith(("categor", "enum", "dictionary")):
            continue
        wanted = set(source.codes(position)[1] if keep is None else keep[position] or ())
        if source.is_pandas:
            frame.isetitem(position, _pandas_levels(frame.iloc[:, position], wanted))
        else:
            series = source.frame[:, position]
            listed = series.dtype.categories if isinstance(series.dtype, nw.Enum) else None
            if listed is None or not wanted.issuperset(listed):
                kept = [level for level in listed or () if level in wanted]
                kind = nw.Enum(kept) if kept else nw.Categorical() if keep else nw.String()
                frame = nw.from_native(frame).with_columns(series.cast(nw.String).cast(kind))
                frame = frame.to_native()
    return frame


def _pandas_levels(series: Any, wanted: set[Any]) -> Any:
    if series.dtype != "category":  # Arrow's dictionary
        return series.astype(object)
    levels = series.cat.categories
    return series.cat.set_categories(levels[[plain(level) in wanted for level in levels]])


def template_of(reference: Source, columns: Sequence[Column]) -> Any:
    """The reference with no rows, and with no level that the model does not hold itself."""
    empty = reference.take(np.zeros(0, dtype=np.intp))
    if empty.is_records:
        return reference.native[:0].copy()
    frame = empty.native.reset_index(drop=True) if empty.is_pandas else empty.native
    return trimmed_frame(frame, [column.levels for column in columns])


def trimmed_table(table: Table, columns: Sequence[Column]) -> Table:
    """Encoded rows without the dropped columns, and without unseen levels that no row has."""
    levels, recoded = dict(table.levels), {}
    for position, found in table.levels.items():
        n_known = len(columns[position].levels or ())
        if len(found) == n_known:
            continue
        codes, kept = table.column(position), np.arange(len(found)) < n_known
        if columns[position] != DROPPED:
            kept[codes[~np.isnan(codes)].astype(np.intp)] = True
        if not kept.all():
            levels[position] = [level for level, keep in zip(found, kept, strict=True) if keep]
            new = np.where(kept, np.cumsum(kept) - 1, np.nan)
            recoded[position] = lookup(codes, np.append(new, np.nan))
    return Table(with_columns(table.matrix.copy(), recoded), levels) if recoded else table
