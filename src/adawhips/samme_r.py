"""SAMME.R, the real-valued multi-class AdaBoost of Zhu, Rosset, Zou and Hastie (2006)."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax, xlogy
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array, check_random_state, check_scalar, validation
from sklearn.utils.multiclass import check_classification_targets

_EPS = np.finfo(np.float64).eps
# A method until scikit-learn 1.6, a function since.
_validate = getattr(validation, "validate_data", None) or BaseEstimator._validate_data


def confidences(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """What an estimator with these class probabilities adds to each class's score (Eq. 4)."""
    n_classes = probabilities.shape[1]
    logs = np.log(np.maximum(probabilities, _EPS))
    return (n_classes - 1) * (logs - (1.0 / n_classes) * logs.sum(axis=1, keepdims=True))


class SAMMERClassifier(ClassifierMixin, BaseEstimator):
    """AdaBoost on class probabilities, which scikit-learn offered until version 1.5.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner, with `predict_proba` and `sample_weight`. None is a decision stump.
    n_estimators : int, default=50
        The most rounds. Boosting stops early at a learner that makes no mistake.
    learning_rate : float, default=1.0
        Scales each round's change to the rows' weights.
    random_state : int, RandomState or None, default=None
        Seeds the weak learners.

    Attributes
    ----------
    estimators_ : list of the fitted weak learners
    estimator_errors_ : the weighted training error of each
    classes_, n_classes_, n_features_in_, feature_names_in_ : as in scikit-learn
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost on rows `X` and labels `y`, starting from `sample_weight` or equal weights."""
        template = self._checked_template()
        X, y = _validate(self, X, y, accept_sparse=["csr", "csc"])
        check_classification_targets(y)
        weights = _starting_weights(sample_weight, len(y))
        self.classes_ = np.unique(y)
        self.n_classes_ = n_classes = len(self.classes_)
        coding = np.where(y[:, None] == self.classes_, 1.0, -1.0 / max(n_classes - 1, 1))
        step = -self.learning_rate * ((n_classes - 1.0) / n_classes)
        seeds = check_random_state(self.random_state)
        seeded = sorted(k for k in template.get_params() if k.split("__")[-1] == "random_state")
        counted = weights > 0

        self.estimators_, errors = [], []
        while True:
            # The floor keeps a well-classified row from underflowing out of the training set.
            weights = np.where(counted, np.maximum(weights, _EPS), 0.0)
            learner = clone(template).set_params(**{k: seeds.randint(2**31 - 1) for k in seeded})
            probabilities = learner.fit(X, y, sample_weight=weights).predict_proba(X)
            wrong = self.classes_[probabilities.argmax(axis=1)] != y
            self.estimators_.append(learner)
            errors.append(np.average(wrong, weights=weights))
            if errors[-1] <= 0 or len(errors) == self.n_estimators:
                break
            exponent = step * xlogy(coding, np.maximum(probabilities, _EPS)).sum(axis=1)
            with np.errstate(over="ignore"):
                weights *= np.exp(exponent, where=counted, out=np.zeros(len(y)))
                total = weights.sum()
            if not 0 < total < np.inf:
                warnings.warn(
                    f"Boosting stopped after {len(errors)} of {self.n_estimators} rounds, as the "
                    "rows' weights left the range of a float. Lower learning_rate.",
                    stacklevel=2,
                )
                break
            weights /= total
        self.estimator_errors_ = np.array(errors)
        return self

    def _checked_template(self) -> Any:
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        check_scalar(self.learning_rate, "learning_rate", Real)
        if not 0 < self.learning_rate < np.inf:
            raise ValueError(f"learning_rate is {self.learning_rate}; expected a number above 0.")
        template = DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator
        if not (
            hasattr(template, "predict_proba")
            and validation.has_fit_parameter(template, "sample_weight")
        ):
            raise TypeError(
                f"estimator is {template!r}; expected a classifier with predict_proba whose fit "
                "takes sample_weight, such as DecisionTreeClassifier."
            )
        return template

    def _staged_scores(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """The mean confidence in each class, after each round."""
        validation.check_is_fitted(self, "estimators_")
        X = _validate(self, X, accept_sparse=["csr", "csc"], reset=False)
        total = np.zeros((X.shape[0], self.n_classes_))
        for rounds, learner in enumerate(self.estimators_, 1):
            total += confidences(learner.predict_proba(X))
            yield total / rounds

    def _scores(self, X: Any) -> NDArray[np.float64]:
        return deque(self._staged_scores(X), maxlen=1).pop()

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """A score for each class; with two classes, the second's score minus the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if self.n_classes_ == 2 else scores

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each class in `classes_`."""
        return softmax(self._scores(X) / max(self.n_classes_ - 1, 1), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """The predictions after each round."""
        for scores in self._staged_scores(X):
            yield self.classes_[scores.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _starting_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.full(n_rows, 1.0 / n_rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0 or not weights.any():
        raise ValueError(
            f"sample_weight runs from {weights.min()} to {weights.max()}; expected no negative "
            "weight and at least one weight above zero."
        )
    return weights / weights.sum()
