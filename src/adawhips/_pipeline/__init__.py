"""Compile a model, with the steps and wrappers around it, into trees over the raw columns."""

from __future__ import annotations

from typing import Any

from .._ensemble import Reading
from .._models import read_trees
from .._source import Source


def fitted_names(model: Any) -> tuple[str, ...] | None:
    """The raw column names that the whole model was fitted with, if it kept any."""
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))


def read_model(model: Any, reference: Source) -> Reading:
    """Read `model` as trees over the columns of `reference`."""
    return read_trees(model, sparse=reference.is_sparse)
