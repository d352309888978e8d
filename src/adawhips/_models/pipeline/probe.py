"""Push made-up rows through a pipeline's own steps and read what its trees would get."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..._data.errors import Refusal
from ..._data.grouping import groups
from ..._data.levels import LevelCodes, level_codes, plain
from ..._data.source import Source, as_numbers
from ..readers import read_trees
from .feature_splits import FeatureSplits, Indices, Numbers
from .lineage import Lineage, check_width
from .tables import TableMaker
from .wrappers import Member

_HEAD = 256  # real rows, from which XGBoost and LightGBM learn which features are categories
_CELLS = 2**22  # in one made-up table, before or after the steps

Values = Mapping[int, NDArray[Any]]  # by raw column


class StepError(ValueError):
    """A step of the pipeline raised on a table."""


class Prober:
    """Each feature comes from one column, so one table can probe every column at once."""

    def __init__(self, member: Member, reference: Source) -> None:
        self.steps = member.steps
        self.lineage = lineage = Lineage(member.steps, reference.n_columns)
        self.tables = TableMaker(reference)
        head = reference.take(np.arange(min(reference.n_rows, _HEAD)))  # steps may work in place
        try:
            first = self.transform(head.native)
        except StepError as error:
            raise Refusal(
                "The model's own steps refuse rows of {table}: {cause}\n"
                "Pass rows that model.predict accepts, in the kind of table that it was fitted on.",
                reference.what,
                cause=str(error),
            ) from error.__cause__
        self.reading = read_trees(member.trees, sparse=sparse.issparse(first), rows=first)
        self.splits = FeatureSplits(self.reading.ensemble)
        for width in (len(lineage.features), first.shape[1]):
            check_width(len(self.splits.columns), width, member.trees)
        self._codes: dict[int, LevelCodes] = {}
        self.features_of: list[list[int]] = [[] for _ in lineage.uses]
        for i, column in enumerate(self.splits.columns):
            self.features_of[lineage.features[i].column].append(i)
            if column.levels is not None:
                lineage.features[i] = lineage.encode(lineage.features[i], column.levels)
                self._codes[i] = level_codes(column.levels)
        # Per feature, the raw column that it comes from.
        self.column_of = np.array([feature.column for feature in lineage.features], dtype=np.intp)
        self.splits_of = groups(self.column_of[self.splits.feature])
        width = reference.n_columns + (0 if sparse.issparse(first) else first.shape[1])
        self.max_rows = max(_CELLS // width, 2)

    def transform(self, table: Any) -> Any:
        try:
            for step in self.steps:
                table = step.transform(table)
        except MemoryError:
            raise
        except Exception as error:  # libraries refuse values with errors of many kinds
            raise StepError(error) from error
        return table

    def read(self, columns: Values, rows: Indices, features: Indices) -> Numbers:
        """The value of each feature at its row. Shorter columns repeat to fill the table."""
        found = np.empty(len(rows))
        for start in range(0, rows.max(initial=-1) + 1, self.max_rows):
            span = np.arange(start, min(start + self.max_rows, rows.max() + 1))
            part = {column: values[span % len(values)] for column, values in columns.items()}
            table = self.transform(self.tables.build(part, len(span)))
            if len(at := np.flatnonzero((rows >= start) & (rows <= span[-1]))):
                found[at] = self._cells(table, rows[at] - start, features[at])
        return found

    def _cells(self, table: Any, rows: Indices, features: Indices) -> Numbers:
        if sparse.issparse(table):
            table = sparse.csr_matrix(table, dtype=np.float64, copy=True)
            cells = np.asarray(table[rows, features]).ravel()
            if self.reading.absent_is_missing:
                # Such trees take 0 for an absent entry, which a stored zero is not.
                table.data[:] = 1
                stored = np.asarray(table[rows, features]).ravel() > 0
                cells[stored & (cells == 0)] = np.finfo(np.float64).tiny
        else:
            cells = np.asarray(table)[rows, features]
        if self._codes:
            cells = cells.astype(object)
            for at in np.flatnonzero(np.isin(features, list(self._codes))):
                codes = self._codes[features[at]]
                cells[at] = codes.get(plain(cells[at]), len(codes) - 1)
        return as_numbers(cells, "The pipeline's output")

    def attempt(self, values: Values) -> tuple[set[int], Numbers]:
        """Try one value in each column: the columns that accept theirs, and their features."""
        by_route = defaultdict(list)
        for column, value in values.items():
            by_route[(*self.lineage.uses[column].route, value.dtype)].append(column)
        accepted: set[int] = set()
        found = np.full(len(self.column_of), np.nan)
        pending: list[Sequence[list[int]]] = [list(by_route.values())] if values else []
        while pending:
            routes = pending.pop()
            tried = {column: values[column] for route in routes for column in route}
            everything = np.arange(len(found))
            try:
                row = self.read(tried, np.zeros_like(everything), everything)
            except StepError:
                half = len(routes) // 2
                pending += [routes[:half], routes[half:]] if half else []
            else:
                accepted.update(tried)
                np.copyto(found, row, where=np.isin(self.column_of, list(tried)))
        return accepted, found
