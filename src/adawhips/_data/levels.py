"""The cells of a categorical column: as plain levels, as codes, and how they were spelled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ensemble import Level

LevelCodes = Mapping[Level | None, float]


def plain(value: Any) -> Level | None:
    """A category as a plain Python value: None if missing, its text if it has no plainer form."""
    if type(value) is str:
        return value
    if isinstance(value, np.datetime64):  # to read as a Timestamp or a datetime does
        value = value.astype("datetime64[us]").item()
    elif isinstance(value, np.generic) and value.dtype.kind != "m":
        value = value.item()
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Decimal):  # as databases return numbers
        value = np.nan if value.is_nan() else float(value)
    if isinstance(value, float):
        return None if value != value else value
    text = str(value)
    return None if text in ("<NA>", "NaT") and not isinstance(value, str) else text


def as_passed(cell: Any) -> Any:
    """Like `plain`, for a cell that only the model reads: a list of codes must stay a sequence."""
    return (
        tuple(map(as_passed, cell)) if isinstance(cell, list | tuple | np.ndarray) else plain(cell)
    )


def spelling(cell: Any) -> str:
    """What `plain` forgets and a model may heed: None is not NaN, nor a date its own text."""
    if isinstance(cell, str):
        return "text"
    if isinstance(cell, int | float | np.integer | np.floating | np.bool_):
        return "number" if cell == cell else "NaN"
    return type(cell).__name__


def objects(cells: Iterable[Any]) -> NDArray[Any]:
    """A flat array of the cells, even of those that are lists."""
    return np.fromiter(cells, dtype=object)


def distinct_objects(values: NDArray[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Indices into the distinct cells, told apart by their type and their plain value."""
    index: dict[Any, int] = {}
    codes = np.array([index.setdefault((type(v), plain(v)), len(index)) for v in values], np.intp)
    return codes, values[np.unique(codes, return_index=True)[1]].tolist()


def level_codes(levels: Iterable[Level]) -> LevelCodes:
    """Each level's code. A gap's is NaN."""
    return {None: np.nan, **{level: code for code, level in enumerate(levels)}}


def recode(
    found: Sequence[Level | None], levels: Sequence[Level], codes: LevelCodes | None = None
) -> tuple[Sequence[Level], list[float]]:
    """`levels` followed by the new ones among `found`, and the code of each that was found."""
    codes = level_codes(levels) if codes is None else codes
    if new := [level for level in found if level is not None and level not in codes]:
        levels = (*levels, *dict.fromkeys(new))
        codes = level_codes(levels)
    return levels, [codes[level] for level in found]


def lookup(codes: NDArray[np.float64], by_code: NDArray[Any]) -> NDArray[Any]:
    """The entry for each code. The last entry is for gaps."""
    return by_code[np.nan_to_num(codes, nan=len(by_code) - 1).astype(np.intp)]
