"""Notice a model that was fitted again after its trees were read."""

from __future__ import annotations

from typing import Any

import joblib

from .pipeline.wrappers import members, thawed

# Beside the names that end in an underscore, these decide what a model predicts.
DECISIVE = ("_Booster", "_predictors", "threshold")


class Watch:
    """Holds on to the fitted attributes of a model and of its steps."""

    def __init__(self, predict: Any) -> None:
        while hasattr(predict, "predict"):  # a reader's adapter around the library's method
            predict = predict.predict
        model = getattr(predict, "__self__", None)
        inner = [part for member in members(model) for part in (*member.steps, member.trees)]
        parts = {id(part): part for part in map(thawed, (model, *inner))}
        self._parts = [vars(part) for part in parts.values() if hasattr(part, "__dict__")]
        self._seen = self._look()

    def _look(self) -> list[tuple[dict[str, Any], str, Any, Any]]:
        # Lists are copied too, as a warm start appends to them.
        return [
            (part, name, value, value[:] if isinstance(value, list) else value)
            for part in self._parts
            for name, value in list(part.items())
            if name.endswith("_") or name in DECISIVE
        ]

    def has_changed(self) -> bool:
        """Fitting to the same result is no change: pipelines often share a preprocessor."""
        seen = self._seen
        for part, name, value, _ in seen:
            if part.get(name) is not value:
                break
        else:
            return False
        if any(joblib.hash(part.get(name)) != joblib.hash(old) for part, name, _, old in seen):
            return True
        self._seen = self._look()
        return False
