"""One view over the kinds of table that users pass: arrays, sparse matrices and data frames."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray
from scipy import sparse

from .._ensemble import Level


def plain(value: Any) -> Level | None:
    """A category as a plain Python value: None if missing, its text if it has no plainer form."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Decimal):  # as databases return numbers
        value = np.nan if value.is_nan() else float(value)
    if isinstance(value, float):
        return None if value != value else value
    text = str(value)
    return None if text in ("<NA>", "NaT") and not isinstance(value, str) else text


class Source:
    """A two-dimensional table, read by column position. Nothing is copied until it is read."""

    def __init__(self, X: Any, what: str = "X") -> None:
        self.what = what
        self.is_sparse: bool = sparse.issparse(X)
        self.is_pandas: bool = dependencies.is_pandas_dataframe(X)
        self.names: tuple[str, ...] | None = None
        if self.is_pandas:  # narwhals refuses repeated names, even among ignored columns
            self.names = tuple(map(str, X.columns.tolist()))
        elif not self.is_sparse and not isinstance(X, np.ndarray):
            frame = nw.from_native(X, pass_through=True)
            if isinstance(frame, nw.LazyFrame):
                raise TypeError(f"{what} is a lazy frame; expected its rows. Collect it first.")
            if isinstance(frame, nw.DataFrame):
                self.names = tuple(frame.columns)
        if self.names is None:
            X = _checked_sparse(X, what) if self.is_sparse else _checked_array(X, what)
        self.native = X
        self.n_rows, self.n_columns = X.shape

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.native, eager_only=True)

    @cached_property
    def _by_column(self) -> Any:
        return self.native.tocsc() if self.is_sparse else self.native

    def label(self, position: int) -> str:
        return f"column {position if self.names is None else repr(self.names[position])}"

    def positions(self, wanted: Sequence[str]) -> list[int]:
        """Where the named columns are. Other columns are ignored."""
        names = self.names or ()
        where = {name: position for position, name in enumerate(names)}
        if absent := [name for name in wanted if name not in where]:
            raise ValueError(
                f"{self.what} lacks the columns {_some(absent)}; it has {_some(names)}. "
                "Add or rename them."
            )
        counts = Counter(names)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise ValueError(
                f"{self.what} has more than one column named {_some(repeated)}; expected one of "
                "each. Drop or rename the copies."
            )
        return [where[name] for name in wanted]

    def take(
        self, rows: NDArray[Any] | slice | None = None, columns: Sequence[int] | None = None
    ) -> Source:
        """Some rows and columns, in the same kind of table."""
        X = self.native
        if columns is not None and list(columns) != list(range(self.n_columns)):
            X = self._index(X, (slice(None), list(columns)))
        if rows is not None:
            X = self._index(X, rows)
        return self if X is self.native else Source(X, self.what)

    def with_gaps(self, labels: Sequence[Any]) -> Source:
        """This frame with more columns, in which every value is missing."""
        if self.is_pandas:
            X = self.native.copy(deep=False)
            X[list(labels)] = np.nan
        else:
            X = self.frame.with_columns(nw.lit(np.nan).alias(str(v)) for v in labels).to_native()
        return Source(X, self.what)

    def _index(self, X: Any, key: Any) -> Any:
        if self.names is None:
            return X[key]
        return X.iloc[key] if self.is_pandas else nw.from_native(X)[key].to_native()

    def dtypes(self) -> list[str]:
        """Each column's dtype in lower case, such as 'float32', 'int64' or 'boolean'."""
        if self.names is None:
            return [self.native.dtype.name] * self.n_columns
        dtypes = self.native.dtypes.tolist() if self.is_pandas else self.frame.schema.dtypes()
        text = {dtype: str(dtype).lower() for dtype in set(dtypes)}
        return [text[dtype] for dtype in dtypes]

    def _column(self, position: int) -> NDArray[Any]:
        if self.is_pandas:
            return self.native.iloc[:, position].to_numpy()
        if self.names is not None:
            series = self.frame.get_column(self.names[position])
            if series.dtype.is_nested():  # NumPy would spread each cell over several columns
                return np.fromiter(series.to_list(), dtype=object)
            return series.to_numpy()
        if self.is_sparse:
            return self._by_column[:, [position]].toarray().ravel()
        return self.native[:, position]

    def numbers(self, position: int) -> NDArray[np.float64]:
        """A column as float64, with NaN where it is missing."""
        return as_numbers(self._column(position), f"{self.what}, {self.label(position)},")

    def codes(self, position: int) -> tuple[NDArray[np.intp], list[Level | None]]:
        """A column as indices into a list of its values, which ends with None for missing."""
        if self.is_pandas:
            series = self.native.iloc[:, position]
            try:
                codes, found = series.factorize()
            except (TypeError, NotImplementedError):  # cells that are lists or records
                codes, found = series.astype(object).map(plain).factorize()
            found = found.tolist()
        elif self.names is not None and self.dtypes_are_text[position]:
            series = self.frame.get_column(self.names[position]).cast(nw.String)
            found = series.drop_nulls().unique(maintain_order=True).to_list()
            if found:
                series = series.replace_strict(found, range(len(found)), return_dtype=nw.Int64)
            codes = series.fill_null(-1).to_numpy() if found else np.full(self.n_rows, -1)
        elif (column := self._column(position)).dtype != object:
            unique, codes = np.unique(column, return_inverse=True)
            found = list(unique)
        else:
            index: dict[Any, int] = {}
            codes = np.array([index.setdefault(plain(v), len(index)) for v in column], np.intp)
            found = list(index)
        return np.where(codes < 0, len(found), codes), [*map(plain, found), None]

    def cells(self, position: int, rows: NDArray[np.intp]) -> list[Any]:
        """Some cells of a column, as the objects that the table holds."""
        if self.is_pandas:
            return self.native.iloc[rows, position].tolist()
        if self.names is not None:
            return self.frame.get_column(self.names[position])[rows].to_list()
        return self._column(position)[rows].tolist()

    @cached_property
    def dtypes_are_text(self) -> list[bool]:
        return [dtype.startswith(("string", "categorical", "enum")) for dtype in self.dtypes()]


