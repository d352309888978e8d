"""The one way from a user's rows to the table that the model's own `predict` gets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .building import table_like
from .levels import objects, plain, spelling
from .schema import ABSENT, Schema
from .source import Source, as_numbers, number_dtype
from .table import Table

FLOAT32_INTEGERS = 2**24  # up to here, float32 holds every integer


class Form(NamedTuple):
    """All about a table, but for its values, that a model may read differently."""

    container: str  # "array", "sparse", or the library of a frame
    dtypes: tuple[str, ...]  # of the model's columns; "" for one that it drops


class Adapter:
    """Hands the model the user's very table, but for the order of its columns.

    Rows that no model takes as they are, such as dicts, become a table of the reference's kind.
    """

    def __init__(self, schema: Schema, *, unnamed: bool, prepare: Callable[[Any], Any]) -> None:
        """An `unnamed` model was fitted without names, and warns when it meets them.

        Each table goes through `prepare` on its way to the model.
        """
        self.schema, self._unnamed, self._prepare = schema, unnamed, prepare
        self.reference_form = self._own_form(schema.reference, list(range(len(schema.columns))))
        kinds = [number_dtype(name.lower()) for name in self.reference_form.dtypes]
        self._narrow = {
            at: kind for at, kind in enumerate(kinds) if kind is not None and is_narrow(kind)
        }
        # A row of a frame of numbers has their common dtype.
        self._row_dtype = np.result_type(np.bool_, *{kind for kind in kinds if kind is not None})
        self._narrow_columns = {
            kind: [at for at, own in self._narrow.items() if own == kind]
            for kind in set(self._narrow.values())
        }
        self._array_forms: dict[Any, Form] = {}

    def form(self, source: Source) -> Form:
        if source.names is None:
            key = source.native.dtype, source.is_sparse
            if (form := self._array_forms.get(key)) is None:
                form = self._array_forms[key] = self._own_form(source, self.schema.where(source))
            return form
        if self not in source.memo:
            make = self._own_form if source.is_frame else self._form_of_records
            source.memo[self] = make(source, self.schema.where(source))
        return source.memo[self]

    def _own_form(self, source: Source, where: list[int]) -> Form:
        dtypes, dropped = source.exact_dtypes, self.schema.dropped
        container = "sparse" if source.is_sparse else "array"
        if source.is_frame:
            container = "pandas" if source.is_pandas else str(source.frame.implementation)
        if dropped or source.names != self.schema.keys:
            dtypes = tuple("" if at in dropped else dtypes[j] for at, j in enumerate(where))
        return Form(container, dtypes)

    def _form_of_records(self, source: Source, where: list[int]) -> Form:
        """The reference's form if the records can be rows of such a table, else their own."""
        values, reference = source.native, self.reference_form
        container = "array" if reference.container == "sparse" else reference.container
        if values.dtype == object:
            kinds = _narrow_cells(values, where)
            fits = all(self._narrow.get(at) == kind for at, kind in kinds.items())
        else:
            kinds = {}
            fits = values.dtype == self._row_dtype or not (self._narrow or is_narrow(values.dtype))
        if fits and self._keeps_narrow_columns(values, where):
            return Form(container, reference.dtypes)
        own = np.dtype(np.float64) if values.dtype == object else values.dtype
        dtypes = list(reference.dtypes)
        for at in {*self.schema.numeric, *self._narrow}:
            dtypes[at] = kinds.get(at, own).name
        return Form(container, tuple(dtypes))

    def _keeps_narrow_columns(self, values: NDArray[Any], where: list[int]) -> bool:
        """Whether the reference's narrow dtypes hold these records exactly."""
        return all(
            values.dtype == kind or _holds(kind, values[:, [where[at] for at in columns]])
            for kind, columns in self._narrow_columns.items()
        )

    def tables(self, source: Source, table: Table, rows: NDArray[np.intp] | None) -> Iterator[Any]:
        """Some rows for the model, in the forms to try until it takes one.

        First comes the table as it was given. An array or a dict is then put into a table of the
        reference's kind. Last, for a model that refuses the dtypes, come the reference's.
        """
        return map(self._prepare, map(self._unlabelled, self._tables(source, table, rows)))

    def _tables(self, source: Source, table: Table, rows: NDArray[np.intp] | None) -> Iterator[Any]:
        # A copy even of all rows, as a step may work in place.
        schema, part = self.schema, source.take(np.arange(len(table)) if rows is None else rows)
        if source.names is None:
            if not self._reads_like_a_frame(source):
                yield part.native
            if schema.reference.is_frame and not source.is_sparse:
                yield self._like_reference(part, self.form(source))
        elif schema.holding_codes(source):
            pass  # under a name, only decoded codes mean the same to every library
        elif source.is_frame:
            yield self._in_order(part, schema.where(source))
        else:
            yield self._like_reference(part, self.form(source))
        if not schema.unread and (source.is_records or not self._has_other_gaps(part)):
            yield schema.decode(table if rows is None else table.take(rows))

    def _reads_like_a_frame(self, array: Source) -> bool:
        """Whether to give the array names, which spares the user a warning and changes nothing."""
        X, schema = array.native, self.schema
        if self._unnamed or array.is_sparse or not schema.reference.is_frame:
            return False
        is_small = X.dtype.kind in "biu" and np.abs(X).max(initial=0) <= FLOAT32_INTEGERS
        has_levels = any(
            schema.columns[at].levels not in ((), (False, True)) for at in schema.codes
        )
        return (X.dtype.kind == "f" or is_small) and not has_levels

    def _like_reference(self, source: Source, form: Form) -> Any:
        """Arrays and records as a table of the reference's kind, with their own widths and gaps."""
        schema, X = self.schema, source.native
        columns, kept = [], set()
        for at, position in enumerate(schema.where(source)):
            column, kind = schema.columns[at], number_dtype(form.dtypes[at].lower())
            if at in schema.dropped or position == ABSENT:
                values = np.full(len(X), np.nan)
            elif column.levels is None and not column.is_date:
                values = source.numbers(position) if X.dtype == object else X[:, position]
                if form != self.reference_form:
                    kept.add(at)
                    if kind is not None and kind.kind == "f":
                        values = values.astype(kind)
            elif source.names is None and kind is not None and not column.coded:
                values = X[:, position]
                kept.add(at)
            else:
                values = objects(X[:, position])
                if self._keeps_gaps(at) and self._other_gaps(at, values):
                    kept.add(at)
            columns.append(values)
        made = table_like(schema.reference, columns, kept)
        return made.toarray() if schema.reference.is_sparse else made

    def _in_order(self, source: Source, where: list[int]) -> Any:
        """The frame with the model's columns, also those that it drops and the frame lacks."""
        if ABSENT not in where:
            return source.take(columns=where).native
        keys = self.schema.keys or self.schema.names
        if source.is_pandas:
            labels = self.schema.template.columns if self.schema.reference.is_pandas else keys
            numbered = source.native.set_axis(range(source.n_columns), axis=1)
            return numbered.reindex(columns=where).set_axis(labels, axis=1)  # ABSENT gives gaps
        columns = (nw.lit(np.nan) if j == ABSENT else nw.nth(j) for j in where)
        return source.frame.select(**dict(zip(keys, columns, strict=True))).to_native()

    def _unlabelled(self, X: Any) -> Any:
        """A frame without names, if they would draw a warning and nothing else changes."""
        if not self._unnamed or not (source := Source(X)).is_frame:
            return X
        if source.is_pandas:
            return X.set_axis(range(source.n_columns), axis=1)
        return source.frame.to_numpy() if set(source.dtypes()) in ({"float32"}, {"float64"}) else X

    def reference_gap(self, at: int) -> Any:
        """How the reference spells a gap in a categorical column, or would."""
        if None in self.schema.originals.get(at, ()):
            return self.schema.originals[at][None]
        reference = self.schema.reference
        if reference.is_pandas:
            return getattr(reference.native.dtypes.iloc[at], "na_value", np.nan)
        is_number = number_dtype(reference.dtypes()[at]) is not None
        return None if reference.is_frame and not is_number else np.nan

    def _keeps_gaps(self, at: int) -> bool:
        """Whether None and NaN can differ in a column. Among numbers or dates they cannot."""
        if self.reference_form.dtypes[at] == "object":
            return True
        return any(isinstance(level, str) for level in self.schema.original_levels(at))

    def _other_gaps(self, at: int, cells: Any) -> bool:
        own = spelling(self.reference_gap(at))
        return any(plain(cell) is None and spelling(cell) != own for cell in cells)

    def _has_other_gaps(self, source: Source) -> bool:
        """Whether decoding would spell a gap anew, and so hide that the model refuses it."""
        where = self.schema.where(source)
        # XGBoost and LightGBM, whose columns are coded, read all gaps alike.
        read = self.schema.codes.keys() - self.schema.dropped - set(self.schema.coded)
        return any(self._other_gaps(at, source.distinct(where[at])[1]) for at in read)


def is_narrow(dtype: np.dtype[Any] | None) -> bool:
    """Whether arithmetic on such numbers may be done in less than float64."""
    return (
        dtype is not None
        and dtype.kind in "iuf"
        and np.result_type(dtype, np.float32) == np.float32
    )


_NARROW_TYPES = {np.float16, np.float32, np.int8, np.int16, np.uint8, np.uint16}


def _narrow_cells(values: NDArray[Any], where: list[int]) -> dict[int, np.dtype[Any]]:
    """The columns whose first cell is a NumPy number that says how narrow it is."""
    types = list(map(type, values[0])) if len(values) else []
    if _NARROW_TYPES.isdisjoint(types):
        return {}
    return {
        at: np.dtype(types[j])
        for at, j in enumerate(where)
        if j != ABSENT and types[j] in _NARROW_TYPES
    }


def _holds(dtype: np.dtype[Any], cells: NDArray[Any]) -> bool:
    """Whether a column of this dtype can have given these cells."""
    try:
        numbers = as_numbers(cells.ravel(), "")
    except ValueError:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array_equal(numbers.astype(dtype), numbers, equal_nan=dtype.kind == "f")
