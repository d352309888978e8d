"""Made-up rows, each cell taken from a real row near the others that the row is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .. import _core
from .profile import dummy_groups
from .table import Table

MOST_ANCHORS = 16_384  # real rows whose neighbours are found
MOST_COLUMNS = 64  # that distance is measured on
NEIGHBOURS = 20
CELL_ROWS = 2048  # neighbours are sought among at most this many rows
PIECE_CELLS = 2**21

Donors = NDArray[np.int32]  # for each made-up row, the real rows that it takes its cells from


class Simulation:
    """Rows that are made again on each use, as a wide table of them would not fit in memory."""

    def __init__(
        self, table: Table, donors: Donors, groups: NDArray[Any], rng: np.random.Generator
    ) -> None:
        """Columns with the same number in `groups` take their cells from the same donor."""
        self._table, self._donors, self.levels = table, donors, table.levels
        self._row_seeds = rng.integers(2**64, size=len(donors), dtype=np.uint64)
        self._column_seeds = rng.integers(2**64, size=len(groups), dtype=np.uint64)[groups] | 1

    def __len__(self) -> int:
        return len(self._donors)

    def column(self, position: int) -> NDArray[np.float64]:
        cells, seed = self._table.column(position)[:, None], self._column_seeds[[position]]
        return _core.mix_rows(cells, self._donors, self._row_seeds, seed)[:, 0]

    def take(self, rows: slice | NDArray[Any]) -> Table:
        """Some of the rows, as sparse as the table that they are made from."""
        if not sparse.issparse(self._table.matrix):
            return self._dense(rows)
        pieces = [sparse.csr_array(piece.matrix) for piece in self._pieces(rows)]
        return Table(sparse.vstack(pieces, format="csr"), self.levels)

    def _dense(self, rows: slice | NDArray[Any]) -> Table:
        donors = self._donors[rows]
        is_used = np.zeros(len(self._table), dtype=np.bool_)
        is_used[donors] = True
        cells = np.ascontiguousarray(self._table.dense(np.flatnonzero(is_used)))
        places = np.cumsum(is_used, dtype=np.int32)[donors] - 1
        mixed = _core.mix_rows(cells, places, self._row_seeds[rows], self._column_seeds)
        return Table(mixed, self.levels)

    def _pieces(self, rows: slice | NDArray[Any]) -> Iterator[Table]:
        step, listed = max(PIECE_CELLS // len(self._column_seeds), 1), np.arange(len(self))[rows]
        return (self._dense(listed[at : at + step]) for at in range(0, max(len(listed), 1), step))

    def labelled(self, label: Callable[[Table], NDArray[np.int32]]) -> tuple[Simulation, Any]:
        """The rows that get a label, and their labels. A negative one stands for none."""
        labels = np.concatenate([*map(label, self._pieces(slice(None)))])
        kept, rows = copy(self), labels >= 0
        kept._donors, kept._row_seeds = self._donors[rows], self._row_seeds[rows]
        return kept, labels[rows]


class Neighbourhoods:
    """A sample of a table's rows, the anchors, each with its nearest others."""

    def __init__(self, table: Table, columns: Sequence[int], rng: np.random.Generator) -> None:
        """Distance is measured by rank, in the first of `columns`."""
        if len(table) > MOST_ANCHORS:
            table = table.take(np.sort(rng.choice(len(table), MOST_ANCHORS, replace=False)))
        self._table, shuffled = table, rng.permutation(len(table))
        self._rng = rng
        self._groups = np.arange(table.matrix.shape[1])
        for group in dummy_groups(self._table):  # a code must stay one-hot
            self._groups[group] = group[0]
        ranks = np.zeros((len(self._table), MOST_COLUMNS), dtype=np.uint8)
        for at, position in enumerate(columns[:MOST_COLUMNS]):
            ranks[:, at] = _ranks(self._table.column(position), shuffled)
        self._nearest = np.empty((len(ranks), min(NEIGHBOURS, len(ranks))), dtype=np.int32)
        for rows in _cells(ranks, shuffled):
            self._nearest[rows] = rows[_core.nearest_rows(ranks[rows], self._nearest.shape[1])]

    def blended(self, n_rows: int, n_neighbours: int) -> Simulation:
        """Rows that take each column from its own pick among an anchor's nearest rows."""
        # Rows of one anchor lie together, so that a piece of them reads few real rows.
        anchors = np.sort(np.resize(self._rng.permutation(len(self._table)), n_rows))
        donors = np.ascontiguousarray(self._nearest[anchors, :n_neighbours])
        return Simulation(self._table, donors, self._groups, self._rng)


def _ranks(values: NDArray[np.float64], order: NDArray[np.intp]) -> NDArray[Any]:
    """From 0 to 255. Equal values share their middle rank, and gaps rank last."""
    cuts = np.unique(values[order[:63]])
    bins = _core.bin_column(values, cuts[~np.isnan(cuts)])[0]
    sizes = np.bincount(bins)
    return ((2 * np.cumsum(sizes) - sizes) * 255 // (2 * len(values)))[bins]


def _cells(ranks: NDArray[np.uint8], rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Halve the rows along their widest column until few enough are left to compare in pairs."""
    if len(rows) <= CELL_ROWS:
        yield rows
        return
    some = ranks[rows[:: len(rows) // 256]].astype(np.int64)
    widest = (len(some) * (some**2).sum(axis=0) - some.sum(axis=0) ** 2).argmax()
    for half in np.array_split(rows[np.argsort(ranks[rows, widest], kind="stable")], 2):
        yield from _cells(ranks, half)
