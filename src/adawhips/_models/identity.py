"""One fingerprint for a model, whatever the table that it was read with."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._data.source import Source, number_dtype
from .._ensemble import ModelTrees
from .fingerprints import fingerprint_of, state_fingerprint
from .pipeline import read_model
from .pipeline.wrappers import is_a, members
from .refusals import Unreadable

_SAMPLE_ROWS = 256


def identified(reading: ModelTrees, model: Any, reference: Source) -> ModelTrees:
    """The reading with the fingerprint that the model has on dense 64-bit columns.

    Trees over the raw columns depend on the table too: a scaler rounds otherwise in float32, a
    nullable dtype adds a route for gaps, and XGBoost takes an absent sparse entry for a gap.
    """
    member = members(model)[0]
    if is_a(member.trees, "catboost", "CatBoostClassifier"):  # we learn its levels from the rows
        return replace(reading, fingerprint=state_fingerprint(model))
    if not (member.steps or reference.is_sparse):
        return reading
    rows = reference.take(slice(_SAMPLE_ROWS))
    if (plain := _widened(rows)) is rows.native:
        return reading
    try:
        return replace(reading, fingerprint=fingerprint_of(read_model(model, Source(plain))))
    except (Unreadable, ValueError, TypeError):  # its steps take only the table as it came
        return reading


def _widened(rows: Source) -> Any:
    """The rows as an array or a pandas frame of NumPy's widest dtypes; themselves if they are."""
    X = rows.native
    if not rows.is_frame:
        if X.dtype.kind not in "iuf":
            return X
        return (X.toarray() if rows.is_sparse else X).astype(np.float64, copy=False)
    if find_spec("pandas") is None:
        return X
    columns = {}
    for at, name in enumerate(rows.exact_dtypes):
        if rows.is_pandas and name in ("float64", "int64", "bool"):
            continue
        if number_dtype(name.lower()) is not None:
            columns[at] = rows.numbers(at)
        elif not rows.is_pandas or name.startswith("bool"):
            columns[at] = rows.column(at)
    if not columns:
        return X
    made = {
        at: columns[at] if at in columns else X.iloc[:, at].array for at in range(rows.n_columns)
    }
    labels = X.columns if rows.is_pandas else rows.names
    return import_module("pandas").DataFrame(made).set_axis(labels, axis=1)
