"""Notice a model that was changed after its trees were read."""

from __future__ import annotations

import ctypes
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import joblib
import numpy as np

from .forks import call_library
from .pipeline.wrappers import is_a

# Parts are found under these names, and under those that end in an underscore.
_HOLDERS = ("steps", "transformer_list", "calibrators", "_Booster", "_preprocessor")
# Beside those and the parameters, these decide what a model predicts.
_DECISIVE = ("_predictors", "_baseline_prediction", "_handle", "best_iteration", "estimator")
# Parameters that only matter to the next fit, or to speed.
_HARMLESS = ("n_jobs", "verbos", "n_estimators", "max_iter", "warm_start", "random_state", "memory")
_MOST_PARTS = 16  # a longer list holds trees, too many to look into at each call
_MOST_BYTES = 8192  # in an array that is watched for edits in place


class Watch:
    """Holds copies of the attributes of a model and its parts.

    Comparing a dict or a list with its copy only compares addresses, unless something was replaced.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._seen = _Snapshot(model)

    def has_changed(self) -> bool:
        """Fitting to the same result is no change: pipelines often share a preprocessor."""
        seen = self._seen
        if [read() for read in seen.readers] != seen.readings:
            return True
        try:
            if seen.live == seen.copies:
                return False
        except (ValueError, TypeError):  # a replaced array has no single answer
            pass
        if seen.differs():
            return True
        self._seen = _Snapshot(self._model)
        return False


class _Snapshot:
    def __init__(self, model: Any) -> None:
        self.live: list[Any] = []
        self.readers: list[Callable[[], Any]] = []
        self._decisive: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._add(model, set())
        self.copies = [container.copy() for container in self.live]
        self.readings = [read() for read in self.readers]

    def _add(self, part: Any, visited: set[int]) -> None:
        if isinstance(part, list | tuple):
            for item in part if len(part) <= _MOST_PARTS or isinstance(part[0], tuple) else ():
                self._add(item, visited)
        elif _is_part(part) and id(part) not in visited:
            visited.add(id(part))
            self.readers += _booster_readers(part)
            attributes, parameters = vars(part), _parameters(part)
            fitted = [name for name in attributes if name.endswith("_") or name in _HOLDERS]
            names = {*fitted, *_DECISIVE, *parameters, "predict", "pred_early_stop"}
            # Beside fitted attributes, `estimator` is only the pattern that they were made from.
            if any(name.endswith(("estimator_", "estimators_", "classifiers_")) for name in fitted):
                names.remove("estimator")
            else:
                fitted.append("estimator")
            values = {n: attributes.get(n) for n in names if not n.startswith(_HARMLESS)}
            self._decisive.append((attributes, {n: _copied(v) for n, v in values.items()}))
            self.live += [attributes, *(v for v in values.values() if type(v) is list)]
            self.readers += [v.tobytes for v in values.values() if _is_small_array(v)]
            for name in fitted:
                self._add(attributes.get(name), visited)

    def differs(self) -> bool:
        return not all(
            _is_same(attributes.get(name), old)
            for attributes, values in self._decisive
            for name, old in values.items()
        )


def _is_part(value: Any) -> bool:
    is_model = hasattr(value, "predict") or hasattr(value, "transform")
    return is_model and hasattr(value, "__dict__") and not hasattr(value, "shape")


def _parameters(part: Any) -> list[str]:
    try:
        return list(part.get_params(deep=False))
    except (AttributeError, TypeError):
        return []


def _copied(value: Any) -> Any:
    return value.copy() if type(value) is list else value


def _is_small_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.nbytes <= _MOST_BYTES


def _is_same(new: Any, old: Any) -> bool:
    if new is old:
        return True
    if type(new) in (list, tuple) and type(old) is type(new):
        return len(new) == len(old) and all(map(_is_same, new, old))
    try:
        return joblib.hash(new) == joblib.hash(old)
    except Exception:  # pickling fails in many ways, and then we cannot tell
        return False


def _booster_readers(part: Any) -> list[Callable[[], Any]]:
    """A Booster keeps its trees outside Python, where they can be extended or loaded anew."""
    if is_a(part, "lightgbm", "Booster", "num_trees"):
        return [part.num_trees]
    if is_a(part, "xgboost", "Booster", "attr"):
        return [
            part.num_boosted_rounds,
            lambda: part.attr("best_iteration"),
            _fixed_row_score(part),
        ]
    if is_a(part, "catboost", "CatBoost", "shrink"):
        core = part._object  # the public ways to these take far longer
        return [
            core._get_tree_count,
            core._get_scale_and_bias,
            core._get_binclass_probability_threshold,
            lambda: part.get_metadata().get("model_guid"),
        ]
    return []


def _fixed_row_score(booster: Any) -> Callable[[], float]:
    """The score of one fixed row, which XGBoost remembers until the trees are replaced.

    It is asked through the C API, as `Booster.predict` takes as long as explaining a row.
    """
    xgboost = sys.modules["xgboost"]
    row = xgboost.DMatrix(np.ones((1, booster.num_features())), nthread=1)
    options = {"type": 1, "iteration_begin": 0, "iteration_end": 0}  # type 1 is the raw score
    config = json.dumps(options | {"training": False, "strict_shape": False}).encode()
    predict, ref = xgboost.core._LIB.XGBoosterPredictFromDMatrix, ctypes.byref
    shape_type, scores_type = ctypes.POINTER(ctypes.c_uint64), ctypes.POINTER(ctypes.c_float)

    def score() -> float:
        shape, n_axes, scores = shape_type(), ctypes.c_uint64(), scores_type()
        failed = predict(booster.handle, row.handle, config, ref(shape), ref(n_axes), ref(scores))
        return np.inf if failed else scores[0]

    return partial(call_library, score)
