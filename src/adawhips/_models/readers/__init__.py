"""Readers that turn each library's fitted ensemble into the one `Ensemble` format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sklearn.exceptions import NotFittedError

from ..._ensemble import ModelTrees
from ..refusals import Unreadable, check_classifier, class_name, unfitted
from . import adaboost, catboost, forest, gradient, lgbm, xgb
from .inputs import Feed

# By package and class name, so that choosing a reader imports no optional library.
_READERS: dict[tuple[str, str], Callable[[Any, Feed], ModelTrees]] = {
    ("sklearn", "AdaBoostClassifier"): adaboost.read_adaboost,
    ("adawhips", "SAMMERClassifier"): adaboost.read_samme_r,
    ("sklearn", "GradientBoostingClassifier"): gradient.read_gradient_boosting,
    ("sklearn", "HistGradientBoostingClassifier"): gradient.read_histogram_boosting,
    ("sklearn", "RandomForestClassifier"): forest.read_forest,
    ("sklearn", "ExtraTreesClassifier"): forest.read_forest,
    ("sklearn", "DecisionTreeClassifier"): forest.read_tree,
    ("sklearn", "BaggingClassifier"): forest.read_bagging,
    ("catboost", "CatBoostClassifier"): catboost.read_classifier,
    ("catboost", "CatBoost"): catboost.refuse_plain,
    ("xgboost", "XGBClassifier"): xgb.read_classifier,
    ("xgboost", "Booster"): xgb.read_booster,
    ("lightgbm", "LGBMClassifier"): lgbm.read_classifier,
    ("lightgbm", "Booster"): lgbm.read_booster,
}
_LIBRARIES = {"imblearn", *(package for package, _ in _READERS)}
_DECIDING = {"predict", "predict_proba", "decision_function"}


def read_trees(model: Any, *, sparse: bool = False, rows: Any = None) -> ModelTrees:
    """Read a bare, fitted ensemble. `sparse` says that it is fed sparse matrices.

    `rows` are the reference rows as the model is fed them. XGBoost and LightGBM do not always
    record which columns were categorical or what their levels were called; `rows` tell.
    """
    check_classifier(model)
    for kind in type(model).__mro__:
        package = kind.__module__.partition(".")[0]
        if reader := _READERS.get((package, kind.__name__)):
            try:
                return reader(model, Feed(sparse, rows))
            except NotFittedError:
                raise unfitted(model) from None
        if package not in _LIBRARIES and not _DECIDING.isdisjoint(vars(kind)):
            break  # a subclass that decides in its own way, whatever trees it holds
    raise Unreadable(f"The model is a {class_name(model)}, which has no trees that can be read.")
