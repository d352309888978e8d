"""Matching a user's rows to the model's columns, and encoding them for the kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray
from scipy import sparse

from .._ensemble import DROPPED, Column, Level
from .building import table_like
from .source import Source, as_numbers, plain
from .table import Table, with_columns

MAX_ROWS = 2**31 - 2**20  # counts are 32-bit


def match_columns(source: Source, keys: Sequence[str] | None, n_columns: int | None) -> list[int]:
    """Where the model's columns are: by name if both sides have names, else by position."""
    if keys is not None and source.names is not None:
        # LightGBM stores a space in a name as an underscore.
        spelled = {name.replace(" ", "_"): name for name in source.names}
        spelled.update(zip(source.names, source.names, strict=True))
        return source.positions([spelled.get(key, key) for key in keys])
    if n_columns is not None and source.n_columns != n_columns:
        raise ValueError(
            f"{source.what} has {source.n_columns} columns; expected the {n_columns} that the "
            "model was fitted on, in the same order."
        )
    return list(range(source.n_columns))


def one_row(x: Any) -> Source:
    """A single row, however it is given, as a table."""
    names = None
    if dependencies.is_pandas_series(x):
        names = None if x.index.dtype.kind == "i" else tuple(map(str, x.index.tolist()))
        x = x.to_numpy()[None]
    elif isinstance(x, tuple) and _has_field_names(x):
        return one_row(x._asdict())  # type: ignore[attr-defined]
    elif isinstance(x, Mapping):
        names, x = tuple(map(str, x)), np.fromiter(x.values(), dtype=object, count=len(x))[None]
    elif sparse.issparse(x) or isinstance(x, np.ndarray):
        x = x.reshape(1, -1) if x.ndim == 1 else x
    elif dependencies.is_polars_series(x):
        x = [x.to_list()]
    elif isinstance(x, Sequence) and not isinstance(x, str) and not (x and np.ndim(x[0])):
        x = [x]
    source = Source(x, "x")
    if source.n_rows != 1:
        raise ValueError(f"x has {source.n_rows} rows; expected one. For several, use explain.")
    return source if names is None else NamedRow(source.native, names)


def _has_field_names(row: tuple[Any, ...]) -> bool:
    """A named tuple spells a column name that is no identifier as _0, _1, ..."""
    return not any(name.startswith("_") for name in getattr(row, "_fields", "_"))


class NamedRow(Source):
    """A Series or a dict: an array of one row that has column names."""

    def __init__(self, values: NDArray[Any], names: tuple[str, ...]) -> None:
        super().__init__(values, "x")
        self.names = names

    def with_gaps(self, labels: Sequence[Any]) -> Source:
        values = np.append(self.native, np.full((1, len(labels)), None), axis=1)
        return NamedRow(values, (*(self.names or ()), *map(str, labels)))


