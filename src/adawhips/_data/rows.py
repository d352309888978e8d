"""A single row, however it is given, as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from narwhals import dependencies
from scipy import sparse

from .levels import objects
from .source import Source, label_names


def one_row(x: Any, keys: tuple[str, ...] | None = None) -> Source:
    """`keys`, the model's column names, settle whether integer labels and `_1` are names."""
    if type(x) is np.ndarray and x.ndim == 1:
        return Source(x[None], "x")
    if dependencies.is_pandas_series(x):
        return _series(x, keys)
    if isinstance(x, Mapping):
        return Source(objects(x.values())[None], "x", tuple(map(str, x)))
    if isinstance(x, tuple) and hasattr(x, "_fields"):
        return _named_tuple(x, keys)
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
    # pandas numbers the values of an array from 0, and those are no names unless the model's are.
    numbered = names[:1] == ("0",) and names == tuple(map(str, range(len(names))))
    if numbered and not (keys and set(keys) <= set(names)):
        return Source(x.to_numpy()[None], "x")
    if isinstance(values := x.values, np.ndarray):
        return Source(values[None], "x", names)
    return Source(x.to_frame().T, "x")  # only a frame keeps a nullable, Arrow or categorical dtype


def _named_tuple(x: Any, keys: tuple[str, ...] | None) -> Source:
    """`itertuples` leads with the index, and spells a name that is no identifier as _1, _2, ..."""
    start = int(x._fields[:1] == ("Index",) and "Index" not in (keys or ()))
    names, values = x._fields[start:], objects(x[start:])[None]
    if not any(name.startswith("_") for name in names):
        return Source(values, "x", names)
    if keys is None:
        return Source(values, "x")
    if set(keys) <= set(names):
        return Source(values, "x", names)
    if len(names) == len(keys):
        lost = [key for key in keys if key not in names]
        named = tuple(lost[0] if name.startswith("_") else name for name in names)
        if len(lost) == 1 and set(named) == set(keys):
            return Source(values, "x", named)
        if all(name == key or name.startswith("_") for name, key in zip(names, keys, strict=True)):
            return Source(values, "x", keys)
    raise ValueError(
        f"x is a named tuple that has lost some of its column names, leaving {names[:12]}, and "
        "the rest are not in the model's order. Pass X.iloc[i] or a dict."
    )
