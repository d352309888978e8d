"""Checks of the arguments that users pass."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_scalar

_LARGEST = 2**63 - 1


def fault(name: str, found: Any, expected: str) -> ValueError:
    return ValueError(f"{name} is {reprlib.repr(found)}; expected {expected}.")


def _check(name: str, value: Any, kind: type, expected: str, **limits: Any) -> None:
    try:
        check_scalar(value, name, kind, **limits)
    except (TypeError, ValueError):
        raise fault(name, value, expected) from None
    if isinstance(value, bool) or value != value:  # check_scalar lets True and NaN pass
        raise fault(name, value, expected)


def fraction(name: str, value: Any, *, zero: bool = False) -> float:
    """A number above 0, or with `zero` from 0, and at most 1."""
    expected = "a number from 0 to 1" if zero else "a number above 0 and at most 1"
    ends = "both" if zero else "right"
    _check(name, value, Real, expected, min_val=0, max_val=1, include_boundaries=ends)
    return float(value)


def whole(name: str, value: Any, least: int, most: int = _LARGEST) -> int:
    bound = f"of at least {least}" if most == _LARGEST else f"from {least} to {most:,}"
    _check(name, value, Integral, f"a whole number {bound}", min_val=least, max_val=most)
    return int(value)


def names(name: str, given: Any, count: int | None = None) -> tuple[str, ...]:
    """A list of names; with `count`, that many, all different."""
    is_list = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if not is_list or isinstance(given, str | bytes | dict):
        raise fault(name, given, "a list of names, such as ['age']")
    found = tuple(map(str, given))
    if count is not None and not len(found) == len(set(found)) == count:
        raise ValueError(
            f"{name} has {len(found)} names, {len(set(found))} of them distinct; expected "
            f"{count} distinct names, in the model's order."
        )
    return found
