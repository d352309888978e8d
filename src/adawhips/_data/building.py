"""Making a table of the same kind and dtypes as another, from plain columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .source import Source, number_dtype


def table_like(template: Source, columns: Sequence[NDArray[Any]]) -> Any:
    """A table of the template's kind, from columns of floats or of objects.

    A column gets the template's dtype if that can hold its values: 2.5 stays 2.5 in a column of
    integers, and a new level is added to a categorical column.
    """
    kinds = [number_dtype(name) for name in template.dtypes()]
    columns = [
        _as_numbers(values, kind) if kind is not None else values
        for values, kind in zip(columns, kinds, strict=True)
    ]
    if template.is_pandas:
        return _pandas(template.native, columns)
    if template.names is not None:
        return _frame(template.frame, columns)
    matrix = np.column_stack(columns)
    if template.is_sparse:
        return type(template.native)(matrix)
    return matrix.astype(object) if template.native.dtype == object else matrix


def _as_numbers(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values in `dtype`, unless that would change more than a float's precision."""
    if values.dtype == object:
        if any(isinstance(value, str) for value in values):
            return values
        values = np.array([np.nan if value is None else value for value in values])
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    return cast if dtype.kind == "f" or (cast == values).all() else values


def _pandas(template: Any, columns: Sequence[NDArray[Any]]) -> Any:
    pd = nw.dependencies.get_pandas()
    made = {}
    for position, (values, dtype) in enumerate(zip(columns, template.dtypes.tolist(), strict=True)):
        if isinstance(dtype, pd.CategoricalDtype):
            present = dict.fromkeys(values[~pd.isna(values)].tolist())
            known = set(dtype.categories.tolist())
            if new := [level for level in present if level not in known]:
                dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
        elif isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            dtype = values.dtype
        elif dtype.name.startswith("str") and pd.api.types.infer_dtype(values) != "string":
            dtype = dtype if pd.isna(values).all() else values.dtype  # 1 must not become "1"
        try:
            made[position] = pd.Series(values, dtype=dtype, copy=False)
        except (TypeError, ValueError):
            made[position] = pd.Series(values, dtype=values.dtype, copy=False)
    return pd.DataFrame(made, copy=False).set_axis(template.columns, axis=1)


def _frame(template: nw.DataFrame[Any], columns: Sequence[NDArray[Any]]) -> Any:
    backend, made = template.implementation, {}
    for (name, dtype), values in zip(template.schema.items(), columns, strict=True):
        if values.dtype != object:
            made[name] = nw.new_series(name, values, backend=backend)
            continue
        cells = [None if value != value else value for value in values.tolist()]
        present = set(cells) - {None}
        is_text = all(isinstance(level, str) for level in present)
        fits = not present or (
            present <= set(dtype.categories)
            if isinstance(dtype, nw.Enum)
            else is_text and dtype == nw.Categorical
        )
        made[name] = nw.new_series(name, cells, dtype if fits else None, backend=backend)
    return nw.from_dict(made, backend=backend).to_native()
