"""Load a model from a file, running none of the file's code unless the user allows it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from ..._data.errors import first_line
from ..._runtime.extras import require

# What supported models hold, beyond the estimators that skops trusts. Trusting all of `sklearn.*`
# would also trust whatever its modules import, and their functions that fetch and unpickle.
# skops distrusts trees for their unchecked indices, which our readers check before `predict` runs.
_TRUSTED = {
    "adawhips.samme_r.SAMMERClassifier",
    "builtins.range",
    "catboost.core.CatBoostClassifier",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "imblearn.base.FunctionSampler",
    "imblearn.pipeline.Pipeline",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "numpy.dtype",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy.interpolate._bsplines.BSpline",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    "xgboost.callback.EarlyStopping",
    "xgboost.callback.EvaluationMonitor",
    "xgboost.collective.communicator_print",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
}
# Modules that only compute: whatever they themselves define is trusted.
_TRUSTED_MODULES = re.compile(
    r"sklearn\.(_loss\.(_loss|link|loss)|calibration|impute\._iterative"
    r"|model_selection\._(split|search_successive_halving)|neural_network\._stochastic_optimizers"
    r"|feature_selection\._(univariate_selection|mutual_info)"
    r"|metrics\._(classification|ranking|scorer)|utils\._metadata_requests)"
    r"|imblearn\.(ensemble|over_sampling|under_sampling|combine)\._[\w.]+"
)
# XGBoost's old format: 136 bytes of settings, then the objective and the booster by name.
_BINARY_XGBOOST = re.compile(rb"(binf)?.{137}\0{7}[\w:]+.\0{7}(gbtree|dart|gblinear)", re.DOTALL)
_XGBOOST_DUMP = re.compile(rb'booster\[0\]|\[\s*\{\s*"nodeid"')


def load_model(path: Path, trust: bool) -> Any:
    """The model or the saved explainer in a file, whose kind is told by its content."""
    with open(path, "rb") as file:
        start = file.read(256)
    if start.startswith(b"PK"):
        return _load_skops(path, trust)
    if start.startswith(b"{L"):  # UBJSON
        return _load_xgboost(path)
    if start.startswith(b"{"):
        return _load_json(path)
    if start.startswith((b"tree\n", b"tree\r\n")):
        return _load_lightgbm(path)
    if start.startswith(b"CBM1"):
        return _load_catboost(path, "cbm")
    if _BINARY_XGBOOST.match(start):
        raise ValueError(
            f"{path} is in XGBoost's old binary format; expected JSON or UBJSON. Load it with "
            "XGBoost 3.0 or older, and call save_model('model.json')."
        )
    if _XGBOOST_DUMP.match(start):
        raise _only_a_dump(path, "an XGBoost")
    if not trust:
        raise ValueError(
            f"{path} is not a skops, XGBoost, LightGBM or CatBoost file. If it is a pickle or "
            "joblib file, such as a saved explainer, loading it runs any code that its author put "
            "there: pass --trust if you trust them."
        )
    with _loading(path, "a pickle or joblib"):
        return import_module("joblib").load(path)


def _only_a_dump(path: Path, library: str) -> ValueError:
    return ValueError(
        f"{path} is {library} dump, which describes a model but cannot be loaded. Write the file "
        "with save_model, not dump_model."
    )


@contextmanager
def _loading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{path} needs the module {error.name}. Install it or, if it is your own, put its "
            "folder on PYTHONPATH."
        ) from error
    except Exception as error:  # each library fails on a damaged file in ways of its own
        if isinstance(error, AttributeError) and "'__main__'" in str(error):
            raise ValueError(
                f"{path} uses code from the script or notebook that saved it ({error}). Move that "
                "code to a module, save the model again, and put the module's folder on PYTHONPATH."
            ) from error
        cause = first_line(error)[:200] or type(error).__name__
        raise ValueError(
            f"{path} cannot be loaded as {kind} file ({cause}). Save the model again, with the "
            "library versions that are installed here."
        ) from error


def _load_skops(path: Path, trust: bool) -> Any:
    skops = require("skops.io", "cli")
    with _loading(path, "a skops"):
        data = path.read_bytes()  # once, so that what is checked is what is loaded
        types = skops.get_untrusted_types(data=data)
        unknown = [] if trust else [name for name in types if not _is_trusted(name)]
        if not unknown:
            return skops.loads(data, trusted=types)
    raise ValueError(
        f"{path} holds {', '.join(unknown)}, which could run code of its author's choosing. "
        "Pass --trust if you trust them."
    )


def _is_trusted(full_name: str) -> bool:
    module, _, name = full_name.rpartition(".")
    if _TRUSTED_MODULES.fullmatch(module):
        return getattr(getattr(import_module(module), name, None), "__module__", None) == module
    return full_name in _TRUSTED


def _load_json(path: Path) -> Any:
    data = path.read_bytes()  # searched for each format's own keys, since parsing it is slow
    if b'"gradient_booster"' in data:
        return _load_xgboost(path)
    if b'"features_info"' in data:
        return _load_catboost(path, "json")
    if b'"tree_structure"' in data:
        raise _only_a_dump(path, "a LightGBM")
    raise ValueError(
        f"{path} is JSON, but not a model as XGBoost's or CatBoost's save_model writes."
    )


def _load_xgboost(path: Path) -> Any:
    """As the class that saved it: a classifier stops at its best round, and a Booster does not."""
    with _loading(path, "an XGBoost"):
        xgboost, data = import_module("xgboost"), bytearray(path.read_bytes())
        booster = xgboost.Booster(model_file=data)
        if "classifier" not in (booster.attr("scikit_learn") or "").lower():
            return booster
        model = xgboost.XGBClassifier()
        model.load_model(data)
        return model


def _load_catboost(path: Path, kind: str) -> Any:
    with _loading(path, "a CatBoost"):
        return import_module("catboost").CatBoostClassifier().load_model(str(path), format=kind)


def _load_lightgbm(path: Path) -> Any:
    with _loading(path, "a LightGBM"):
        text = path.read_text(encoding="utf-8")
        if "\nend of parameters" not in text:
            raise ValueError("it is cut short")
        # Given the sizes, LightGBM parses trees in threads, where a fault aborts the process.
        text = re.sub(r"\ntree_sizes=.*", "", text, count=1)
        return import_module("lightgbm").Booster(model_str=text)
