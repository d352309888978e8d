"""scikit-learn's RandomForest and ExtraTrees, which average their leaves' class fractions."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._ensemble import Column, Ensemble, ModelTrees
from .common import fitted_names, sklearn_nodes
from .inputs import Feed


def read_forest(model: Any, feed: Feed) -> ModelTrees:
    check_is_fitted(model, "estimators_")
    if model.n_outputs_ != 1:
        raise ValueError(
            f"The {type(model).__name__} is multi-output, with {model.n_outputs_} targets; "
            "expected one. Fit a model for each target."
        )
    # The forest's own test: the answer depends on the version, the splitter and the constraints.
    takes_gaps = model.estimators_[0]._support_missing_values(np.zeros((1, model.n_features_in_)))
    ensemble = Ensemble.from_nodes(
        *sklearn_nodes(model.estimators_),
        classes=model.classes_,
        columns=[Column(missing_ok=bool(takes_gaps) and not feed.sparse)] * model.n_features_in_,
    )
    share = 1 / len(model.estimators_)
    return ModelTrees(ensemble, model.predict, fitted_names(model), link="share", link_scale=share)
