"""What the writer and the reader agree on: the format's names, and how values are spelled."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ..._data.dates import Date
from ..._data.levels import plain
from ..._results.figures import interval
from ..._results.parts import Figures, HoldoutFigures
from ..._syntax.json_members import NULL, SCALAR, checked, damaged

VERSION = 2
ONE, BATCH = "adawhips.explanation", "adawhips.explanations"
_MAX_OPTION_DEPTH = 16


def optional(convert: Any, value: Any) -> Any:
    return None if value is None else convert(value)


def copied_option(value: Any, depth: int = 0) -> Any:
    """A copy that is known to be strict JSON, so that whatever was read can be written again."""
    if depth > _MAX_OPTION_DEPTH:
        raise damaged("an option", value, f"at most {_MAX_OPTION_DEPTH} levels of nesting")
    if isinstance(value, dict):
        return {checked(k, "a key", str): copied_option(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [copied_option(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise damaged("an option", value, "a finite number")
    return plain(value)


def write_scalar(value: Any) -> Any:
    if isinstance(value, np.integer) and not isinstance(value, np.timedelta64):  # most classes are
        return int(value)
    if isinstance(value, Date):
        return {"date": str(value)}
    value = plain(value)
    return {"float": repr(value)} if isinstance(value, float) and math.isinf(value) else value


def read_scalar(data: Any) -> Any:
    if type(data) is dict and data in ({"float": "inf"}, {"float": "-inf"}):
        return float(data["float"])
    if type(data) is dict and data.keys() == {"date"}:
        try:
            return Date.of(data["date"])
        except ValueError:
            raise damaged("'date'", data["date"], "a date such as 2024-03-31") from None
    if type(data) is float and not math.isfinite(data):
        raise damaged("a value", data, "a finite number")
    return checked(data, "a value", *SCALAR, NULL)


def write_label(value: Any) -> Any:
    """A class or an index label, which may be a tuple."""
    return list(map(write_scalar, value)) if isinstance(value, tuple) else write_scalar(value)


def read_label(data: Any) -> Any:
    return tuple(map(read_scalar, data)) if type(data) is list else read_scalar(data)


def derived_figures(figures: Figures) -> dict[str, Any]:
    """The members that follow from the counts."""
    derived = {
        "precision": optional(float, figures.precision),
        "coverage": optional(float, figures.coverage),
        "stability": optional(float, figures.stability),
        "outcome_rate": optional(float, figures.outcome_rate),
        "base_rate": optional(float, figures.base_rate),
    }
    if isinstance(figures, HoldoutFigures):
        n, m = int(figures.n_agreeing), int(figures.n_covered)
        derived["interval"] = list(_interval(n, m)) if m else None
    return derived


@lru_cache(maxsize=16384)  # a batch repeats its counts, and SciPy is slow on one pair
def _interval(n_agreeing: int, n_covered: int) -> tuple[float, ...]:
    return tuple(map(float, interval(n_agreeing, n_covered)))
