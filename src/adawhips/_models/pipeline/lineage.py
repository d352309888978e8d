"""Trace each feature that the trees see back to its one raw column.

Only the shape of each map is learnt here. Its values come from probing the steps themselves.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_selection import SelectorMixin

from ..._data.levels import plain
from ..refusals import Unreadable, class_name, unfitted
from .feature_splits import Numbers
from .wrappers import is_a, pipeline_steps, thawed


class Shape(Enum):
    """How a feature depends on its column."""

    RAW = auto()  # the value itself
    MONOTONE = auto()
    STEPPED = auto()  # constant between neighbouring anchors but for at most one jump
    ENCODED = auto()  # a function of the level


class Inverse(NamedTuple):
    """Roughly undoes one step, for the feature at `position` in a table of `width` columns."""

    undo: Callable[[Numbers], Any]
    position: int = 0
    width: int = 1


class Feature(NamedTuple):
    column: int
    shape: Shape = Shape.RAW
    inverses: tuple[Inverse, ...] = ()  # last step first
    curved: bool = False  # monotone on paper, but rounding may make it waver


def raw_numbers(features: Sequence[Feature], values: Sequence[Numbers]) -> list[Numbers]:
    """Roughly the raw numbers that give each feature its values.

    A scaler can only undo all its columns at once, so its features share one table and one call.
    """
    found = list(values)
    for depth in range(max((len(feature.inverses) for feature in features), default=0)):
        by_step = defaultdict(list)
        for i, feature in enumerate(features):
            for undo, position, width in feature.inverses[depth : depth + 1]:
                by_step[undo, width].append((i, position))
        for (undo, width), wanted in by_step.items():
            filled, cells = Counter[int](), {}
            for i, position in wanted:
                cells[i] = slice(filled[position], filled[position] + len(found[i])), position
                filled[position] += len(found[i])
            table = np.ones((max(*filled.values(), 1), width))
            for i, at in cells.items():
                table[at] = found[i]
            table = np.asarray(undo(table), dtype=np.float64)
            for i, at in cells.items():
                found[i] = table[at]
    return found


@dataclass
class ColumnUse:
    """What the steps do with one raw column."""

    # The steps that read it. Columns with one route accept and refuse the same odd values.
    route: list[Hashable] = field(default_factory=list)
    encoded: bool = False
    levels: list[Any] = field(default_factory=list)
    # Encoded after arithmetic, so that the encoder's levels are not raw values.
    hidden_levels: bool = False
    markers: list[Any] = field(default_factory=list)  # values that an imputer reads as missing
    anchors: list[Numbers] = field(default_factory=list)  # numbers within every bin
    fill: Any = None
    # An imputer fills its gaps from other columns, so that only the model can label such rows.
    filled_from_others: bool = False


class Lineage:
    """The features that `steps` make of `n_columns` raw columns."""

    def __init__(self, steps: Sequence[Any], n_columns: int) -> None:
        self.uses = [ColumnUse() for _ in range(n_columns)]
        # Arithmetic rounds by dtype, and None and NaN are different categories.
        self.dtype_bound = False
        self.features = self._chain(steps, [Feature(column) for column in range(n_columns)])

    def encode(self, feature: Feature, levels: Iterable[Any]) -> Feature:
        """Record that something reads `feature` as a category with these levels."""
        if feature.shape in (Shape.STEPPED, Shape.ENCODED):
            return feature
        use = self.uses[feature.column]
        use.encoded = self.dtype_bound = True
        if feature.shape is Shape.RAW:
            use.levels += [level for level in levels if plain(level) is not None]
        else:
            use.hidden_levels = True
        return Feature(feature.column, Shape.ENCODED)

    def _chain(self, steps: Sequence[Any], features: list[Feature]) -> list[Feature]:
        for step in steps:
            features = self._follow(step, features)
        return features

    def _follow(self, step: Any, features: list[Feature]) -> list[Feature]:
        step = thawed(step)
        if isinstance(step, str):
            return features if step == "passthrough" else []
        if (steps := pipeline_steps(step, "transform")) is not None:
            return self._chain(steps, features)
        if is_a(step, "sklearn.pipeline", "FeatureUnion", "transform"):
            return self._side_by_side(step, [(*part, features) for part in step.transformer_list])
        name = "selector" if isinstance(step, SelectorMixin) else type(step).__name__
        if name not in _FOLLOW or not type(step).__module__.startswith("sklearn."):
            raise Unreadable(f"The step {class_name(step)} cannot be mapped back to raw columns.")
        if name not in ("FunctionTransformer", "Binarizer") and not hasattr(step, "n_features_in_"):
            raise unfitted(step)
        check_width(getattr(step, "n_features_in_", len(features)), len(features), step)
        if name != "ColumnTransformer":
            for feature in features:
                self.uses[feature.column].route.append(id(step))
        return _FOLLOW[name](self, step, features)

    def _columns(self, step: Any, features: list[Feature]) -> list[Feature]:
        positions = step._transformer_to_input_indices
        parts = [
            (n, part, [features[i] for i in positions[n]]) for n, part, _ in step.transformers_
        ]
        return self._side_by_side(step, parts)

    def _side_by_side(self, step: Any, parts: list[tuple[Any, ...]]) -> list[Feature]:
        joined: list[Feature] = []
        for name, part, features in parts:
            made = self._follow(part, features) if features else []
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                inverse = Inverse(partial(np.multiply, 1 / (weight or 1)))
                made = [self._mapped(feature, inverse) for feature in made]
            joined += made
        return joined

    def _mapped(self, feature: Feature, inverse: Inverse, curved: bool = False) -> Feature:
        self.dtype_bound = True
        if feature.shape in (Shape.STEPPED, Shape.ENCODED):
            return feature
        inverses = (inverse, *feature.inverses)
        return Feature(feature.column, Shape.MONOTONE, inverses, curved or feature.curved)

    def _scale(self, step: Any, features: list[Feature], curved: bool = False) -> list[Feature]:
        undo, width = step.inverse_transform, len(features)
        return [self._mapped(f, Inverse(undo, i, width), curved) for i, f in enumerate(features)]

    def _function(self, step: Any, features: list[Feature]) -> list[Feature]:
        if step.func is None:
            return features
        if step.kw_args or not isinstance(step.func, np.ufunc) or step.func not in _INVERSES:
            name = getattr(step.func, "__name__", type(step.func).__name__)
            raise Unreadable(f"The step FunctionTransformer({name}) is not known to be monotone.")
        return [self._mapped(f, Inverse(_INVERSES[step.func]), curved=True) for f in features]

    def _select(self, step: Any, features: list[Feature]) -> list[Feature]:
        return [features[i] for i in step.get_support(indices=True)]

    def _encoder(self, step: Any, features: list[Feature], widths: Sequence[int]) -> list[Feature]:
        made: list[Feature] = []
        for feature, levels, width in zip(features, step.categories_, widths, strict=True):
            # None and NaN sort last, and the encoder accepts those that it has seen.
            gaps = [repr(level) for level in levels[-2:] if plain(level) is None]
            self.uses[feature.column].route += gaps
            made += [self.encode(feature, levels)] * width
        return made

    def _one_hot(self, step: Any, features: list[Feature]) -> list[Feature]:
        return self._encoder(step, features, step._n_features_outs)

    def _ordinal(self, step: Any, features: list[Feature]) -> list[Feature]:
        return self._encoder(step, features, [1] * len(features))

    def _target(self, step: Any, features: list[Feature]) -> list[Feature]:
        return self._encoder(
            step, features, [len(step.encodings_) // len(features)] * len(features)
        )

    def _stepped(self, feature: Feature) -> Feature:
        self.dtype_bound = True
        if feature.shape in (Shape.STEPPED, Shape.ENCODED):
            return feature
        return Feature(feature.column, Shape.STEPPED)

    def _bins(self, step: Any, features: list[Feature]) -> list[Feature]:
        points = raw_numbers(features, [_within_bins(edges) for edges in step.bin_edges_])
        for feature, raw in zip(features, map(np.sort, points), strict=True):
            if feature.shape in (Shape.RAW, Shape.MONOTONE):
                self.uses[feature.column].anchors += [raw, (raw[1:] + raw[:-1]) / 2]
        widths = np.ones_like(step.n_bins_) if step.encode == "ordinal" else step.n_bins_
        stepped = map(self._stepped, features)
        return [f for f, width in zip(stepped, widths, strict=True) for _ in range(width)]

    def _binarize(self, step: Any, features: list[Feature]) -> list[Feature]:
        return [*map(self._stepped, features)]

    def _mark(self, step: Any, features: list[Feature]) -> None:
        self.dtype_bound = True
        if plain(step.missing_values) is None:
            return
        for feature in features:
            if feature.shape is Shape.MONOTONE:
                raise _marker_is_not_raw(step)
            if feature.shape is Shape.RAW:
                self.uses[feature.column].markers.append(step.missing_values)

    def _indicate(self, step: Any, features: list[Feature]) -> list[Feature]:
        self._mark(step, features)
        flagged = [features[i] for i in step.features_]
        if step.error_on_new:
            for feature in flagged:
                self.uses[feature.column].route.append("flagged")
        return [*map(self._stepped, flagged)]

    def _impute(self, step: Any, features: list[Feature]) -> list[Feature]:
        self._mark(step, features)
        # A column that had no values in training is dropped.
        fills = zip(features, step.statistics_, strict=True)
        kept = [(f, fill) for f, fill in fills if fill == fill or step.keep_empty_features]
        if plain(step.missing_values) is None:
            self._record_fills(kept)
        return [feature for feature, _ in kept] + self._indicators(step, features)

    def _record_fills(self, fills: list[tuple[Feature, Any]]) -> None:
        scaled = {feature: fill for feature, fill in fills if feature.shape is Shape.MONOTONE}
        raw = raw_numbers(list(scaled), [np.array([fill]) for fill in scaled.values()])
        rounded = {f: float(f"{value[0]:.12g}") for f, value in zip(scaled, raw, strict=True)}
        for feature, fill in fills:
            use = self.uses[feature.column]
            if feature.shape in (Shape.RAW, Shape.MONOTONE) and not use.filled_from_others:
                use.fill = rounded.get(feature, fill) if use.fill is None else use.fill

    def _impute_from_others(self, step: Any, features: list[Feature]) -> list[Feature]:
        """Neighbour and iterative imputers, which leave every present value as it is."""
        self._mark(step, features)
        if hasattr(step, "initial_imputer_"):
            has_values = ~np.isnan(step.initial_imputer_.statistics_.astype(np.float64))
        else:
            has_values = step._valid_mask
        for feature in compress(features, has_values):
            if plain(step.missing_values) is not None and feature.shape is not Shape.RAW:
                raise _marker_is_not_raw(step)
            self.uses[feature.column].filled_from_others = True
        kept = compress(features, has_values | step.keep_empty_features)
        return [*kept, *self._indicators(step, features)]

    def _indicators(self, imputer: Any, features: list[Feature]) -> list[Feature]:
        return self._indicate(imputer.indicator_, features) if imputer.add_indicator else []


_FOLLOW: dict[str, Callable[[Lineage, Any, list[Feature]], list[Feature]]] = {
    "ColumnTransformer": Lineage._columns,
    "StandardScaler": Lineage._scale,
    "MinMaxScaler": Lineage._scale,
    "MaxAbsScaler": Lineage._scale,
    "RobustScaler": Lineage._scale,
    "PowerTransformer": partial(Lineage._scale, curved=True),
    "QuantileTransformer": partial(Lineage._scale, curved=True),
    "FunctionTransformer": Lineage._function,
    "OneHotEncoder": Lineage._one_hot,
    "OrdinalEncoder": Lineage._ordinal,
    "TargetEncoder": Lineage._target,
    "KBinsDiscretizer": Lineage._bins,
    "Binarizer": Lineage._binarize,
    "SimpleImputer": Lineage._impute,
    "KNNImputer": Lineage._impute_from_others,
    "IterativeImputer": Lineage._impute_from_others,
    "MissingIndicator": Lineage._indicate,
    "selector": Lineage._select,
}

_INVERSES: dict[Any, Callable[[Numbers], Numbers]] = {
    np.log: np.exp,
    np.log1p: np.expm1,
    np.log2: np.exp2,
    np.log10: partial(np.power, 10.0),
    np.exp: np.log,
    np.expm1: np.log1p,
    np.sqrt: np.square,
    np.cbrt: lambda values: values**3,
    np.arcsinh: np.sinh,
    np.arctan: np.tan,
    np.tanh: np.arctanh,
    np.negative: np.negative,
}


def check_width(expected: int, found: int, reader: Any) -> None:
    if expected != found:
        raise ValueError(
            f"The model's {type(reader).__name__} was fitted on {expected} columns, but would get "
            f"{found}. Pass rows with the columns that the whole model was fitted on."
        )


def _within_bins(edges: Numbers) -> Numbers:
    """Points beside the edges too, as a quantile map can jump over the middle of a bin."""
    edges = edges[np.isfinite(edges)]
    return np.append(edges, edges[:-1] + np.outer([1e-6, 0.5, 1 - 1e-6], np.diff(edges)))


def _marker_is_not_raw(imputer: Any) -> Unreadable:
    return Unreadable(
        f"The step {class_name(imputer)} has missing_values={imputer.missing_values!r}, which it "
        "looks for in values that an earlier step has changed."
    )
