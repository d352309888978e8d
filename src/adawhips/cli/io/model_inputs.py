"""What a model remembers of each column that it was fitted on.

A text file has no types, so this is what tells whether `01` is a number and `NA` a missing value.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from ..._data.levels import plain
from ..._models.pipeline.wrappers import first_step, is_a, members, pipeline_steps, thawed
from ..._models.readers import read_trees
from ..._models.refusals import Unreadable, check_classifier, unfitted

_BOOSTING = ("xgboost", "lightgbm", "catboost")
_LIBRARIES = ("sklearn", "imblearn", "adawhips", *_BOOSTING)  # whose steps we know


@dataclass(eq=False)
class Input:
    """What is known of one column. If it is read and nothing else is known, the file decides."""

    name: str
    is_read: bool = False
    as_numbers: bool = False
    as_text: bool = False  # any text, as it is written
    levels: list[Any] = field(default_factory=list)  # the model's own objects
    dtype: str | None = None  # "object" or "category", where the levels need one
    reads_codes: bool = False  # a category's position is used, and its name was not stored
    gaps: dict[str, Any] = field(default_factory=dict)  # each spelling that it knows, by its repr
    is_imputed: bool = False
    markers: list[str] = field(default_factory=list)  # text that an imputer reads as missing


# For each column that a step gets or gives, the raw column if it is still unchanged.
Origins = list[Input | None]


def model_columns(model: Any) -> tuple[tuple[str, ...] | None, int]:
    """The names that the model was fitted with, if it kept any, and their number or 0."""
    member = members(model)[0]
    check_classifier(member.trees)
    first = first_step(member)
    names, width = _fitted_columns(first)
    if not width and _library(first) in _LIBRARIES and not isinstance(first, FunctionTransformer):
        raise unfitted(model)
    return names, width


def model_classes(model: Any) -> list[Any]:
    """A bare Booster has no labels of its own, so it counts from 0."""
    if hasattr(model, "classes_"):
        return np.asarray(model.classes_).tolist()
    if _library(model) == "lightgbm":
        return [*range(max(model.num_model_per_iteration(), 2))]
    if _library(model) == "xgboost":
        settings = json.loads(model.save_config())["learner"]["learner_model_param"]
        return [*range(max(int(settings["num_class"]), 2))]
    return []


def _fitted_columns(step: Any) -> tuple[tuple[str, ...] | None, int]:
    """A step's column names, unless its library made them up, and their number or 0."""
    width, booster = getattr(step, "n_features_in_", 0), _booster(step)
    if _library(booster) == "lightgbm":
        names, width = booster.feature_name(), booster.num_feature()
    elif _library(booster) == "xgboost":
        names, width = booster.feature_names, booster.num_features()
    else:
        names = getattr(step, "feature_names_in_", getattr(step, "feature_names_", None))
    if names is None or not len(names):
        return None, width
    made_up = all(name.removeprefix("Column_") == str(at) for at, name in enumerate(names))
    return None if made_up and _library(step) != "sklearn" else tuple(names), len(names)


def _library(step: Any) -> str | None:
    """The package of the step's class, or of the boosting class that it extends."""
    packages = [kind.__module__.partition(".")[0] for kind in type(step).__mro__]
    return next((p for p in packages if p in _BOOSTING), packages[0])


def _booster(step: Any) -> Any:
    """The Booster of XGBoost or LightGBM that the step is or holds, or None."""
    return step if type(step).__name__ == "Booster" else getattr(step, "_Booster", None)


