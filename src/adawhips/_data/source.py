"""One view over the kinds of table that users pass: arrays, sparse matrices and data frames."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray
from scipy import sparse

from .._ensemble import Level
from .dates import as_days
from .errors import Refusal, some_names
from .levels import distinct_objects, objects, plain

NUMPY_NUMBERS = {np.dtype(code).name for code in "?bhilqBHILQefd"}


class Source:
    """A two-dimensional table, read by column position. Nothing is copied until it is read.

    Dicts, Series and named tuples are *records*: `native` is then an array that has `names`.
    """

    is_sparse = is_pandas = is_frame = False
    names: tuple[str, ...] | None = None

    def __init__(self, X: Any, what: str = "X", names: tuple[str, ...] | None = None) -> None:
        self.what = what
        self.memo: dict[Any, Any] = {}  # for what others work out about this table
        if type(X) is np.ndarray and X.ndim == 2:
            self.names = names
        elif dependencies.is_pandas_dataframe(X):
            # narwhals refuses repeated names, even among ignored columns.
            self.is_pandas = self.is_frame = True
            self.names = label_names(X.columns)
        elif sparse.issparse(X):
            self.is_sparse, X = True, _checked_sparse(X, what)
        elif isinstance(X, list | tuple) and X and all(map(has_names, X)):
            self.names, X = _records([*map(as_dict, X)])
        elif isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
            self.is_frame, self.names = True, tuple(frame.columns)
        elif isinstance(frame, nw.LazyFrame):
            raise TypeError(f"{what} is a lazy frame; expected its rows. Collect it first.")
        else:
            X = _checked_array(X, what)
        self.native = X
        self.n_rows, self.n_columns = X.shape

    @property
    def is_records(self) -> bool:
        return self.names is not None and not self.is_frame

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.native, eager_only=True)

    def label(self, position: int) -> str:
        return f"column {position if self.names is None else repr(self.names[position])}"

    def refusal(self, cause: str) -> Refusal:
        return Refusal("{table} {cause}", self.what, cause=cause)

    def find(self, wanted: Sequence[str]) -> list[int | None]:
        """Where each named column is, if anywhere. An exact name wins over a library's spelling."""
        names = self.names or ()
        where = {name: position for position, name in enumerate(names)}
        if any(name not in where for name in wanted):
            # LightGBM stores a space as an underscore; XGBoost joins a MultiIndex with spaces.
            spelled = {name.replace(" ", "_"): position for position, name in enumerate(names)}
            for position, label in enumerate(self.native.columns if self.is_pandas else ()):
                if isinstance(label, tuple):
                    spelled[" ".join(map(str, label))] = position
            where = spelled | where
        return [where.get(name) for name in wanted]

    def positions(self, wanted: Sequence[str]) -> list[int]:
        """Where the named columns are. Other columns are ignored."""
        names, found = self.names or (), self.find(wanted)
        if absent := [name for name, at in zip(wanted, found, strict=True) if at is None]:
            raise self.refusal(
                f"lacks the columns {some_names(absent)}; it has {some_names(names)}. Add or "
                "rename them."
            )
        counts, positions = Counter(names), [at for at in found if at is not None]
        if repeated := [names[at] for at in positions if counts[names[at]] > 1]:
            raise self.refusal(
                f"has more than one column named {some_names(repeated)}; expected one of each. "
                "Drop or rename the copies."
            )
        return positions

    def take(
        self, rows: NDArray[Any] | slice | None = None, columns: Sequence[int] | None = None
    ) -> Source:
        """Some rows and columns, in the same kind of table."""
        X, names = self.native, self.names
        if columns is not None and list(columns) != list(range(self.n_columns)):
            X = self._index(X, (slice(None), list(columns)))
            names = names and tuple(names[at] for at in columns)
        if rows is not None:
            X = self._index(X, rows)
        return self if X is self.native else Source(X, self.what, names)

    def _index(self, X: Any, key: Any) -> Any:
        if not self.is_frame:
            return X[key]
        return X.iloc[key] if self.is_pandas else nw.from_native(X)[key].to_native()

    @cached_property
    def exact_dtypes(self) -> tuple[str, ...]:
        """Each column's dtype. In pandas, 'Float32' is not 'float32', nor 'string' 'str'."""
        if not self.is_frame:
            return (self.native.dtype.name,) * self.n_columns
        if not self.is_pandas:
            dtypes = self.frame.schema.dtypes()
            return tuple("enum" if d == nw.Enum else str(d).lower() for d in dtypes)
        dtypes = self.native.dtypes.tolist()
        # By identity, as hashing a categorical dtype reads all its levels, and `str` is slow.
        text = {key: str(dtype) for key, dtype in {id(d): d for d in dtypes}.items()}
        return tuple(map(text.__getitem__, map(id, dtypes)))

    def dtypes(self) -> list[str]:
        """Each column's dtype in lower case, such as 'float32', 'int64' or 'boolean'."""
        return [dtype.lower() for dtype in self.exact_dtypes]

    @cached_property
    def dtypes_are_text(self) -> list[bool]:
        return [dtype.startswith(("string", "categorical", "enum")) for dtype in self.dtypes()]

    @cached_property
    def _by_column(self) -> Any:
        return self.native.tocsc()

    @cached_property
    def first_row(self) -> NDArray[Any]:
        """The cells of the first row, without the cost of taking a frame apart by column."""
        if self.is_pandas:
            return self.native.to_numpy(dtype=object)[0]
        if self.is_frame:
            return objects(self.frame.row(0))
        return self.native[:1].toarray()[0] if self.is_sparse else self.native[0]

    def column(self, position: int) -> NDArray[Any]:
        if self.is_pandas:
            return self.native.iloc[:, position].to_numpy()
        if self.is_frame:
            series = self.frame[:, position]
            # NumPy would spread each nested cell over several columns.
            return objects(series.to_list()) if series.dtype.is_nested() else series.to_numpy()
        if self.is_sparse:
            return self._by_column[:, [position]].toarray().ravel()
        return self.native[:, position]

    def numbers(self, position: int) -> NDArray[np.float64]:
        """A column as float64, with NaN where it is missing."""
        values = self.column(position)
        try:
            return as_numbers(values, f"{self.label(position)},")
        except ValueError as error:
            row = next((row for row, cell in enumerate(values) if not _is_number(cell)), None)
            wording = "{table}, {cause}" + ("" if row is None else " The first is in {row}.")
            raise Refusal(wording, self.what, row, str(error)) from None

    def days(self, position: int) -> NDArray[np.float64]:
        """A column of dates as days since 1970, with NaN where it is missing."""
        return as_days(self.column(position), f"{self.what}, {self.label(position)},")

    def distinct(self, position: int) -> tuple[NDArray[np.intp], list[Any]]:
        """A column as indices into its distinct cells, with each spelling of a gap kept apart."""
        if position not in self.memo:
            self.memo[position] = self._distinct(position)
        return self.memo[position]

    def _distinct(self, position: int) -> tuple[NDArray[np.intp], list[Any]]:
        if self.n_rows == 1:
            return np.zeros(1, np.intp), [self.first_row[position]]
        if self.is_pandas:
            return _distinct_in_pandas(self.native.iloc[:, position])
        if self.is_frame and self.dtypes_are_text[position]:
            series = self.frame[:, position].cast(nw.String)
            found = series.drop_nulls().unique(maintain_order=True).to_list()
            if not found:
                return np.zeros(self.n_rows, np.intp), [None][: self.n_rows]
            series = series.replace_strict(found, range(len(found)), return_dtype=nw.Int64)
            return series.fill_null(len(found)).to_numpy(), found + [None] * series.is_null().any()
        column = self.column(position)
        if self.is_frame and column.dtype.kind not in "biuf":
            column = objects(self.frame[:, position].to_list())
        if column.dtype == object:
            return distinct_objects(column)
        unique, codes = np.unique(column, return_inverse=True)
        return codes, list(unique)

    def listed(self, position: int) -> list[Any]:
        """A column's distinct cells, then any categories that its pandas dtype lists."""
        cells = self.distinct(position)[1]
        if self.exact_dtypes[position] == "category":
            return [*cells, *self.native.dtypes.iloc[position].categories]
        return cells

    def own_levels(self, position: int, levels: Iterable[Any]) -> list[Level | None]:
        """A model's levels as plain values, each spelled as the equal cell of this column is.

        So True is not 1.0, nor (0, 18] the (0.0, 18.0] that an encoder learns beside gaps.
        """
        own = {cell: cell for cell in self.listed(position) if plain(cell) is not None}
        return [None if plain(level) is None else plain(own.get(level, level)) for level in levels]

    def codes(self, position: int) -> tuple[NDArray[np.intp], list[Level | None]]:
        """A column as indices into a list of its plain values, in which None is missing."""
        codes, cells = self.distinct(position)
        return codes, [*map(plain, cells), None]


