"""Train a stand-in on real and simulated rows, all of them labelled by the model itself."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._data.simulation import Neighbourhoods
from .._data.table import Table
from .predictor import Labels, Predictor
from .stand_in.boosting import boosted, telling_columns

REAL_ROWS = 8192
SIMULATED_ROWS = 4096
MOST_CELLS = 2**26  # of the simulated rows, so that a very wide table gets fewer
NEIGHBOURS = 20


def with_trained_stand_in(
    predictor: Predictor, table: Table, labels: Labels, seed: int, threads: int
) -> Predictor:
    """From a predictor whose stand-in has no trees yet, and its labelled reference rows."""
    reading, rng = predictor.reading, np.random.default_rng([seed, 3])
    if all(column.levels == () for column in reading.ensemble.columns):
        raise ValueError(
            "The model reads only free text or identifiers in X, so a rule has nothing to speak "
            "of; expected some columns of numbers, categories or dates."
        )
    rows = _spread_over_classes(labels, rng)
    table, labels = table.take(rows), labels[rows]
    used = telling_columns(reading.ensemble.columns, table, labels)
    n_rows = min(SIMULATED_ROWS, max(MOST_CELLS // len(reading.ensemble.columns), 1))
    simulated, simulated_labels = (
        Neighbourhoods(table, used, rng)
        .blended(n_rows, NEIGHBOURS)
        .labelled(partial(predictor.label_simulated, threads=threads))
    )
    columns = {at: np.append(table.column(at), simulated.column(at)) for at in used}
    trees = boosted(reading.ensemble, columns, np.append(labels, simulated_labels))
    return Predictor(replace(reading, ensemble=trees), predictor.schema)


def _spread_over_classes(labels: Labels, rng: np.random.Generator) -> NDArray[np.intp]:
    """At most REAL_ROWS rows, leaving out those of the commonest classes first."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    place_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(place_in_class, kind="stable")[:REAL_ROWS]])
