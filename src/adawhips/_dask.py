"""Explain a Dask DataFrame, partition by partition, on Dask's own scheduler."""

from __future__ import annotations

import copy
from typing import Any
from uuid import uuid4

from ._data.source import Source
from ._runtime.extras import require


def explain_lazily(explainer: Any, frame: Any) -> Any:
    """A lazy frame with the columns of `Explanations.to_frame()` and the index of `frame`."""
    dask = require("dask", "dask")
    # The copy shares the fitted state, and a later `fit` of the original does not reach it.
    serial = copy.copy(explainer)
    serial.n_jobs = 1  # Dask already runs a task on each of its threads
    meta = _explain_partition(frame._meta, serial)  # wrong columns fail here, not on a worker
    _check_text_columns(frame._meta, serial._fitted.predictor.schema)
    # A key of its own, so that a worker fetches it once and not with each task. Naming the key
    # spares Dask from hashing the fitted state.
    shared = dask.delayed(serial, name=f"adawhips-explainer-{uuid4().hex}", traverse=False)
    return frame.map_partitions(_explain_partition, shared, meta=meta)


def _check_text_columns(rows: Any, schema: Any) -> None:
    """Dask turns object columns into text, and "True" or "1" would pass for an unseen category."""
    dtypes = schema.dtypes(Source(rows))
    for name, column, dtype in zip(schema.names, schema.columns, dtypes, strict=True):
        others = [level for level in column.levels or () if not isinstance(level, str)]
        if others and dtype in ("pandas string", "pandas str"):
            raise ValueError(
                f"The Dask frame holds {name!r} as text, but the model expects values such as "
                f"{others[0]!r}. Give the column its own dtype before making the Dask frame, or "
                "set Dask's dataframe.convert-string to False."
            )


def _explain_partition(rows: Any, explainer: Any) -> Any:
    result = explainer.explain(_with_plain_gaps(rows), progress=False).to_frame()
    if len(result):
        return result
    # pandas 3 gives text a dtype of its own, but cannot tell that an empty column is text.
    return result.astype({name: str for name, dtype in result.dtypes.items() if dtype == "object"})


def _with_plain_gaps(rows: Any) -> Any:
    """Dask stores text in a dtype whose missing value is NA, which scikit-learn refuses."""
    rows = rows.copy(deep=False)
    for position, dtype in enumerate(rows.dtypes):
        if dtype.name == "string" and (text := rows.iloc[:, position]).hasnans:
            rows.isetitem(position, text.to_numpy(dtype=object, na_value=float("nan")))
    return rows
