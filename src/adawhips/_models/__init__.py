"""Readers that turn each library's fitted ensemble into the one `Ensemble` format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._ensemble import Reading
from . import adaboost

# By package and class name, so that choosing a reader imports no optional library.
_READERS: dict[tuple[str, str], Callable[[Any, bool], Reading]] = {
    ("sklearn", "AdaBoostClassifier"): adaboost.read_adaboost,
    ("adawhips", "SAMMERClassifier"): adaboost.read_samme_r,
}


def read_trees(model: Any, *, sparse: bool = False) -> Reading:
    """Read a bare, fitted ensemble. `sparse` says that it is fed sparse matrices."""
    for kind in type(model).__mro__:
        if reader := _READERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return reader(model, sparse)
    raise TypeError(f"The model is a {type(model).__name__}; expected a fitted tree ensemble.")