@dataclass(frozen=True, eq=False)
class Schema:
    """The model's columns."""

    columns: tuple[Column, ...]
    names: tuple[str, ...]  # as rules show them
    keys: tuple[str, ...] | None  # as frames have them
    template: Any  # the reference table with no rows, for its kind and dtypes
    # Per categorical column, the reference's own object for a gap (under None) and for each level
    # that we know only by its text, such as a date or an interval.
    originals: dict[int, dict[Level | None, Any]] = field(default_factory=dict)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _codes(self) -> dict[int, dict[Level | None, float]]:
        return {
            position: {None: np.nan, **{level: code for code, level in enumerate(column.levels)}}
            for position, column in enumerate(self.columns)
            if column.levels is not None
        }

    @cached_property
    def numeric(self) -> list[int]:
        return [at for at, column in enumerate(self.columns) if column.levels is None]

    def positions_of(self, features: Sequence[str], what: str) -> list[int]:
        if unknown := [name for name in features if name not in self.position]:
            shown = ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)
            raise ValueError(
                f"{what} names {unknown[0]!r}, which is not one of the model's features: {shown}."
            )
        return [self.position[name] for name in features]

    @cached_property
    def _dropped(self) -> list[Any]:
        """The labels of the columns that no step of the model reads."""
        labels = getattr(self.template, "columns", self.keys) if self.keys else ()
        return [v for v, column in zip(labels, self.columns, strict=False) if column == DROPPED]

    def _completed(self, source: Source) -> Source:
        """As in the model's own predict, a column that it drops may be left out."""
        if not self._dropped or source.names in (None, self.keys):
            return source
        present = set(source.names or ())
        absent = [label for label in self._dropped if str(label) not in present]
        return source.with_gaps(absent) if absent else source

    def _match(self, source: Source) -> list[int] | None:
        """Where the model's columns are; None if they are all there is, in order."""
        if source.names in (None, self.keys) and source.n_columns == len(self.columns):
            return None
        keys = self.keys
        if keys is None and not self.position.keys().isdisjoint(source.names or ()):
            keys = self.names
        return match_columns(source, keys, len(self.columns))

    def encode(self, source: Source, *, with_unused: bool = False) -> Table:
        """Copy the rows. Columns that the model drops are read only `with_unused`."""
        if source.n_rows > MAX_ROWS:
            raise ValueError(
                f"{source.what} has {source.n_rows:,} rows; the limit is {MAX_ROWS:,}."
            )
        source = source if with_unused else self._completed(source)
        where = self._match(source)
        if source.n_rows == 1 and source.names is not None:
            return self._encode_row(source, where)
        source = source.take(columns=where)
        levels: dict[int, Sequence[Level]] = {}
        coded = {}
        for position, known in self._codes.items():
            if len(known) == 1 and not with_unused:
                levels[position], coded[position] = [], np.full(source.n_rows, np.nan)
            else:
                codes, found = source.codes(position)
                levels[position], new = self._recode(position, found)
                coded[position] = np.array(new, dtype=np.float64)[codes]
        return Table(with_columns(self._numbers(source), coded), levels)

    def _recode(
        self, position: int, found: list[Level | None]
    ) -> tuple[Sequence[Level], list[Any]]:
        known, levels = self._codes[position], self.columns[position].levels or ()
        unseen = [level for level in found if level is not None and level not in known]
        if unseen:
            levels = (*levels, *dict.fromkeys(unseen))
            known = {None: np.nan, **{level: code for code, level in enumerate(levels)}}
        return levels, [known[level] for level in found]

    def _numbers(self, source: Source) -> Any:
        """A new matrix whose numeric columns are filled in."""
        X, numeric = source.native, self.numeric
        if source.names is None and X.dtype.kind in "biuf":
            single = X.dtype.kind == "f" and X.dtype.itemsize <= 4 and not self._codes
            matrix = X.astype(np.float32 if single else np.float64)
            if source.is_sparse:
                matrix.sum_duplicates()
            return matrix
        if source.is_sparse:
            raise ValueError(f"{source.what} is a sparse matrix of {X.dtype}; expected numbers.")
        if source.is_pandas and not self._codes and set(source.dtypes()) <= {"float32", "float64"}:
            return X.to_numpy(dtype=np.result_type(*set(X.dtypes.tolist())), copy=True)
        matrix = np.empty((source.n_rows, source.n_columns), order="F")
        for position in numeric:
            matrix[:, position] = source.numbers(position)
        return matrix

    def _encode_row(self, source: Source, where: list[int] | None) -> Table:
        """As `encode`, without the cost of taking a frame apart column by column."""
        values = _row_values(source, where)
        levels, row = {}, np.empty((1, len(values)))
        for position in self._codes:
            levels[position], (row[0, position],) = self._recode(
                position, [plain(values[position])]
            )
        numeric = self.numeric if levels else slice(None)
        try:
            row[0, numeric] = as_numbers(values[numeric], source.what)
        except ValueError:
            for at in self.numeric:  # to name the column
                as_numbers(values[at : at + 1], f"{source.what}, column {self.names[at]!r},")
            raise
        return Table(row, levels)

    def decode(self, table: Table) -> Any:
        """Encoded rows as a table of the reference's kind, with its columns and dtypes.

        A number that its column's dtype cannot hold, such as 2.5 among integers, widens the dtype.
        """
        columns: list[NDArray[Any]] = []
        for position in range(len(self.columns)):
            values = table.column(position)
            if self.columns[position].levels is not None and len(table.levels[position]):
                originals = {None: np.nan} | self.originals.get(position, {})
                levels = [originals.get(level, level) for level in (*table.levels[position], None)]
                codes = np.nan_to_num(values, nan=len(levels) - 1).astype(np.intp)
                values = np.fromiter(levels, dtype=object)[codes]
            columns.append(values)
        return table_like(Source(self.template), columns)

    def for_model(self, source: Source, rows: NDArray[Any] | None, named: bool) -> Any:
        """Some of the user's own rows, in a form that the model's `predict` takes."""
        source = self._completed(source)
        where, template = self._match(source), Source(self.template)
        if isinstance(source, NamedRow):
            source = Source(_row_values(source, where)[None])
        else:
            source = source.take(rows, where)
        if source.names is None and template.names is not None and not source.is_sparse:
            source = self._like(template, source)
        if source.names is None or named:
            return source.native
        # A model fitted without names warns when it meets them.
        labelled = all(isinstance(label, str) for label in source.native.columns)
        is_plain = not any(dtype.startswith(("categor", "enum")) for dtype in source.dtypes())
        return source.native.to_numpy() if labelled and is_plain else source.native

    def _like(self, template: Source, array: Source) -> Source:
        """An array as a frame of the reference's kind. An array of objects takes its dtypes."""
        data: dict[Any, Any] = {}
        for at, (label, dtype) in enumerate(
            zip(self.template.columns, template.dtypes(), strict=True)
        ):
            data[label] = array.native[:, at]
            if at not in self._codes and array.native.dtype == object:
                data[label] = array.numbers(at).astype(dtype if dtype == "float32" else np.float64)
            elif array.native.dtype == object and not template.is_pandas:
                data[label] = [*map(plain, data[label])]
        if not template.is_pandas:
            return Source(nw.from_dict(data, backend=template.frame.implementation).to_native())
        frame = type(self.template)(data)
        for at, dtype in enumerate(self.template.dtypes):
            if dtype == "category":  # a cast to its own levels would turn an unseen one into a gap
                known = frame.iloc[:, at].dropna().isin(dtype.categories).all()
                frame = frame.astype({frame.columns[at]: dtype if known else "category"})
        return Source(frame)

    def dtypes(self, source: Source) -> list[str]:
        """The dtype of each of the model's columns, told apart as far as a transformer can."""
        where = self._match(source := self._completed(source)) or range(source.n_columns)
        if source.is_pandas:  # with their case: Float32 is not computed as float32
            dtypes = source.native.dtypes.tolist()
            text = {dtype: f"pandas {dtype}" for dtype in set(dtypes)}
            return [text[dtypes[at]] for at in where]
        found = source.dtypes()
        return [found[at] for at in where]

    def arithmetic(self, source: Source) -> tuple[bool, list[str]]:
        """All about a table's kind that can change the last bits of a scaler's result."""
        if isinstance(source, NamedRow):  # it has lost its dtypes, and is given the reference's
            source = Source(self.template)
        dtypes = self.dtypes(source)
        found = [dtypes[at].removeprefix("pandas ") for at in self.numeric]
        narrow = ("t8", "t16", "loat32", "bool")
        return source.is_sparse, [dtype if dtype.endswith(narrow) else "wide" for dtype in found]


def originals_in(reference: Source, columns: Sequence[Column]) -> dict[int, dict[Any, Any]]:
    """The `originals` of a schema."""
    originals = {}
    for position, column in enumerate(columns):
        if column.levels:
            codes, found = reference.codes(position)
            distinct, rows = np.unique(codes, return_index=True)
            cells = zip(distinct[::-1], reference.cells(position, rows[::-1]), strict=True)
            originals[position] = {
                found[code]: cell
                for code, cell in cells
                if found[code] is None or isinstance(found[code], str) > isinstance(cell, str)
            }
    return originals


def _row_values(source: Source, where: list[int] | None) -> NDArray[Any]:
    if isinstance(source, NamedRow):
        values = source.native[0]
    elif source.is_pandas:
        values = source.native.to_numpy(dtype=object)[0]
    else:
        values = np.fromiter(source.frame.row(0), dtype=object, count=source.n_columns)
    return values if where is None else values[where]
