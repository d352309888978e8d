"""What a model expects of each column. A file cannot be typed until this is known."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.source import plain
from ..._ensemble import Level
from ..._models.pipeline import fitted_names
from ..._models.pipeline.lineage import Lineage, check_width
from ..._models.pipeline.wrappers import is_a, members, unfitted
from ..._models.readers import read_trees
from .cells import MISSING, TRUTH, BadCell, Numbers, as_text


class Field(NamedTuple):
    """One of the model's columns, and the dtype in which it is handed over."""

    name: str
    dtype: Literal["float64", "bool", "category", "object", "dropped"]
    levels: tuple[Level, ...] | None = None


def model_columns(model: Any) -> tuple[tuple[str, ...] | None, int]:
    """The names that the model was fitted with, if it kept any, and their number."""
    if (names := fitted_names(model)) is not None:
        return names, len(names)
    member = members(model)[0]
    if member.steps:
        if not hasattr(member.steps[0], "n_features_in_"):
            raise unfitted(model)
        return None, member.steps[0].n_features_in_
    booster = getattr(member.trees, "booster_", member.trees)
    if is_a(booster, "lightgbm", "Booster"):  # its trees may not be readable without rows
        names = tuple(booster.feature_name())
        return None if names[0] == "Column_0" else names, len(names)
    reading = read_trees(member.trees)
    return reading.names, len(reading.ensemble.columns)


def needed_columns(model: Any, names: Sequence[str]) -> list[str]:
    """Those of `names` that the pipeline does not drop unread."""
    read: set[int] = set()
    for member in members(model):
        lineage = Lineage(member.steps, len(names))
        read |= {feature.column for feature in lineage.features}
        read |= {column for column, use in enumerate(lineage.uses) if use.route}
    return [names[column] for column in sorted(read)]


def model_fields(
    model: Any, names: Sequence[str], sample: dict[str, pa.Array], numbers: Numbers
) -> tuple[list[Field], list[Any]]:
    """Each column's field, and the classes. The model decides; `sample` fills what it forgot."""
    guessed = {name: _guess(column, numbers) for name, column in sample.items()}
    levels: list[dict[Any, None]] = [{} for _ in names]
    to_trees, by_dtype, by_object = set(), set(), set()
    for member in members(model):
        reading = read_trees(member.trees, rows=None if member.steps else pd.DataFrame(guessed))
        lineage, columns = Lineage(member.steps, len(names)), reading.ensemble.columns
        # An encoder that was fitted on objects refuses the same numbers in any other dtype.
        by_object |= {
            at
            for at, use in enumerate(lineage.uses)
            if any(type(level) in (bool, int, float) for level in use.levels)
        }
        check_width(len(columns), len(lineage.features), member.trees)
        for i, (feature, column) in enumerate(zip(lineage.features, columns, strict=True)):
            to_trees.add(feature.column)
            if column.levels is not None:
                lineage.encode(feature, column.levels)
            if i in getattr(reading.predict, "categories", ()):  # XGBoost's and LightGBM's own
                by_dtype.add(feature.column)
        for found, use in zip(levels, lineage.uses, strict=True):
            found.update(dict.fromkeys(map(plain, use.levels and use.levels + use.markers)))

    fields = []
    for at, name in enumerate(names):
        known = tuple(levels[at])
        if name not in sample:
            field = Field(name, "dropped")
        elif at in by_object:
            field = Field(name, "object", known)
        elif known:
            field = Field(name, "category" if at in by_dtype else _dtype_for(known), known)
        elif at not in to_trees and guessed[name].dtype == "category":
            field = Field(name, "object", ())  # text that a step reads and a later one drops
        elif guessed[name].dtype == "float64" and _is_boolean(sample[name]):
            field = Field(name, "bool", (False, True))
        else:
            field = Field(name, "float64")
        fields.append(field)
    return fields, list(map(plain, getattr(model, "classes_", reading.ensemble.classes)))


def _dtype_for(levels: Sequence[Level]) -> Literal["float64", "bool", "category", "object"]:
    if all(isinstance(level, str) for level in levels):
        return "category"
    if all(isinstance(level, bool) for level in levels):
        return "bool"
    exact = all(not isinstance(level, str) and float(level) == level for level in levels)
    return "float64" if exact else "object"


def _guess(column: pa.Array, numbers: Numbers) -> Any:
    with suppress(BadCell):
        if not pa.types.is_dictionary(column.type):
            return numbers.read(column)
    return pd.Categorical(list(map(plain, column.to_pylist())))


def _is_boolean(column: pa.Array) -> bool:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(column.unique()).drop_null()))
    words = set(cells.to_pylist()) - set(MISSING)
    return bool(words) and words <= TRUTH.keys()
