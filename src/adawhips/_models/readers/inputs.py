"""The tables that XGBoost and LightGBM are fed: learning their categories, and handing them on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..._data.levels import plain, recode
from ..._data.source import Source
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
        if names is not None and None not in source.find(names):
            return source.take(columns=source.positions(names))
        return source if source.n_columns == n_columns else None


def declared_categories(source: Source | None) -> dict[int, list[Any]]:
    """The categories, in the order of their codes, of each column whose dtype lists them."""
    if source is None or not source.is_frame:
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

    def __call__(self, X: Any) -> NDArray[Any]:
        result = self._call(self.predict, X)
        if result.ndim == 2:
            return result.argmax(axis=1)
        return result if self.threshold is None else (result > self.threshold).astype(np.int64)

    def probabilities(self, X: Any) -> NDArray[Any]:
        """A probability for each class."""
        owner = getattr(self.predict, "__self__", self.predict)
        method = getattr(owner, "predict_proba", getattr(owner, "probabilities", self.predict))
        result = self._call(method, X)
        return result if result.ndim == 2 else np.column_stack([1 - result, result])

    def _call(self, method: Callable[[Any], Any], X: Any) -> NDArray[Any]:
        """On the table itself where the library takes it, else on the same values recast."""
        source = Source(X)
        # LightGBM reports text on the console as well as raising, so that is not tried.
        if not (source.is_frame and any(source.dtypes_are_text) and find_spec("pandas")):
            try:
                return np.asarray(method(X))
            except (ValueError, TypeError, ImportError):  # XGBoost needs pyarrow for Polars
                if source.is_sparse:
                    raise
        return np.asarray(method(self._recast(source)))

    def _recast(self, source: Source) -> Any:
        """Floats, and pandas' categories in the order of the model's codes."""
        if source.names is None and not self.categories:
            return np.column_stack([source.numbers(j) for j in range(source.n_columns)])
        pandas = require("pandas", "cli")
        columns = {}
        for j, name in enumerate(self.names or range(source.n_columns)):
            if j not in self.categories:
                columns[name] = source.numbers(j)
                continue
            (codes, found), known = source.codes(j), self.categories[j]
            # Unseen levels are kept, so that the library decides what becomes of them.
            own: Any = tuple(map(plain, known))
            levels, recoded = recode(found, own)
            codes = np.nan_to_num(recoded, nan=-1).astype(np.intp)[codes]
            columns[name] = pandas.Categorical.from_codes(codes, [*known, *levels[len(known) :]])
        return pandas.DataFrame(columns)