class ModelInputs:
    """Follows each raw column through the model's steps, until one of them changes it.

    What comes out of a step that we do not know is traced by its name alone, into `likely`.
    `sample` gives some of a column's values, which XGBoost and LightGBM need to find their levels.
    """

    def __init__(
        self, model: Any, names: Sequence[str], sample: Callable[[str], Any] | None = None
    ) -> None:
        self.known = {name: Input(name) for name in names}
        self.likely = {name: Input(name) for name in names}
        self._sample, self._searched = sample, {id(model)}
        self._follow(model, [*self.known.values()])

    def _follow(self, step: Any, columns: Origins | None) -> Origins | None:
        """Note what `step` does with its columns, and return its output's. None is unknown."""
        step = thawed(step)
        if isinstance(step, str):
            return columns if step == "passthrough" else []
        if (steps := pipeline_steps(step, "transform")) is not None:
            for part in steps:
                columns = self._follow(part, columns)
            return columns
        names, width = _fitted_columns(step)
        if columns is None or (width and width != len(columns)):
            columns = [self.likely.get(name) for name in names] if names else None
        if columns is None:
            self._search(step)
        elif is_a(step, "sklearn.compose", "ColumnTransformer", "transform"):
            return self._column_transformer(step, columns)
        elif parts := _side_by_side(step):
            for part in parts:
                _read(self._follow(part, columns) or [])
        elif isinstance(step, FunctionTransformer) and step.func is None:
            _read(columns)
            return columns
        elif isinstance(step, SimpleImputer | MissingIndicator):
            return _imputer(step, columns)
        else:
            self._last_reader(step, columns)
        return None

    def _column_transformer(self, step: Any, columns: Origins) -> Origins:
        if not hasattr(step, "transformers_"):
            raise unfitted(step)
        made: Origins = []
        for name, part, _ in step.transformers_:
            taken = [columns[at] for at in step._transformer_to_input_indices[name]]
            given = self._follow(part, taken) if taken else []
            place = step.output_indices_[name]
            width = place.stop - place.start
            made += given if given is not None and len(given) == width else [None] * width
        return made

    def _last_reader(self, step: Any, columns: Origins) -> None:
        read, library = _read(columns), _library(step)
        if isinstance(step, OneHotEncoder | OrdinalEncoder | TargetEncoder):
            for column, levels in zip(columns, getattr(step, "categories_", ()), strict=False):
                if column is not None:
                    _encoded(column, levels)
            return
        if hasattr(step, "build_analyzer"):  # a vectorizer, which takes no missing value
            for column in read:
                column.as_text = True
                if not (column.gaps or column.is_imputed):
                    column.gaps["''"] = ""
            return
        if library in ("xgboost", "lightgbm"):
            self._native_categories(step, columns)
        elif library == "catboost":
            for at in (*step.get_cat_feature_indices(), *step.get_text_feature_indices()):
                if (column := columns[at]) is not None:
                    column.as_text = True
        elif (encoder := getattr(step, "_preprocessor", None)) is not None and library == "sklearn":
            self._follow(encoder, columns)  # histogram boosting's own
        elif _may_take_anything(step, library):
            self._search(step)
            return
        for column in read:
            column.as_numbers = True

    def _native_categories(self, step: Any, columns: Origins) -> None:
        booster = _booster(step)
        coded = [kind == "c" for kind in getattr(booster, "feature_types", None) or ()]
        if self._sample is None or not (any(coded) or getattr(booster, "pandas_categorical", None)):
            return
        sample = {at: self._sample(c.name) for at, c in enumerate(columns) if c is not None}
        rows = pd.DataFrame(sample).reindex(columns=range(len(columns)))
        try:
            categories = _stored_categories(step, rows)
        except ValueError:  # LightGBM does not record where its ordered categories are
            stored = getattr(booster, "pandas_categorical", None) or ()
            sets = [set(pd.to_numeric(pd.Series(levels), errors="coerce")) for levels in stored]
            found = {at: set(rows[at].dropna()) for at in sample}
            fitting = [at for at in sample if found[at] and any(found[at] <= one for one in sets)]
            categories = _stored_categories(step, rows.astype(dict.fromkeys(fitting, "category")))
        forgot = any(coded) and booster.feature_names and not _stores_levels(booster)
        for at, column in enumerate(columns):
            if column is not None and forgot and coded[at]:
                column.reads_codes = True
            elif column is not None and at in categories:
                column.levels, column.dtype = list(categories[at]), "category"

    def _search(self, step: Any) -> None:
        """Look inside a step for others, which may know columns by their names."""
        for part in _parts(step):
            if id(part) not in self._searched:
                self._searched.add(id(part))
                with suppress(ValueError):  # such as the unfitted copy that a wrapper keeps
                    self._follow(part, None)


def _stored_categories(step: Any, rows: pd.DataFrame) -> dict[int, list[Any]]:
    try:
        predict = read_trees(step, rows=rows).predict
    except Unreadable as unreadable:  # such as linear trees
        predict = unreadable.predict
    return getattr(predict, "categories", {})


def _stores_levels(booster: Any) -> bool:
    """Before version 3.1, XGBoost stored none, and read each frame by its own codes."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    return bool(trees.get("gbtree", trees)["model"].get("cats", {}).get("enc"))


def _read(columns: Origins) -> list[Input]:
    raw = [column for column in columns if column is not None]
    for column in raw:
        column.is_read = True
    return raw


def _side_by_side(step: Any) -> list[Any]:
    """The parts that each get all of the step's columns. For a wrapper, the models inside it."""
    if isinstance(step, FeatureUnion):
        return [part for _, part in step.transformer_list]
    if isinstance(step, VotingClassifier | StackingClassifier):
        return getattr(step, "estimators_", [])
    inside = members(step)
    if inside[0].trees is step:
        return []
    return [Pipeline([("", part) for part in (*one.steps, one.trees)]) for one in inside]


def _imputer(step: Any, columns: Origins) -> Origins | None:
    marker = step.missing_values
    for column in _read(columns):
        column.as_numbers |= getattr(step, "strategy", None) in ("mean", "median")
        if isinstance(marker, str):
            column.markers.append(marker)
        elif marker is None:
            column.gaps["None"] = None
        elif plain(marker) is None:
            column.is_imputed = True
    if not hasattr(step, "statistics_"):
        return None
    kept = ~pd.isna(step.statistics_) | step.keep_empty_features
    indicators = step.indicator_.features_ if step.add_indicator else ()
    return [*compress(columns, kept), *(None for _ in indicators)]


def _encoded(column: Input, levels: np.ndarray) -> None:
    for level in pd.Series(levels, dtype=levels.dtype).tolist():
        if plain(level) is None:
            column.gaps[repr(level)] = level
        else:
            column.levels.append(level)
    if levels.dtype == object:  # it would refuse the same numbers in any other dtype
        column.dtype = column.dtype or "object"


def _may_take_anything(step: Any, library: str | None) -> bool:
    """Whether the step runs code that we do not know, or hands its columns on to other steps."""
    if isinstance(step, FunctionTransformer):
        return not isinstance(step.func, np.ufunc)
    return library not in _LIBRARIES or any(
        isinstance(part, Pipeline) or _library(part) not in ("sklearn", "adawhips")
        for part in _parts(step)
    )


def _parts(step: Any) -> Iterator[Any]:
    """The estimators among a step's attributes, also within lists and dicts."""
    values = list(getattr(step, "__dict__", {}).values())
    for value in values:
        if isinstance(value, list | tuple | dict) and len(values) < 100_000:
            values += value.values() if isinstance(value, dict) else value
        elif hasattr(type(value), "fit") or type(value).__name__ == "Booster":
            yield value
