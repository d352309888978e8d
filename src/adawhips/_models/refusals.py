"""The errors for a model that is not a fitted classifier, or whose trees cannot be read."""

from __future__ import annotations

import sys
from typing import Any

from sklearn.exceptions import NotFittedError

# By the end of a class's or a base class's name, so that no library is imported to tell.
_OTHER_KINDS = {
    "Regressor": "a regressor",
    "RegressorMixin": "a regressor",
    "Ranker": "a ranker",
    "ClusterMixin": "a clusterer",
    "OutlierMixin": "an outlier detector",
}


class Unreadable(TypeError):
    """The model cannot be written as trees over the raw columns, so it needs a stand-in.

    A reader adds what it did learn: the model's column names, and how to get labels from it.
    """

    def __init__(
        self, reason: str, names: tuple[str, ...] | None = None, predict: Any = None
    ) -> None:
        super().__init__(reason)
        self.names, self.predict = names, predict


def class_name(model: Any) -> str:
    """The name under which the model's class is imported, such as sklearn.svm.SVR."""
    kind = model if isinstance(model, type) else type(model)
    parts = kind.__module__.split(".")
    packages = (".".join(parts[:n]) for n in range(1, len(parts)))
    exporting = (p for p in packages if getattr(sys.modules.get(p), kind.__name__, None) is kind)
    return f"{next(exporting, kind.__module__)}.{kind.__name__}".removeprefix("builtins.")


def check_classifier(model: Any) -> None:
    """Refuse what is plainly no classifier, by its class alone."""
    if isinstance(model, type):
        raise not_a_classifier(model, "the class itself and not an instance of it")
    names = [kind.__name__ for kind in type(model).__mro__]
    if "ClassifierMixin" not in names:
        for ending, kind in _OTHER_KINDS.items():
            if any(name.endswith(ending) for name in names):
                raise not_a_classifier(model, kind)
    # A Pipeline or a wrapper offers `predict` only once it is fitted.
    if not hasattr(model, "predict") and not hasattr(type(model), "predict"):
        raise not_a_classifier(model, "an object with no predict method")


def not_a_classifier(model: Any, kind: str) -> TypeError:
    return TypeError(
        f"The model is a {class_name(model)}, which is {kind}; expected a fitted classifier, whose "
        "predict gives one class for each row."
    )


def unfitted(model: Any) -> NotFittedError:
    return NotFittedError(
        f"The {class_name(model)} is not fitted; expected a fitted model. Call its fit first."
    )


def multi_output(model: Any, n_targets: int) -> ValueError:
    return ValueError(
        f"The {class_name(model)} is multi-output, with {n_targets} targets; expected one. Fit a "
        "model for each target."
    )
