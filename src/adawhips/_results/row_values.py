"""The explained rows' own values, as they are shown beside a rule's terms."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import filled
from .._data.dates import Date
from .._data.schema import Schema
from .._data.table import Table
from .parts import RowValue


def row_value(table: Table, schema: Schema, position: int, number: float) -> RowValue:
    """From the number that stands for it in the table."""
    if number != number:
        return RowValue(None, schema.columns[position].fill)
    if schema.columns[position].is_date:
        return RowValue(Date(number))
    levels = table.levels.get(position)
    return filled(RowValue, (number if levels is None else levels[int(number)], None))


def row_values(
    table: Table, schema: Schema, rows: NDArray[Any], positions: NDArray[Any]
) -> list[RowValue]:
    """The values of some cells. Equal ones in a column share an object."""
    numbers = np.asarray(table.matrix[rows, positions] if len(rows) else (), np.float64).ravel()
    keys = np.column_stack([positions, numbers.view(np.int64)]).ravel()
    of_cell, first = _core.distinct_runs(np.arange(0, len(keys) + 1, 2, dtype=np.int64), keys)
    made = map(
        partial(row_value, table, schema), positions[first].tolist(), numbers[first].tolist()
    )
    return np.fromiter(made, dtype=object, count=len(first))[of_cell].tolist()