def _distinct_in_pandas(series: Any) -> tuple[NDArray[np.intp], list[Any]]:
    try:
        codes, unique = series.factorize()
    except (TypeError, NotImplementedError):  # cells that are lists or records
        return distinct_objects(objects(series.tolist()))
    found = unique.tolist()
    if len(gaps := np.flatnonzero(codes < 0)):
        spelled = series.array[gaps if series.dtype == object else gaps[:1]]
        which, spellings = distinct_objects(objects(spelled))
        codes = codes.copy()
        codes[gaps] = len(found) + which
        found += spellings
    return codes, found


_last_labels: tuple[Any, tuple[str, ...]] | None = None


def label_names(labels: Any) -> tuple[str, ...]:
    """A pandas index as text. The last is remembered, as all rows of a frame share theirs."""
    global _last_labels
    if (last := _last_labels) is None or not labels.is_(last[0]):
        last = _last_labels = labels, tuple(map(str, labels.tolist()))
    return last[1]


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
        if values.dtype == object and not set(map(type, values)) <= _NUMBER_TYPES:
            values = objects(map(plain, values))
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{what} should hold numbers, but does not ({error}). Correct the values, and leave "
            "missing ones empty."
        ) from None


_NUMBER_TYPES = {float, int, bool, type(None), np.float64, np.float32, np.int64}


