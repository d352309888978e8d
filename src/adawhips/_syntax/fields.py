"""What the printer, the parser and the SQL writer know of a term, which is defined above them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Protocol

from .._ensemble import Level

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
}
SET_OPS = ("in", "not in")
MISSING_OPS = ("is missing", "is not missing")


class TermFields(Protocol):
    """A read-only view of `adawhips.Term`, which describes each field."""

    @property
    def feature(self) -> str: ...
    @property
    def op(self) -> str: ...
    @property
    def value(self) -> float | tuple[Level, ...] | None: ...
    @property
    def missing(self) -> bool: ...
    @property
    def exception(self) -> float | None: ...
    @property
    def levels(self) -> tuple[Level, ...]: ...
    def passes_level(self, value: Level | None) -> bool: ...
