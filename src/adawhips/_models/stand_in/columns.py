"""What a rule can say of each column, judged from the rows, as the model does not tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._data.dates import ISO_DATE
from ..._data.source import Source, number_dtype
from ..._ensemble import ANY_NUMBER, FREE_TEXT, Column, Level

MAX_LEVELS = 254  # boosting takes 255 categories, and one is for all the rarer levels
_FEW_LEVELS = 50  # so few phrases are a pick list, however long they are


def columns_of(model: Any, reference: Source) -> list[Column]:
    encoded = set(_encoded_names(model, set()))
    names = reference.names or [str(position) for position in range(reference.n_columns)]
    return [
        ANY_NUMBER
        if number_dtype(dtype) is not None and name not in encoded
        else _column(reference, position, dtype.startswith(("categor", "enum")) or name in encoded)
        for position, (name, dtype) in enumerate(zip(names, reference.dtypes(), strict=True))
    ]


def _column(reference: Source, position: int, is_category: bool) -> Column:
    codes, found = reference.codes(position)
    counts: Counter[Level] = Counter()
    for level, count in zip(found, np.bincount(codes).tolist(), strict=False):
        if level is not None and count:
            counts[level] += count
    if not counts:
        return FREE_TEXT
    if not is_category:
        if all(type(level) in (int, float) for level in counts):
            return ANY_NUMBER
        if all(isinstance(level, str) and ISO_DATE.fullmatch(level) for level in counts):
            return Column(missing_ok=True, is_date=True)
    if _is_free_text(counts, is_category):
        return FREE_TEXT
    levels = [level for level, _ in counts.most_common(MAX_LEVELS)]
    levels.sort(key=lambda level: (isinstance(level, str), level))
    return Column(tuple(levels), missing_ok=True, unseen_ok=True)


def _is_free_text(counts: Counter[Level], is_category: bool) -> bool:
    """Notes and identifiers: most values hardly repeat, or they are many and read as sentences."""
    repeated = sum(count for count in counts.values() if count >= 3)
    if len(counts) > 10 and 2 * repeated < counts.total():
        return True
    if is_category or len(counts) <= _FEW_LEVELS:
        return False
    return bool(np.median([len(str(level).split()) for level in counts]) >= 3)


def _encoded_names(part: Any, seen: set[int]) -> Iterator[str]:
    """The columns that some part of the model reads as categories, though they hold numbers."""
    if isinstance(part, list | tuple):
        for member in part:
            yield from _encoded_names(member, seen)
    elif hasattr(part, "get_params") and not isinstance(part, type) and id(part) not in seen:
        seen.add(id(part))
        steps = [step for _, step, *_ in getattr(part, "steps", [("", part)])]
        # An imputer before an encoder keeps the names to itself, and changes no present value.
        readers = [step for step in steps if not type(step).__name__.endswith("Imputer")]
        if readers and hasattr(readers[0], "categories_"):
            yield from getattr(steps[0], "feature_names_in_", ())
        elif hasattr(part, "get_cat_feature_indices") and part.is_fitted():
            yield from (part.feature_names_[i] for i in part.get_cat_feature_indices())
        yield from _encoded_names([*getattr(part, "__dict__", {}).values()], seen)
