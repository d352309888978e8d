"""CatBoost 1.2.10 crashes on a Categorical of Polars 2, and knows levels only by their text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw

from .pipeline.wrappers import is_a, members


def categories_as_text(model: Any, X: Any) -> Any:
    """The table, with String for each Polars Categorical that would reach a CatBoost model.

    One that a step uses up stays as it is, since the step may depend on its dtype.
    """
    if not nw.dependencies.is_polars_dataframe(X):
        return X
    for steps in _steps_before_catboost(model):
        if categories := _categories(X):
            row = X.head(1)
            with suppress(Exception):  # the model's own call will raise it
                for step in steps:
                    row = step.transform(row)
            # Any other container holds no Categorical of Polars.
            if nw.dependencies.is_polars_dataframe(row):
                passed = _categories(row)
                renamed = not passed <= categories
                text = nw.dependencies.get_polars().String
                X = X.cast(dict.fromkeys(categories if renamed else passed, text))
    return X


def _categories(frame: Any) -> set[str]:
    categorical = nw.dependencies.get_polars().Categorical
    return {name for name, dtype in frame.schema.items() if dtype == categorical}


def _steps_before_catboost(model: Any) -> Iterator[tuple[Any, ...]]:
    for member in members(model):
        if is_a(member.trees, "catboost", "CatBoostClassifier"):
            yield member.steps
        for voter in getattr(member.trees, "named_estimators_", {}).values():
            yield from (member.steps + steps for steps in _steps_before_catboost(voter))
