"""Readers that turn each library's fitted ensemble into the one `Ensemble` format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._ensemble import ModelTrees
from . import adaboost, forest, gradient, lgbm, xgb
from .inputs import Feed

# By package and class name, so that choosing a reader imports no optional library.
_READERS: dict[tuple[str, str], Callable[[Any, Feed], ModelTrees]] = {
    ("sklearn", "AdaBoostClassifier"): adaboost.read_adaboost,
    ("adawhips", "SAMMERClassifier"): adaboost.read_samme_r,
    ("sklearn", "GradientBoostingClassifier"): gradient.read_gradient_boosting,
    ("sklearn", "HistGradientBoostingClassifier"): gradient.read_histogram_boosting,
    ("sklearn", "RandomForestClassifier"): forest.read_forest,
    ("sklearn", "ExtraTreesClassifier"): forest.read_forest,
    ("xgboost", "XGBClassifier"): xgb.read_classifier,
    ("xgboost", "Booster"): xgb.read_booster,
    ("lightgbm", "LGBMClassifier"): lgbm.read_classifier,
    ("lightgbm", "Booster"): lgbm.read_booster,
}


def read_trees(model: Any, *, sparse: bool = False, rows: Any = None) -> ModelTrees:
    """Read a bare, fitted ensemble. `sparse` says that it is fed sparse matrices.

    `rows` are the reference rows as the model is fed them. XGBoost and LightGBM do not always
    record which columns were categorical or what their levels were called; `rows` tell.
    """
    kinds = type(model).__mro__
    for kind in kinds:
        if reader := _READERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return reader(model, Feed(sparse, rows))
    found = f"a {type(model).__name__}"
    if isinstance(model, type):
        found = f"the class {model.__name__}, not an instance of it"
    elif any(kind.__name__ == "RegressorMixin" for kind in kinds):
        found += ", which is a regressor"
    elif any(kind.__name__.endswith("Ranker") for kind in kinds):
        found += ", which is a ranker"
    names = ", ".join(name for _, name in _READERS if name != "Booster")
    raise TypeError(
        f"The model is {found}; expected a fitted classifier made of trees. Pass one of {names}, "
        "or an XGBoost or LightGBM Booster."
    )
