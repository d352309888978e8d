"""Checked reading of JSON objects. Every fault is a ValueError that names the field."""

from __future__ import annotations

import reprlib
from typing import Any

NULL = type(None)
NUMBER = (int, float)
SCALAR = (str, int, float, bool)
_NAMES = {
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    NULL: "null",
}


def damaged(what: str, found: Any, expected: str) -> ValueError:
    return ValueError(
        f"Cannot read the saved data: {what} is {reprlib.repr(found)}; expected {expected}. "
        "If it came from adawhips, it is damaged; export it again."
    )


def checked(value: Any, what: str, *kinds: type) -> Any:
    """`value`, if its type is exactly one of `kinds`, so that true is no integer."""
    if type(value) not in kinds:
        raise damaged(what, value, " or ".join(_NAMES[kind] for kind in kinds))
    return value


def member(data: Any, key: str, *kinds: type) -> Any:
    """A required member of an object, of one of `kinds` if any are given."""
    if type(data) is not dict or key not in data:
        raise damaged(f"what should hold '{key}'", data, "an object with that member")
    value = data[key]
    return value if not kinds or type(value) in kinds else checked(value, f"'{key}'", *kinds)