def _is_number(cell: Any) -> bool:
    try:
        as_numbers(objects([cell]), "")
    except ValueError:
        return False
    return True


def has_names(row: Any) -> bool:
    """Whether a row is a dict, a named tuple, a database's row, or a Series with labels."""
    if dependencies.is_pandas_series(row):
        return not is_numbered(label_names(row.index))
    return hasattr(row, "keys") or hasattr(row, "_fields")


def is_numbered(names: tuple[str, ...]) -> bool:
    """Whether these are just the labels that pandas gives the values of an array."""
    return names[:1] == ("0",) and names == tuple(map(str, range(len(names))))


def as_dict(row: Any) -> Mapping[Any, Any]:
    if isinstance(row, Mapping):
        return row
    cells = row.to_numpy() if dependencies.is_pandas_series(row) else row  # keeps a float's width
    return dict(zip(row.keys() if hasattr(row, "keys") else row._fields, cells, strict=True))


def _records(rows: Sequence[Mapping[Any, Any]]) -> tuple[tuple[str, ...], NDArray[Any]]:
    """Dicts as an array. As in pandas, a key that some of them lack is a missing value there."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = objects(row.get(key, np.nan) for row in rows for key in keys)
    return tuple(map(str, keys)), cells.reshape(len(rows), len(keys))


def _checked_array(X: Any, what: str) -> NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        gap: Any = np.nan if X.dtype.kind in "biuf" else None
        X = np.where(np.ma.getmaskarray(X), gap, X.data)
    try:
        array = np.asarray(X)
    except ValueError:
        raise Refusal("The rows of {table} differ in length; expected a table.", what) from None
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
