"""Rows in the form that the kernels read: numbers, with categories as codes and gaps as NaN."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._ensemble import Level
from . import bitsets
from .levels import lookup, recode


class RowTest(Protocol):
    """What a table needs of a rule's term."""

    def passes_levels(self, levels: Sequence[Level | None]) -> NDArray[np.bool_]: ...

    def passes_numbers(self, values: NDArray[np.float64]) -> NDArray[np.bool_]: ...


@dataclass(frozen=True, eq=False)
class Table:
    """A private copy of some rows, with the model's columns in the model's order."""

    matrix: Any  # float32 or float64; dense, or CSR
    # Per categorical column: the levels that the model knows, then any others that occur.
    levels: dict[int, Sequence[Level]]

    def __len__(self) -> int:
        return self.matrix.shape[0]

    @property
    def dense_bytes_per_row(self) -> int:
        """What `dense` allocates for each row."""
        return 8 * self.matrix.shape[1] if sparse.issparse(self.matrix) else 0

    def dense(self, rows: slice | NDArray[Any]) -> NDArray[Any]:
        part = self.matrix[rows]
        return part if isinstance(part, np.ndarray) else part.toarray()

    def take(self, rows: slice | NDArray[Any]) -> Table:
        return replace(self, matrix=self.matrix[rows])

    def row_keys(self, labels: NDArray[Any]) -> NDArray[np.uint64]:
        """A 64-bit hash of each labelled row."""
        factors = np.random.default_rng(0).integers(2**63, size=self.matrix.shape[1], dtype="u8")
        keys = labels.astype(np.uint64)
        for rows, part in self._pieces():
            # All gaps must have the same bits, and so must 0.0 and -0.0.
            cells = np.where(np.isnan(part), np.nan, part + 0.0).astype(np.float64)
            for position, levels in self.levels.items():  # an unseen level's code is not fixed
                hashes = np.array([*map(hash, levels), -1])
                cells[:, position] = lookup(part[:, position], hashes)
            bits = cells.view(np.uint64)
            keys[rows] += (bits ^ bits >> 32) @ (2 * factors + 1)
        return keys

    def _pieces(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        step = max(2**20 // max(self.matrix.shape[1], 1), 1)
        for start in range(0, len(self), step):
            yield slice(start, start + step), self.dense(slice(start, start + step))

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def column(self, position: int) -> NDArray[np.float64]:
        if isinstance(self.matrix, np.ndarray):
            return np.ascontiguousarray(self.matrix[:, position], dtype=np.float64)
        rows, stored = self.entries(position)
        values = np.zeros(len(self))
        values[rows] = stored
        return values

    def entries(self, position: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows and values of a column, less its zeros. A sparse table may keep some zeros."""
        if isinstance(self.matrix, np.ndarray):
            column = self.column(position)
            rows = np.flatnonzero(column != 0)
            return rows, column[rows]
        by_column = self._by_column
        stored = slice(*by_column.indptr[position : position + 2])
        return by_column.indices[stored], by_column.data[stored]

    def value(self, row: int, position: int) -> Level | None:
        number = float(self.matrix[row, position])
        if number != number:
            return None
        return self.levels[position][int(number)] if position in self.levels else number

    def columns_with(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which columns hold their entry of `values`, where NaN stands for a missing value."""
        found = np.zeros(len(values), dtype=np.bool_)
        gaps = np.isnan(values).all()
        if gaps and sparse.issparse(self.matrix):
            found[self.matrix.indices[np.isnan(self.matrix.data)]] = True
            return found
        for _, part in self._pieces():
            hits = np.isnan(part) if gaps else part == values
            if hits.any():
                found |= hits.any(axis=0)
        return found

    def term_masks(
        self, terms: Sequence[RowTest], positions: Sequence[int], order: NDArray[Any] | None = None
    ) -> bitsets.Bits:
        """The rows that pass each term, optionally rearranged. Each column is read once."""
        masks = bitsets.zeros(len(terms), bitsets.n_words(len(self if order is None else order)))
        on_column = defaultdict(list)
        for term, position, mask in zip(terms, positions, masks, strict=True):
            on_column[position].append((term, mask))
        for position, found in on_column.items():
            values = self.column(position) if order is None else self.column(position)[order]
            if position in self.levels:
                levels = [*self.levels[position], None]
                codes = np.nan_to_num(values, nan=len(levels) - 1).astype(np.intp)
                for term, mask in found:
                    bitsets.pack(term.passes_levels(levels)[codes], mask)
            else:
                for term, mask in found:
                    bitsets.pack(term.passes_numbers(values), mask)
        return masks

    @classmethod
    def concat(cls, tables: Sequence[Table]) -> Table:
        parts = [table.matrix for table in tables]
        if any(map(sparse.issparse, parts)):
            joined = cls(sparse.vstack([*map(sparse.csr_array, parts)], format="csr"), {})
        else:
            joined = cls(np.concatenate(parts), {})
        recoded = {}
        for position in tables[0].levels:
            levels: Sequence[Level] = ()
            columns = []
            for table in tables:
                levels, codes = recode([*table.levels[position], None], levels)
                columns.append(lookup(table.column(position), np.array(codes, dtype=np.float64)))
            joined.levels[position], recoded[position] = list(levels), np.concatenate(columns)
        return cls(with_columns(joined.matrix, recoded), joined.levels)


def with_columns(matrix: Any, columns: dict[int, NDArray[np.float64]]) -> Any:
    """The matrix with some columns replaced; in place, if it is dense."""
    if isinstance(matrix, np.ndarray) or not columns:
        for position, values in columns.items():
            matrix[:, position] = values
        return matrix
    order = np.arange(matrix.shape[1])
    order[list(columns)] = matrix.shape[1] + np.arange(len(columns))
    added = [sparse.csr_array(values[:, None]) for values in columns.values()]
    return sparse.hstack([matrix, *added], format="csr")[:, order]
