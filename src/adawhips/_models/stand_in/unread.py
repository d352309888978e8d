"""Find the columns that a model is given and never reads, such as a patient's ID.

They must stay out of rules, where they could stand for a column that they are correlated with,
and out of saved explainers.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.building import table_like
from ..._data.levels import objects
from ..._data.source import Source, number_dtype
from ..._ensemble import Column

MAX_COLUMNS = 256  # in a wider table, only the columns of text are tried
MAX_CALLS = 8
_SWAPS = 16  # the rows in which each column is first tried

Output = Callable[[Any], Any]  # the model's probabilities, or else its labels


def unread_columns(
    output: Output, sample: Source, labels: NDArray[Any], columns: Sequence[Column]
) -> list[int]:
    """The columns that can be left empty in every row with no change to the model's output."""
    wide = sample.n_columns > MAX_COLUMNS
    tried = [at for at, column in enumerate(columns) if column.levels is not None or not wide]
    if sample.is_sparse or not tried or len(tried) * sample.n_columns > MAX_COLUMNS**2:
        return []
    cells = [_cells(sample, at, dtype) for at, dtype in enumerate(sample.dtypes())]
    # A column that never varies here may still matter in rarer rows.
    distinct = {at: np.unique(sample.distinct(at)[0], return_index=True)[1] for at in tried}
    distinct = {at: cells[at][rows] for at, rows in distinct.items() if len(rows) > 1}
    template = sample.take(slice(0))

    def ask(table: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                return np.asarray(output(table_like(template, table)))
        except Exception:  # to refuse a column's values, in whatever way, is to read them
            return None

    suspects = _unmoved_by_swaps(ask, cells, distinct, labels)
    if not suspects or (usual := ask(cells)) is None:
        return []
    # Text comes first, as it matters most that it is not kept.
    suspects.sort(key=lambda at: columns[at].levels != ())
    gaps = np.full(sample.n_rows, np.nan)
    unread, pending = list[int](), [suspects]
    for _ in range(MAX_CALLS):
        group = pending.pop()
        emptied = {*unread, *group}
        found = ask([gaps if at in emptied else values for at, values in enumerate(cells)])
        if found is not None and _same(found, usual).all():
            unread += group
        elif half := len(group) // 2:
            pending += [group[half:], group[:half]]
        if not pending:
            break
    return unread if len(unread) < sample.n_columns else []


def _cells(sample: Source, position: int, dtype: str) -> NDArray[Any]:
    if number_dtype(dtype) is not None:
        return sample.column(position)
    codes, cells = sample.distinct(position)
    return objects(cells)[codes]


def _unmoved_by_swaps(
    ask: Callable[[Sequence[NDArray[Any]]], NDArray[Any] | None],
    cells: list[NDArray[Any]],
    distinct: dict[int, NDArray[Any]],
    labels: NDArray[Any],
) -> list[int]:
    """A quick first look, in one call: give a few rows another value, one column at a time."""
    tried, rng = list(distinct), np.random.default_rng(0)
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rows = rng.choice(len(labels), _SWAPS, p=1 / (len(sizes) * sizes[classes]))
    table = [np.tile(values[rows], (len(tried) + 1, 1)) for values in cells]
    for block, at in enumerate(tried, start=1):
        table[at][block] = rng.choice(distinct[at], _SWAPS)
    if (found := ask([values.ravel() for values in table])) is None:
        return tried
    blocks = found.reshape(len(tried) + 1, -1)
    return [
        at for at, block in zip(tried, blocks[1:], strict=True) if _same(block, blocks[0]).all()
    ]


def _same(found: NDArray[Any], usual: NDArray[Any]) -> NDArray[np.bool_]:
    # The last bits of a matrix product depend on a row's place in its batch.
    return (
        np.isclose(found, usual, rtol=1e-6, atol=0) if usual.dtype.kind == "f" else found == usual
    )
