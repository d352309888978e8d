"""One condition on one column."""

from __future__ import annotations

from dataclasses import dataclass, field

from ._ensemble import Level


@dataclass(frozen=True, slots=True)
class Term:
    feature: str
    op: str  # <=, >, <, >=, in, not in, is missing, is not missing
    value: float | tuple[Level, ...] | None = None
    missing: bool = False  # whether a missing value passes
    exception: float | None = None  # one number for which the comparison is reversed
    position: int | None = field(default=None, compare=False)  # its column in a bare array
