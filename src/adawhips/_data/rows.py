"""A single row, however it is given, as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from narwhals import dependencies
from scipy import sparse

from .levels import objects
from .source import Source, as_dict, has_names, is_numbered, label_names


def one_row(x: Any, keys: tuple[str, ...] | None = None) -> Source:
    """`keys`, the model's column names, settle whether a Series' labels 0, 1, ... are names."""
    if type(x) is np.ndarray and x.ndim == 1:
        return Source(x[None], "x")
    if dependencies.is_pandas_series(x):
        return _series(x, keys)
    if isinstance(x, Mapping | Sequence) and not sparse.issparse(x) and has_names(x):
        x = as_dict(x)
        return Source(objects(x.values())[None], "x", tuple(map(str, x)))
    if sparse.issparse(x) or isinstance(x, np.ndarray):
        x = x.reshape(1, -1) if x.ndim == 1 else x
    elif dependencies.is_polars_series(x):
        x = x.to_numpy()[None]
    elif isinstance(x, Sequence) and not isinstance(x, str) and not _holds_rows(x):
        x = [x]
    source = Source(x, "x")
    if source.n_rows != 1:
        raise ValueError(f"x has {source.n_rows} rows; expected one. For several, use explain.")
    return source


def _holds_rows(x: Sequence[Any]) -> bool:
    return bool(x) and (isinstance(x[0], Mapping) or np.ndim(x[0]) > 0)


def _series(x: Any, keys: tuple[str, ...] | None) -> Source:
    names = label_names(x.index)
    if is_numbered(names) and not (keys and set(keys) <= set(names)):
        return Source(x.to_numpy()[None], "x")
    values = x.values
    if isinstance(values, np.ndarray):
        return Source(values[None], "x", names)
    if x.dtype.kind in "iuf" and x.dtype.itemsize < 8:
        return Source(x.to_frame().T, "x")  # a nullable Float32 is not computed as float32
    return Source(x.to_numpy(dtype=object)[None], "x", names)


def tuple_names(fields: tuple[str, ...], keys: tuple[str, ...]) -> tuple[str, ...]:
    """The model's column names in place of those that `itertuples` lost, where that is clear.

    It leads with the index, and spells a name that is no identifier as _1, _2, ...
    """
    start = int(fields[:1] == ("Index",) and "Index" not in keys)
    names, absent = fields[start:], [key for key in keys if key not in fields]
    is_lost = [name[:1] == "_" and name[1:].isdigit() and name not in keys for name in names]
    if not (absent and any(is_lost)):
        return fields
    if len(names) == len(keys) and sum(is_lost) == len(absent):
        unplaced = iter(absent)
        named = tuple(
            next(unplaced) if lost else name for name, lost in zip(names, is_lost, strict=True)
        )
        if len(absent) == 1 or named == keys:
            return fields[:start] + named
    raise ValueError(
        f"A named tuple has lost some of its column names, leaving {names[:12]}, and the rest are "
        "not in the model's order. Pass a frame, X.iloc[i] or a dict."
    )
