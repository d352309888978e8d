"""Made-up tables in the library and dtypes of the reference rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..._data.levels import plain
from ..._data.source import Source, number_dtype

BOOLEAN = ("bool", "boolean", "bool[pyarrow]")
_TEXT = ("str", "large_string", "enum", "categorical")


class TableMaker:
    """Copies of the first reference row, with chosen columns replaced."""

    def __init__(self, reference: Source) -> None:
        self.reference = reference
        self.first = reference.take(slice(0, 1))
        self.dtypes = reference.dtypes()
        self._numbers = {name: number_dtype(name) for name in set(self.dtypes)}

    def number_dtype(self, column: int) -> np.dtype[Any] | None:
        """The NumPy dtype of a column of numbers."""
        return self._numbers[self.dtypes[column]]

    def cast(self, column: int, values: NDArray[Any]) -> NDArray[Any]:
        """Round numbers as the column would, keeping their order.

        scikit-learn treats wide integers as float64, so their cuts need not be whole.
        """
        dtype = self.number_dtype(column)
        if dtype is None or np.result_type(dtype, np.float32) == np.float64:
            return values
        if dtype.kind == "f":
            return values.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
        return values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def levels(self, column: int, levels: Sequence[Any]) -> NDArray[Any]:
        """Those of `levels` that the column can hold, once each, typed as the column is."""
        dtype, name = self.number_dtype(column), self.dtypes[column]
        levels = list(dict.fromkeys(v.item() if isinstance(v, np.number) else v for v in levels))
        if dtype is not None:
            numbers = np.array([level for level in levels if isinstance(level, Real)], dtype=object)
            if dtype.kind == "f":
                return np.unique(numbers.astype(dtype))
            whole = [
                v % 1 == 0 and np.iinfo(dtype).min <= v <= np.iinfo(dtype).max for v in numbers
            ]
            return np.unique(numbers.astype(dtype if all(whole) else np.float64))
        if name.startswith(_TEXT):
            levels = [level for level in levels if isinstance(level, str)]
        return np.fromiter(levels, dtype=object)

    def unseen(self, column: int, levels: NDArray[Any]) -> NDArray[Any]:
        """A level other than `levels`, or none for booleans, dates and the like."""
        is_open = self.dtypes[column].startswith((*_TEXT, "object", "category"))
        if not is_open and self.number_dtype(column) is None:
            return levels[:0]
        known = set(levels.tolist())
        numbers = all(isinstance(level, Real) for level in known)
        fresh = (i if numbers else f"unseen {i}" for i in range(len(known) + 1))
        return self.levels(column, [next(level for level in fresh if level not in known)])

    def gaps(self, column: int) -> list[NDArray[Any]]:
        """A missing value in each way that the column can spell one, the reference's own first."""
        dtype, name = self.number_dtype(column), self.dtypes[column]
        if name == "object":
            own = [cell for cell in self.reference.distinct(column)[1] if plain(cell) is None]
            spellings = {repr(gap): gap for gap in (*own, np.nan, None)}
            return [np.array([gap], dtype=object) for gap in spellings.values()]
        if dtype is not None:
            return [np.array([np.nan], dtype=np.result_type(dtype, np.float32))]
        if name == "bool" or (self.reference.names is None and name.startswith("str")):
            return []
        return [np.array([None])]

    def build(self, columns: Mapping[int, NDArray[Any]], n_rows: int) -> Any:
        """A table of `n_rows` with `columns`, which are each that long."""
        first = self.first
        if first.is_pandas:
            return self._pandas(columns, n_rows)
        if first.names is not None:
            frame = first.frame[np.zeros(n_rows, dtype=np.intp)]
            series = [self._series(column, values) for column, values in columns.items()]
            return (frame.with_columns(series) if series else frame).to_native()
        row = first.native.toarray() if first.is_sparse else first.native
        dtype = np.result_type(row.dtype, *{values.dtype for values in columns.values()})
        table = row.astype(dtype).repeat(n_rows, axis=0)
        for column, values in columns.items():
            table[:, column] = values
        return type(first.native)(table) if first.is_sparse else table

    def _series(self, column: int, values: NDArray[Any]) -> Any:
        frame = self.first.frame
        name, backend = frame.columns[column], frame.implementation
        if values.dtype != object:
            return nw.new_series(name, values, backend=backend)
        # An Enum could not hold an unseen level; encoders read all three kinds as text.
        dtype = nw.String() if self.first.dtypes_are_text[column] else frame.schema[name]
        cells = [value.item() if isinstance(value, np.generic) else value for value in values]
        return nw.new_series(name, cells, dtype, backend=backend)

    def _pandas(self, columns: Mapping[int, NDArray[Any]], n_rows: int) -> Any:
        pd = nw.dependencies.get_pandas()
        first, made = self.first.native, {}
        # Plain numbers go in one block a dtype, as pandas is slow to make and read single columns.
        blocks: dict[Any, dict[int, NDArray[Any]]] = defaultdict(dict)
        for column, dtype in enumerate(first.dtypes.tolist()):
            values = columns.get(column)
            if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                if values is None:
                    values = np.full(n_rows, self.first.first_row[column], dtype)
                blocks[values.dtype][column] = values
                continue
            if values is None:
                values = first.iloc[:, column].array.repeat(n_rows)
            elif self.number_dtype(column) is not None:
                # Nullable stays nullable, as its NA can be refused where NaN is not.
                dtype = pd.array(values[:0]).dtype
            elif self.dtypes[column] == "category":
                # Gaps alone would get float categories, which an encoder of text refuses.
                own = dtype if pd.isna(values).all() else None
                values = pd.Categorical(values.tolist(), dtype=own)
                dtype = values.dtype
            elif values.dtype.kind == "f":
                dtype = np.dtype(object)
            made[column] = pd.Series(values, dtype=dtype, copy=False)
        parts = [pd.DataFrame(made, copy=False)] if made else []
        for dtype, block in blocks.items():
            matrix = np.array(list(block.values())).T
            parts.append(pd.DataFrame(matrix, columns=list(block), dtype=dtype, copy=False))
        return pd.concat(parts, axis=1).sort_index(axis=1).set_axis(first.columns, axis=1)

    def as_read(self, column: int, values: NDArray[Any]) -> list[Any]:
        """`values` as plain levels, spelt as they will be when read from the user's rows."""
        if values.dtype != object or all(isinstance(value, str) for value in values):
            return [plain(value) for value in values]
        alone = TableMaker(self.first.take(columns=[column]))
        codes, found = Source(alone.build({0: values}, len(values))).distinct(0)
        return self.reference.own_levels(column, (found[code] for code in codes))
