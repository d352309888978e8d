"""Format 1 knew a date only by its text, and None only as a gap. The model still has the cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...._data.levels import plain, spelling
from ...._data.schema import Schema
from ...._models.pipeline.wrappers import members


def with_originals(schema: Schema, model: Any) -> Schema:
    """So that the rows that we make up are spelled as the model's encoders and imputers expect."""
    steps = [*_steps_in([member.steps for member in members(model)])]
    lists = [
        {plain(cell): cell for cell in categories}
        for step in steps
        for categories in getattr(step, "categories_", ())
    ]
    fills_none = any(getattr(step, "missing_values", "") is None for step in steps)
    originals = {}
    for position, found in schema.originals.items():
        levels = set(schema.columns[position].levels or ())
        own = min(lists, key=lambda cells: len(levels ^ (cells.keys() - {None})), default={})
        own = {} if levels.isdisjoint(own) else own
        odd = {
            level: cell for level, cell in own.items() if spelling(cell) not in ("text", "number")
        }
        originals[position] = ({None: None} if fills_none else {}) | odd | found
    return replace(schema, originals=originals)


def _steps_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _steps_in(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        yield from _steps_in([*vars(value).values()])
