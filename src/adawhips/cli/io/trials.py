"""Where cells can be read in two ways and the model does not tell which, try both on the model.

`01` may be a number or a code, `NA` a missing value or a level, and `2024-03-31` a date or text.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .cells import as_text
from .fields import Field

TRIAL_ROWS = 200
Scores = NDArray[Any] | None  # None where the model refuses the rows


def trial_rows(choices: dict[str, list[Field]], sample: dict[str, pa.Array]) -> NDArray[np.intp]:
    """The first rows, and some with each column's doubtful words, however rare those are."""
    rows = [np.arange(min(len(next(iter(sample.values()))), TRIAL_ROWS))]
    for name, (usual, *written) in choices.items():
        if written and usual.kind == "level":
            words = pa.array(set(written[0].levels) - set(usual.levels), pa.string())
            rows.append(np.flatnonzero(pc.is_in(as_text(sample[name]), words))[:TRIAL_ROWS])
    return np.unique(np.concatenate(rows))


def choose_fields(
    model: Any, choices: dict[str, list[Field]], frame_of: Callable[[list[Field]], pd.DataFrame]
) -> list[Field]:
    """A field for each column, from its usual reading and perhaps its text as written."""
    doubtful = {name: fields for name, fields in choices.items() if len(fields) > 1}
    chosen = {name: fields[0] for name, fields in choices.items()}
    if not doubtful:
        return [*chosen.values()]
    try:
        usual = frame_of([*chosen.values()])
    except ValueError:  # reading the file itself will say so
        return [*chosen.values()]
    written = frame_of([fields[-1] for fields in choices.values()])

    # First any reading that the model takes at all, each kind of doubt being settled as a whole.
    kinds = list(dict.fromkeys(map(_kind_of_doubt, doubtful.values())))
    for is_text in product([False, True], repeat=len(kinds)):
        texts = [name for name, f in doubtful.items() if is_text[kinds.index(_kind_of_doubt(f))]]
        rows = usual.copy()
        rows[texts] = written[texts]
        if (scores := _scores(model, rows)) is not None:
            break
    else:
        return [*chosen.values()]

    for name, (field, text_field) in doubtful.items():
        other = _scores(model, _with(rows, name, (usual if name in texts else written)[name]))
        by_field, by_text = (other, scores) if name in texts else (scores, other)
        if by_text is None or _same(by_field, by_text):
            continue
        # Text that changes the scores is a level if it does not act as mere nonsense does.
        differs = written[name].notna() & (written[name] != usual[name].astype(object))
        by_nonsense = _scores(
            model, _with(rows, name, written[name].mask(differs, "\N{SECTION SIGN}"))
        )
        # A step that refuses nonsense may be doing arithmetic, and "1" + "2" is not 3.
        takes_text = by_nonsense is not None or field.kind == "level"
        if by_field is None or (takes_text and not _same(by_nonsense, by_text)):
            chosen[name] = text_field
    return [*chosen.values()]


def _kind_of_doubt(fields: list[Field]) -> str:
    usual, written = fields
    if usual.kind in ("date", "level"):
        return usual.kind
    is_padded = any(len(text) > 1 and text[0] == "0" and text.isdigit() for text in written.levels)
    return "zero-padded" if is_padded else "number"


def _with(rows: pd.DataFrame, name: str, column: pd.Series) -> pd.DataFrame:
    rows = rows.copy()
    rows[name] = column
    return rows


def _scores(model: Any, rows: pd.DataFrame) -> Scores:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return np.asarray(getattr(model, "predict_proba", model.predict)(rows.copy()))
        except Exception:  # a user's step may fail in any way
            return None


def _same(first: Scores, second: Scores) -> bool:
    if first is None or second is None:
        return False
    if first.dtype.kind == "f":  # threads add in any order
        return np.allclose(first, second, rtol=0, atol=1e-9, equal_nan=True)
    return np.array_equal(first, second)
