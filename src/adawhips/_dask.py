"""Explain a Dask DataFrame, partition by partition, on Dask's own scheduler."""

from __future__ import annotations

import copy
from typing import Any
from uuid import uuid4

from ._data.levels import spelling
from ._data.source import Source
from ._runtime.extras import require


def explain_lazily(explainer: Any, frame: Any) -> Any:
    """A lazy frame with the columns of `Explanations.to_frame()` and the index of `frame`."""
    dask = require("dask", "dask")
    # The copy shares the fitted state, and a later `fit` of the original does not reach it.
    serial = copy.copy(explainer)
    serial.n_jobs = 1  # Dask already runs a task on each of its threads
    meta = _explain_partition(frame._meta, serial)  # wrong columns fail here, not on a worker
    # A key of its own, so that a worker fetches it once and not with each task. Naming the key
    # spares Dask from hashing the fitted state.
    shared = dask.delayed(serial, name=f"adawhips-explainer-{uuid4().hex}", traverse=False)
    return frame.map_partitions(_explain_partition, shared, meta=meta)


def _explain_partition(rows: Any, explainer: Any) -> Any:
    rows = _as_before_dask(rows, explainer._fitted.predictor)
    result = explainer.explain(rows, progress=False).to_frame()
    if len(result):
        return result
    # pandas 3 gives text a dtype of its own, but cannot tell that an empty column is text.
    return result.astype({name: str for name, dtype in result.dtypes.items() if dtype == "object"})


def _as_before_dask(rows: Any, predictor: Any) -> Any:
    """Dask turns objects into text whose gaps are NA. Spell those as the reference does."""
    schema, source = predictor.schema, Source(rows)
    where, rows = schema.where(source), rows.copy(deep=False)
    for at in schema.codes.keys() - schema.dropped:
        if source.exact_dtypes[where[at]] not in ("string", "str"):
            continue
        _check_text(schema, at)
        text = rows.iloc[:, where[at]]
        if text.dtype.name == "string" and text.hasnans:
            cells = text.to_numpy(dtype=object, na_value=predictor.adapter.reference_gap(at))
            rows.isetitem(where[at], type(text)(cells, index=rows.index, dtype=object))
    return rows


def _check_text(schema: Any, at: int) -> None:
    """Refuse a column if the model tells apart what Dask's text no longer does."""
    column, levels = schema.columns[at], schema.original_levels(at)
    if others := [level for level in levels if spelling(level) != "text"]:
        lost = f"expects values such as {others[0]!r}"
    elif at in schema.mixed_gaps and not column.missing_ok:
        lost = "tells None from NaN there"
    else:
        return
    raise ValueError(
        f"The Dask frame holds {schema.names[at]!r} as text, but the model {lost}. Give the column "
        "its own dtype before making the Dask frame, or set Dask's dataframe.convert-string to "
        "False."
    )
