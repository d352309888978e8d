"""Making a table of the same kind and dtypes as another, from plain columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .._runtime.extras import require
from .levels import plain
from .source import Source, number_dtype


def table_like(
    template: Source, columns: Sequence[NDArray[Any]], kept: Collection[int] = ()
) -> Any:
    """A table of the template's kind, from columns of floats or of objects.

    A column gets the template's dtype if that can hold its values: 2.5 stays 2.5 in a column of
    integers, and a new level is added to a categorical column. The columns at the positions
    `kept` keep their own dtype.
    """
    kinds = [number_dtype(name) for name in template.dtypes()]
    columns = [
        _as_numbers(values, kind) if kind is not None and at not in kept else values
        for at, (values, kind) in enumerate(zip(columns, kinds, strict=True))
    ]
    if template.is_pandas:
        return _pandas(template.native, columns, kept)
    if template.is_frame:
        return _frame(template.frame, columns)
    matrix = np.column_stack(columns)
    if template.is_sparse:
        return type(template.native)(matrix)
    return matrix.astype(object) if template.native.dtype == object else matrix


def frame_of_records(records: Source) -> Source:
    """Dicts as a pandas frame. Text stays in objects, so that None stays apart from NaN."""
    pandas, made = require("pandas", "cli"), {}
    for name, cells in zip(records.names or (), records.native.T, strict=True):
        is_text = any(isinstance(cell, str) for cell in cells)
        made[name] = pandas.Series(cells.tolist(), dtype=object if is_text else None)
    return Source(pandas.DataFrame(made), records.what)


def _as_numbers(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values in `dtype`, unless that would change more than a float's precision."""
    if values.dtype == object:
        if any(isinstance(value, str) for value in values):
            return values
        values = np.array([np.nan if plain(value) is None else value for value in values])
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    return cast if dtype.kind == "f" or (cast == values).all() else values


def _pandas(template: Any, columns: Sequence[NDArray[Any]], kept: Collection[int]) -> Any:
    pd = nw.dependencies.get_pandas()
    made = {}
    for position, (values, dtype) in enumerate(zip(columns, template.dtypes.tolist(), strict=True)):
        if position in kept:
            dtype = values.dtype
        elif isinstance(dtype, pd.CategoricalDtype):
            present = dict.fromkeys(values[~pd.isna(values)].tolist())
            known = set(dtype.categories.tolist())
            if new := [level for level in present if level not in known]:
                if dtype.categories.dtype.kind in "iu":  # 7.0 must not make them all floats
                    new = [int(v) if isinstance(v, float) and v.is_integer() else v for v in new]
                dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
        elif isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            is_flag = (
                dtype.kind == "b" and pd.api.types.infer_dtype(values, skipna=False) == "boolean"
            )
            dtype = dtype if is_flag else values.dtype
        elif values.dtype.kind == "M":
            made[position] = _pandas_dates(values, dtype)
            continue
        elif dtype.name.startswith("str") and pd.api.types.infer_dtype(values) != "string":
            dtype = dtype if pd.isna(values).all() else values.dtype  # 1 must not become "1"
        try:
            made[position] = pd.Series(values, dtype=dtype, copy=False)
        except (TypeError, ValueError):
            made[position] = pd.Series(values, dtype=values.dtype, copy=False)
    return pd.DataFrame(made, copy=False).set_axis(template.columns, axis=1)


def _pandas_dates(values: NDArray[Any], dtype: Any) -> Any:
    """Dates in UTC, in a dtype of dates, of text or of objects."""
    dates = nw.dependencies.get_pandas().Series(values)
    return (dates.dt.tz_localize("UTC") if getattr(dtype, "tz", None) else dates).astype(dtype)


def _frame(template: nw.DataFrame[Any], columns: Sequence[NDArray[Any]]) -> Any:
    backend, made = template.implementation, {}
    for (name, dtype), values in zip(template.schema.items(), columns, strict=True):
        if values.dtype != object:
            series = nw.new_series(name, values, backend=backend)
            made[name] = series.cast(dtype) if values.dtype.kind == "M" else series
            continue
        cells = [
            None if plain(v) is None else v.item() if isinstance(v, np.generic) else v
            for v in values
        ]
        present = set(map(plain, cells)) - {None}
        is_text = all(isinstance(level, str) for level in present)
        fits = not present or (
            present <= set(dtype.categories)
            if isinstance(dtype, nw.Enum)
            else is_text and dtype == nw.Categorical
        )
        made[name] = nw.new_series(name, cells, dtype if fits else None, backend=backend)
    natives = {name: series.to_native() for name, series in made.items()}  # for Polars 1.20
    return nw.from_dict(natives, backend=backend).to_native()
