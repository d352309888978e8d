"""Matching a user's rows to the model's columns, encoding them for the kernels, and back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ensemble import DROPPED, FREE_TEXT, UNREAD, Column, Level
from .building import table_like
from .dates import from_days, layout_of
from .levels import LevelCodes, as_passed, level_codes, lookup, objects, plain, recode, spelling
from .privacy import template_of
from .rows import tuple_names
from .source import NUMPY_NUMBERS, Source, as_numbers
from .table import Table, with_columns

MAX_ROWS = 2**31 - 2**20  # counts are 32-bit
ABSENT = -1  # the position of a column that the model drops and a table leaves out


def match_columns(source: Source, keys: Sequence[str] | None, n_columns: int | None) -> list[int]:
    """Where the model's columns are: by name if both sides have names, else by position."""
    if keys is not None and source.names is not None:
        return source.positions(keys)
    if n_columns is not None and source.n_columns != n_columns:
        raise source.refusal(
            f"has {source.n_columns} columns; expected the {n_columns} that the model was fitted "
            "on, in the same order."
        )
    return list(range(source.n_columns))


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
    # The columns in which the reference spells a gap in more than one way.
    mixed_gaps: tuple[int, ...] = ()
    date_layouts: dict[int, str] = field(default_factory=dict)  # see `dates.layout_of`

    @classmethod
    def of(
        cls,
        columns: tuple[Column, ...],
        names: tuple[str, ...],
        keys: tuple[str, ...] | None,
        reference: Source,
    ) -> Schema:
        """From reference rows that have just the model's columns, in order."""
        originals: dict[int, dict[Level | None, Any]] = {}
        mixed_gaps = []
        for position, column in enumerate(columns):
            if column.levels is None or column == DROPPED:
                continue
            cells, known = reference.listed(position), {None, *column.levels}
            # Reversed, so that the first cell of a level is the one kept.
            odd = [(plain(c), c) for c in cells[::-1] if spelling(c) not in ("text", "number")]
            originals[position] = {level: cell for level, cell in odd if level in known}
            if len({spelling(cell) for level, cell in odd if level is None}) > 1:
                mixed_gaps.append(position)
        template = template_of(reference, columns)
        dates = [position for position, column in enumerate(columns) if column.is_date]
        layouts = {position: layout_of(reference.distinct(position)[1]) for position in dates}
        return cls(columns, names, keys, template, originals, tuple(mixed_gaps), layouts)

    @cached_property
    def reference(self) -> Source:
        """The template, as a source."""
        return Source(self.template)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def codes(self) -> dict[int, LevelCodes]:
        """Per categorical column, the code of each level that the model knows."""
        return {
            position: level_codes(column.levels)
            for position, column in enumerate(self.columns)
            if column.levels is not None
        }

    @cached_property
    def numeric(self) -> list[int]:
        """The columns of plain numbers: neither categories nor dates."""
        return [at for at, c in enumerate(self.columns) if c.levels is None and not c.is_date]

    @cached_property
    def dropped(self) -> frozenset[int]:
        """The columns that no step of the model reads."""
        return frozenset(at for at in self.codes if self.columns[at] == DROPPED)

    @cached_property
    def unread(self) -> frozenset[int]:
        return frozenset(at for at in self.codes if self.columns[at] == UNREAD)

    @cached_property
    def _free_text(self) -> frozenset[int]:
        return frozenset(at for at in self.codes if self.columns[at] == FREE_TEXT)

    @cached_property
    def _dates(self) -> list[int]:
        return [at for at, column in enumerate(self.columns) if column.is_date]

    @cached_property
    def coded(self) -> list[int]:
        return [at for at in self.codes if self.columns[at].coded]

    @cached_property
    def _in_order(self) -> list[int]:
        return list(range(len(self.columns)))

    @cached_property
    def _matches(self) -> dict[tuple[str, ...], list[int]]:
        return {}

    def original_levels(self, position: int) -> Iterator[Any]:
        """A column's known levels by code, each as the reference's own object."""
        originals = self.originals.get(position, {})
        return (originals.get(level, level) for level in self.columns[position].levels or ())

    def positions_of(self, features: Sequence[str], what: str) -> list[int]:
        if unknown := [name for name in features if name not in self.position]:
            shown = ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)
            raise ValueError(
                f"{what} names {unknown[0]!r}, which is not one of the model's features: {shown}."
            )
        return [self.position[name] for name in features]

    def where(self, source: Source) -> list[int]:
        """Where each of the model's columns is. As in `predict`, a dropped one may be ABSENT."""
        names = source.names
        if (names is None or names == self.keys) and source.n_columns == len(self.columns):
            return self._in_order
        if names is None:
            return match_columns(source, None, len(self.columns))
        if (where := self._matches.get(names)) is None:
            where = self._match(source)
            self._matches.clear()  # only the last is kept, as calls repeat one layout
            self._matches[names] = where
        return where

    def _match(self, source: Source) -> list[int]:
        keys = self.keys
        if keys is None and not self.position.keys().isdisjoint(source.names or ()):
            keys = self.names
        if keys is None and source.is_records and (source.names or ())[:1] == ("Index",):
            values = source.take(columns=range(1, source.n_columns))  # as `itertuples` gives them
            return [1 + at for at in match_columns(values, None, len(self.columns))]
        if keys is None:
            return match_columns(source, None, len(self.columns))
        if source.is_records:
            source = Source(source.native, source.what, tuple_names(source.names or (), keys))
        found = source.find(keys)
        optional = self.dropped | self.unread
        needed = [at for at in self._in_order if found[at] is not None or at not in optional]
        present = dict(zip(needed, source.positions([keys[at] for at in needed]), strict=True))
        return [present.get(at, ABSENT) for at in self._in_order]

    def encode(self, source: Source, *, with_unused: bool = False) -> Table:
        """Copy the rows. Columns that the model drops are read only `with_unused`."""
        if source.n_rows > MAX_ROWS:
            raise source.refusal(f"has {source.n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        where = self.where(source)
        matrix, columns = self._numbers(source, where), {}
        levels: dict[int, Sequence[Level]] = {}
        for at in self._dates:
            columns[at] = source.days(where[at])
        as_codes = self.holding_codes(source)
        for at, known in self.codes.items():
            is_skipped = at in self.dropped and (not with_unused or where[at] == ABSENT)
            if is_skipped or at in self.unread:
                levels[at], columns[at] = (), np.full(source.n_rows, np.nan)
                continue
            (codes, cells), own = source.distinct(where[at]), self.columns[at].levels or ()
            found = [*map(as_passed if at in self._free_text else plain, cells)]
            if at in as_codes:
                found = [_level_of_code(code, own) for code in found]
            levels[at], recoded = recode(found, own, known)
            columns[at] = np.array(recoded, dtype=np.float64)[codes]
        return Table(with_columns(matrix, columns), levels)

    def holding_codes(self, source: Source) -> list[int]:
        """The columns in which numbers stand for categories, as XGBoost and LightGBM read them."""
        if not self.coded:
            return []
        where = self.where(source)
        numbers = [
            at
            for at in self.coded
            if source.exact_dtypes[where[at]] != "category"
            and all(
                plain(c) is None or spelling(c) == "number" for c in source.distinct(where[at])[1]
            )
        ]
        if source.names is None:
            return numbers if numbers == self.coded else []
        # Under a name, a number is a level wherever it can be one.
        return [
            at for at in numbers if all(isinstance(v, str) for v in self.columns[at].levels or ())
        ]

    def _numbers(self, source: Source, where: list[int]) -> Any:
        """A new matrix whose numeric columns are filled in."""
        X, numeric = source.native, self.numeric
        is_whole = len(numeric) == len(where) and where is self._in_order
        if not source.is_frame and X.dtype.kind in "biuf":
            single = X.dtype.kind == "f" and X.dtype.itemsize <= 4 and len(numeric) == len(where)
            matrix = X if where is self._in_order else X[:, where]
            matrix = matrix.astype(np.float32 if single else np.float64)
            if source.is_sparse:
                matrix.sum_duplicates()
            return matrix
        if source.is_sparse:
            raise source.refusal(f"is a sparse matrix of {X.dtype}; expected numbers.")
        if source.is_pandas and is_whole and (kinds := set(source.exact_dtypes)) <= NUMPY_NUMBERS:
            return X.to_numpy("float32" if kinds == {"float32"} else "float64", copy=True)
        matrix, pending = np.empty((source.n_rows, len(where)), order="F"), numeric
        if source.n_rows == 1:
            try:
                cells = source.first_row if is_whole else source.first_row[where][numeric]
                matrix[0, slice(None) if is_whole else numeric] = as_numbers(cells, "")
                return matrix
            except ValueError:
                pass  # the column is named below
        elif source.is_pandas:  # columns of NumPy's dtypes are copied a block at a time
            dtypes = source.exact_dtypes
            pending = [at for at in numeric if dtypes[where[at]] not in NUMPY_NUMBERS]
            if bulk := [at for at in numeric if dtypes[where[at]] in NUMPY_NUMBERS]:
                matrix[:, bulk] = X.take([where[at] for at in bulk], axis=1).to_numpy("float64")
        for at in pending:
            matrix[:, at] = source.numbers(where[at])
        return matrix

    def decode(self, table: Table) -> Any:
        """Encoded rows as a table of the reference's kind, with its columns and dtypes.

        A number that its column's dtype cannot hold, such as 2.5 among integers, widens the dtype.
        """
        as_codes = self.coded if self._reference_holds_codes else ()
        columns: list[NDArray[Any]] = []
        for at, column in enumerate(self.columns):
            values = table.column(at)
            if column.is_date:
                values = from_days(values, self.date_layouts[at])
            elif len(table.levels.get(at, ())) and at not in as_codes:
                originals = {None: np.nan} | self.originals.get(at, {})
                levels = (originals.get(level, level) for level in (*table.levels[at], None))
                values = lookup(values, objects(levels))
            columns.append(values)
        return table_like(self.reference, columns)

    @cached_property
    def _reference_holds_codes(self) -> bool:
        """Only an array of objects: for a matrix of numbers, the readers' levels are the codes."""
        levels = (level for at in self.coded for level in self.columns[at].levels or ())
        return self.reference.names is None and not any(isinstance(v, str) for v in levels)


def _level_of_code(code: Any, levels: Sequence[Level]) -> Level | None:
    if code is None:
        return None
    return levels[int(code)] if 0 <= code < len(levels) and code % 1 == 0 else f"code {code:g}"
