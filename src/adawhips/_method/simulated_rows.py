"""The three sets of made-up rows, each with a job that the others must have no part in.

A model has memorised its training rows, and a thorough search fits the accidents of any rows that
it sees. So guide rows steer the beam, ranking rows order the rules that it found, and estimate
rows, drawn from other neighbourhoods than either, say what precision to expect.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.simulation import Neighbourhoods, Simulation
from .._data.table import Table
from .._models.predictor import Labels, Predictor

GUIDE_ROWS = 8192  # real and made-up together
MOST_GUIDE_ROWS = 65_536
RAREST_GUIDE_ROWS = 400  # a rare class gets this many real ones, if the limit above allows
MOST_ROWS = 16_384  # to rank on, and as many again for the estimate
ESTIMATE_NEIGHBOURS, SEARCH_NEIGHBOURS = 10, 20
MOST_CELLS = 2**25  # in one set, so that a very wide table gets fewer rows
MOST_FROM_A_ROW = 32  # more made-up rows for each real one tell nothing new
FEWEST_ROWS = 1024


def made_up_rows(n_real: int, width: int) -> int:
    """How many rows one set has."""
    return max(min(MOST_ROWS, MOST_CELLS // width, MOST_FROM_A_ROW * n_real), FEWEST_ROWS)


class LabelledRows(NamedTuple):
    """One table, or two that count as one, with the model's label for each of their rows."""

    parts: Sequence[Table | Simulation]
    labels: Labels

    def column(self, position: int) -> NDArray[np.float64]:
        columns = [part.column(position) for part in self.parts]
        return columns[0] if len(columns) == 1 else np.concatenate(columns)

    def take(self, rows: NDArray[np.intp]) -> Table:
        """Some rows, given in order."""
        n_first = len(self.parts[0])
        taken = [self.parts[0].take(rows[rows < n_first])]
        taken += [part.take(rows[rows >= n_first] - n_first) for part in self.parts[1:]]
        return Table.concat(taken)


class Simulator:
    """Makes and labels rows. Ask for the estimate rows first, so that every search has the same."""

    def __init__(self, predictor: Predictor, table: Table, seed: int, threads: int) -> None:
        self._predictor, self._table, self._threads = predictor, table, threads
        self._rng = np.random.default_rng([seed, 1])  # another stream than the bootstrap's
        feature = predictor.reading.ensemble.feature
        uses = np.bincount(feature[feature >= 0], minlength=1)
        most_used = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)].tolist()
        self._near = Neighbourhoods(table, most_used, self._rng)
        self._n_rows = made_up_rows(*table.matrix.shape)

    def estimate_rows(self) -> LabelledRows:
        return self._labelled(self._near.blended(self._n_rows, ESTIMATE_NEIGHBOURS))

    def ranking_rows(self) -> LabelledRows:
        return self._labelled(self._near.blended(self._n_rows, SEARCH_NEIGHBOURS))

    def guide_rows(self, labels: Labels) -> LabelledRows:
        """The reference rows, filled up with made-up ones if they are few, or sampled if many."""
        table, sizes = self._table, np.bincount(labels)
        if (n_missing := min(GUIDE_ROWS, self._n_rows) - len(table)) > 0:
            made_up = self._labelled(self._near.blended(n_missing, SEARCH_NEIGHBOURS))
            return LabelledRows([table, *made_up.parts], np.append(labels, made_up.labels))
        wanted = RAREST_GUIDE_ROWS * len(table) // sizes[sizes > 0].min()
        n_rows = min(max(wanted, GUIDE_ROWS), MOST_GUIDE_ROWS)
        if n_rows >= len(table):
            return LabelledRows([table], labels)
        rows = np.sort(self._rng.permutation(len(table))[:n_rows])
        return LabelledRows([table.take(rows)], labels[rows])

    def _labelled(self, rows: Simulation) -> LabelledRows:
        rows, labels = rows.labelled(
            partial(self._predictor.label_simulated, threads=self._threads)
        )
        return LabelledRows([rows], labels)
