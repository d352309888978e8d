"""The tables that XGBoost and LightGBM are fed: learning their categories, and handing them on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..._data.source import Source, plain
from ..._runtime.extras import require

NUMERIC = ("float", "int", "uint", "bool")


@dataclass(frozen=True)
class Feed:
    """What is known of a model's input: whether it is sparse, and perhaps some rows."""

    sparse: bool = False
    rows: Any = None

    def source(self, names: Sequence[str] | None, n_columns: int) -> Source | None:
        """The rows with the fitted columns in order, or None if they cannot be lined up."""
        if self.rows is None:
            return None
        source = self.rows if isinstance(self.rows, Source) else Source(self.rows)
        if names is not None and source.names is not None:
            # LightGBM stores spaces as underscores; an exact name wins.
            where = {name.replace(" ", "_"): j for j, name in enumerate(source.names)}
            where |= {name: j for j, name in enumerate(source.names)}
            if all(name in where for name in names):
                return source.take(columns=[where[name] for name in names])
        return source if source.n_columns == n_columns else None


def declared_categories(source: Source | None) -> dict[int, list[Any]]:
    """The categories, in the order of their codes, of each column whose dtype lists them."""
    if source is None or source.names is None:
        return {}
    if source.is_pandas:
        dtypes = source.native.dtypes
        return {j: d.categories.tolist() for j, d in enumerate(dtypes) if d.name == "category"}
    dtypes = source.frame.schema.dtypes()
    return {j: list(d.categories) for j, d in enumerate(dtypes) if isinstance(d, nw.Enum)}


def holds_codes(source: Source | None) -> bool:
    """Whether the rows are a numeric matrix, whose categories the libraries take for codes."""
    return source is not None and source.names is None and source.native.dtype.kind in "biuf"


def whole_numbers(source: Source | None, position: int) -> set[int]:
    """The valid category codes found in a numeric column."""
    if source is None or not source.dtypes()[position].startswith(NUMERIC):
        return set()
    found = np.unique(source.numbers(position))
    return set(map(int, found[(found >= 0) & (found < 2**24) & (found == np.floor(found))]))


@dataclass(frozen=True, eq=False)
class LibraryPredict:
    """A library's `predict` as a function from any table to labels."""

    predict: Callable[[Any], Any]
    # The categories, in the order of their codes, of the columns that are read by name.
    categories: dict[int, list[Any]] = field(default_factory=dict)
    names: tuple[str, ...] | None = None
    # Set where `predict` gives scores: a lone score above this means class 1.
    threshold: float | None = None
    # Whether the library reads frames other than pandas', categorical columns included.
    any_frame: bool = False

    def __call__(self, X: Any) -> NDArray[Any]:
        result = np.asarray(self.predict(self._readable(Source(X))))
        if result.ndim == 2:
            return result.argmax(axis=1)
        return result if self.threshold is None else (result > self.threshold).astype(np.int64)

    def probabilities(self, X: Any) -> NDArray[Any]:
        """A probability for each class."""
        owner = getattr(self.predict, "__self__", self.predict)
        method = getattr(owner, "predict_proba", getattr(owner, "probabilities", self.predict))
        result = np.asarray(method(self._readable(Source(X))))
        return result if result.ndim == 2 else np.column_stack([1 - result, result])

    def _readable(self, source: Source) -> Any:
        """The table itself where the library can read it, else the same values in one it can."""
        ready = all(
            dtype.startswith(("categor", "enum") if j in self.categories else NUMERIC)
            for j, dtype in enumerate(source.dtypes())
        )
        if ready and (
            source.names is None or source.is_pandas or self.any_frame or not find_spec("pandas")
        ):
            return source.native
        if source.names is None and not self.categories:
            return np.column_stack([source.numbers(j) for j in range(source.n_columns)])
        pandas = require("pandas", "cli")
        columns = {}
        for j, name in enumerate(self.names or range(source.n_columns)):
            if j not in self.categories:
                columns[name] = source.numbers(j)
                continue
            codes, found = source.codes(j)
            # Unseen levels are kept, so that the library decides what becomes of them.
            levels = {plain(level): level for level in self.categories[j]}
            levels |= {v: v for v in found if v is not None and v not in levels}
            code = {level: i for i, level in enumerate(levels)}
            recoded = np.array([code.get(level, -1) for level in found])[codes]
            columns[name] = pandas.Categorical.from_codes(recoded, list(levels.values()))
        return pandas.DataFrame(columns)
