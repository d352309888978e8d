"""Dates as days since 1970, so that trees cut them and rules bound them like any other number.

Days are the unit because a threshold is the shortest number that fits, and a whole number of days
prints as a plain date. Times count to the microsecond, and one with a time zone counts as UTC.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII
)
MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400e6  # in microseconds


class Date(float):
    """A number of days since 1970 that prints as a date, with its time if that is not midnight."""

    __slots__ = ()

    @classmethod
    def of(cls, value: Any) -> Date:
        """From a date, a datetime or ISO text. Anything else raises ValueError."""
        if isinstance(value, cls):
            return value
        if isinstance(value, date | np.datetime64):
            value = str(value)
        if not isinstance(value, str) or not ISO_DATE.fullmatch(value):
            raise ValueError(f"{reprlib.repr(value)} is not a date such as 2024-03-31")
        moment = datetime.fromisoformat(value)
        epoch = _EPOCH if moment.tzinfo is None else _EPOCH.replace(tzinfo=UTC)
        return cls((moment - epoch) // MICROSECOND / _DAY)

    @classmethod
    def at_most(cls, days: float) -> Date:
        """The last time that is not after `days`: as a bound, it parts any times as `days` does."""
        microseconds = round(days * _DAY)
        return cls((microseconds - (microseconds / _DAY > days)) / _DAY)

    def to_datetime(self) -> datetime:
        # Far from 1970, several microseconds share a float; prefer the whole second among them.
        whole = round(self * 86_400) * 10**6
        microseconds = whole if whole / _DAY == self else round(self * _DAY)
        last = (datetime.max - _EPOCH) // MICROSECOND
        return _EPOCH + min(microseconds, last) * MICROSECOND

    def __repr__(self) -> str:
        return str(self.to_datetime()).removesuffix(" 00:00:00")


def as_days(values: NDArray[Any], what: str) -> NDArray[np.float64]:
    """Dates as days since 1970, with NaN where one is missing."""
    if values.dtype.kind == "M":
        return (values.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    try:
        days = [np.nan if _is_missing(value) else Date.of(value) for value in values.tolist()]
    except ValueError as error:
        raise ValueError(
            f"{what} should hold dates, but does not ({error}). Correct the values, and leave "
            "missing ones empty."
        ) from None
    return np.array(days, dtype=np.float64)


def layout_of(cells: Sequence[Any]) -> str:
    """How a column holds its dates: "date" objects, text such as "0000-00-00", or else ""."""
    if texts := [cell for cell in cells if isinstance(cell, str)]:
        return re.sub(r"\d", "0", max(texts, key=len)).replace("-00:00", "+00:00")
    return "date" if any(type(cell) is date for cell in cells) else ""


def from_days(days: NDArray[np.float64], layout: str) -> NDArray[Any]:
    """Undo `as_days`, for a column with this layout."""
    times = (days * _DAY).round().astype("timedelta64[us]") + np.datetime64(0, "us")
    if not layout:
        return times
    if layout == "date":
        return times.astype("datetime64[D]").astype(object)
    local = layout.removesuffix("Z").removesuffix("+00:00")
    zone = layout.removeprefix(local)
    texts = [
        None if text == "NaT" else text[: len(local)].replace("T", local[10:11]) + zone
        for text in np.datetime_as_string(times).tolist()
    ]
    return np.array(texts, dtype=object)


def _is_missing(value: Any) -> bool:
    # pandas' NA is the one gap that cannot be compared with itself.
    return value is None or type(value).__name__ == "NAType" or value != value
