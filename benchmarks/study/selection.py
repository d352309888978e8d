"""Choose the number of trees by cross-validation on the training rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.model_selection import KFold

from ..cases import Case, cached


def staged_accuracy(case: Case, folds: int, fold: int) -> list[float]:
    """One fold's accuracy after each tree. One fit serves every smaller number of trees."""
    X, y = case.X_train, case.y_train
    fit, check = list(KFold(folds, shuffle=True, random_state=case.seed).split(X))[fold]
    model = case.estimator().fit(X[fit], y[fit])
    return [float(np.mean(labels == y[check])) for labels in model.staged_predict(X[check])]


def tune(case: Case, candidates: Sequence[int], folds: int) -> Case:
    """`case` with the most accurate of `candidates`. Of equals, the one nearest its own."""
    largest = replace(case, n_estimators=max(candidates))
    curves = [
        cached(
            case.cache / "folds" / f"{largest.key}-{fold}-of-{folds}.pkl",
            partial(staged_accuracy, largest, folds, fold),
        )
        for fold in range(folds)
    ]

    def merit(n: int) -> tuple[float, int]:
        # Boosting stops early at a perfect fit; more trees then give the same model.
        accuracy = np.mean([curve[:n][-1] for curve in curves])
        return round(float(accuracy), 12), -abs(n - case.n_estimators)

    return replace(case, n_estimators=max(candidates, key=merit))