def number_dtype(name: str) -> np.dtype[Any] | None:
    """The NumPy dtype for one of `Source.dtypes`, if it is a dtype of numbers."""
    name = name.replace("double[", "float64[").replace("float[", "float32[")  # Arrow's names
    match = re.match(r"(u?int|float)(8|16|32|64)", name)
    return np.dtype(match[0]) if match else None


def as_numbers(values: NDArray[Any], what: str) -> NDArray[np.float64]:
    """Values as float64, with NaN for every spelling of a missing value."""
    try:
        if values.dtype.kind in "cmMV":
            raise TypeError(f"its dtype is {values.dtype}")
        if values.dtype == object:
            values = np.array([plain(value) for value in values], dtype=object)
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{what} should hold numbers, but does not ({error}). Correct the values, and leave "
            "missing ones empty."
        ) from None


def _checked_array(X: Any, what: str) -> NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        gap: Any = np.nan if X.dtype.kind in "biuf" else None
        X = np.where(np.ma.getmaskarray(X), gap, X.data)
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError(f"The rows of {what} differ in length; expected a table.") from None
    if array.dtype.kind == "U" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # numbers beside text must stay numbers
    if array.ndim != 2:
        raise ValueError(
            f"{what} is a {type(X).__name__} of shape {array.shape}; expected a table of rows "
            "and columns. For a single row, use explain_instance or reshape it to (1, -1)."
        )
    return array


def _checked_sparse(X: Any, what: str) -> Any:
    if X.ndim != 2:
        raise ValueError(f"{what} is a sparse array of shape {X.shape}; expected two dimensions.")
    # SciPy's conversions trust the indices, and crash on ones that were edited out of range.
    if hasattr(X, "check_format"):
        type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format(full_check=True)
    elif X.format == "coo":
        X = type(X)((X.data, (X.row, X.col)), shape=X.shape)
    return X.tocsr()


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
