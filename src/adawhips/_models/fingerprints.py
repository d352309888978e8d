"""SHA-256 fingerprints of models and rows. Saved explainers hold them, so they must not change."""

from __future__ import annotations

import dis
import hashlib
import inspect
import json
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from scipy import sparse

from .._data.table import Table
from .._ensemble import Ensemble, ModelTrees

# What an object of one of these decides follows from its saved state. For any other, its code
# counts too.
_LIBRARIES = (
    *("builtins", "collections", "copyreg", "functools", "numpy", "scipy", "pandas", "sklearn"),
    *("xgboost", "lightgbm", "catboost", "imblearn", "category_encoders", "adawhips"),
)
_NOT_STATE = ("_sklearn_version", "_stop_words_id")  # the second is an address in memory
_FUNCTIONS = FunctionType | staticmethod | classmethod
_SEARCH_TREES = ("KDTree", "BallTree")  # they count their own use; their rows are held beside them


def digest(parts: Iterable[Any]) -> str:
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            step = max(2**20 // max(part[:1].size, 1), 1)
            for start in range(0, len(part), step):
                state.update(np.ascontiguousarray(part[start : start + step]).data)
        else:
            state.update(json.dumps(part, default=str).encode())  # a repr may change with NumPy
    return state.hexdigest()


def fingerprint_of(reading: ModelTrees) -> str:
    """What names a model in its results, whatever the threshold and the reference rows."""
    if reading.fingerprint is not None:
        return reading.fingerprint
    return model_fingerprint(reading.own_ensemble)


def model_fingerprint(ensemble: Ensemble) -> str:
    """Of the trees alone. Logged rules name their model by it, so the parts keep this order."""
    arrays = (
        ensemble.base,
        ensemble.children,
        ensemble.cut,
        ensemble.feature,
        ensemble.left_set,
        ensemble.marker_left,
        ensemble.missing_left,
        ensemble.probabilities,
        ensemble.starts,
        ensemble.tree_class,
        ensemble.values,
    )
    return digest(
        [
            *(array for array in arrays if array is not None),
            [*map(str, ensemble.classes)],
            [*map(sorted, ensemble.left_sets)],
            [(column.levels, column.marker) for column in ensemble.columns],
        ]
    )


def state_fingerprint(model: Any) -> str:
    """Of a model whose trees we cannot read, from what it would save. Empty if it cannot be.

    Hashing its pickle would not do: those bytes differ once the model has been saved and loaded.
    """
    try:
        return digest(_state_parts(model))
    except Exception:  # objects refuse to be saved with errors of many kinds
        return ""


def _state_parts(value: Any) -> Iterator[Any]:
    if value is None or isinstance(value, str | int | float | np.number | np.bool_):
        yield value.item() if isinstance(value, np.generic) else value
    elif isinstance(value, bytes | bytearray):
        yield np.frombuffer(value, np.uint8)
    elif isinstance(value, np.ndarray):
        yield value.shape
        if value.dtype.names:  # field by field, since the padding between them is not set
            yield from _state_parts([value[name] for name in value.dtype.names])
        elif value.dtype.kind in "biuf":
            yield value.ravel()
        else:
            yield from _state_parts(value.ravel().tolist())
    elif isinstance(value, dict):
        items = [item for item in value.items() if item[0] not in _NOT_STATE]
        yield from _state_parts(sorted(items, key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple | set | frozenset):
        yield len(value)
        for item in value if isinstance(value, list | tuple) else sorted(value, key=str):
            yield from _state_parts(item)
    elif sparse.issparse(value):
        rows = value.tocsr()
        yield from (rows.shape, rows.data, rows.indices, rows.indptr)
    elif inspect.ismethod(value):
        yield from _state_parts([value.__func__, value.__self__])
    elif hasattr(value, "__name__") and callable(value):  # a class or a function
        yield value.__name__
        yield from _code_parts(value, set())
    elif type(value).__module__ == "catboost.core" and value.is_fitted():  # its bytes change too
        yield from (value.get_metadata().get("model_guid"), value.get_leaf_values())
    elif type(value).__name__ not in _SEARCH_TREES:
        yield from _state_parts([type(value), *value.__reduce_ex__(2)[:3]])


def _code_parts(value: Any, seen: set[Any]) -> Iterator[Any]:
    """What a class or function of the user's does: its code, and the values that it closes over.

    Of its module's names, only functions and constants count, as the rest may change in use.
    """
    module = getattr(value, "__module__", None) or "numpy"
    if module.partition(".")[0] in _LIBRARIES or value in seen:
        return
    seen.add(value)
    if inspect.isclass(value):
        used = [
            (name, member.fget if isinstance(member, property) else member)
            for kind in value.__mro__
            if kind.__module__.partition(".")[0] not in _LIBRARIES
            for name, member in sorted(vars(kind).items())
            if not name.startswith("__") or callable(member)
        ]
        used = [pair for pair in used if _is_fixed(pair[1], None)]
    elif inspect.isfunction(function := inspect.unwrap(value)):
        names = set()
        for code in _nested(function.__code__):
            constants = [c for c in code.co_consts if not isinstance(c, CodeType | type(...))]
            yield from _state_parts([code.co_code, code.co_names, constants])
            names |= {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
        yield from _state_parts([function.__defaults__, function.__kwdefaults__])
        used = [(name, function.__globals__.get(name)) for name in sorted(names)]
        used = [pair for pair in used if _is_fixed(pair[1], module)]
        used += [("", cell.cell_contents) for cell in function.__closure__ or ()]
    else:
        return  # compiled code, which its name must stand for
    for name, item in used:
        yield name
        if isinstance(item, type | _FUNCTIONS):
            yield from _code_parts(item, seen)
        elif not inspect.ismodule(item):
            yield from _state_parts(item)


def _is_fixed(value: Any, module: str | None) -> bool:
    """Whether this is a constant, or a function (of that module, if one is given)."""
    if isinstance(value, _FUNCTIONS):
        return module in (None, value.__module__)
    if isinstance(value, tuple | frozenset):
        return all(_is_fixed(item, module) for item in value)
    return isinstance(value, str | int | float | np.number)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def table_fingerprint(table: Table) -> str:
    matrix = table.matrix
    cells = (
        [matrix] if isinstance(matrix, np.ndarray) else [matrix.data, matrix.indices, matrix.indptr]
    )
    return digest([matrix.shape, *cells, [list(v) for v in table.levels.values()]])
