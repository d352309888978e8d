"""What stands for the classes of 0.1.0 that have gone."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from ..registry import KINDS


class Saved(SimpleNamespace):
    """Keeps the attributes that the file gives it."""


def rebuilt(kind: str, saved: Saved, **changed: Any) -> Any:
    """Today's object with the fields of an old one. Cached attributes are left behind."""
    fields = {name: value for name, value in vars(saved).items() if name in KINDS[kind].fields}
    return KINDS[kind].build(fields | changed)
