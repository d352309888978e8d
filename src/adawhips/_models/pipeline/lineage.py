"""Trace each feature that the trees see back to its one raw column.

Only the shape of each map is learnt here. Its values come from probing the steps themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectorMixin

from ..._data.source import plain
from .wrappers import is_a, pipeline_steps, thawed, unfitted

Numbers = NDArray[np.float64]


class Shape(Enum):
    """How a feature depends on its column."""

    RAW = auto()  # the value itself
    MONOTONE = auto()
    STEPPED = auto()  # constant between neighbouring anchors but for at most one jump
    ENCODED = auto()  # a function of the level


class Feature(NamedTuple):
    column: int
    shape: Shape = Shape.RAW
    undo: tuple[Callable[[Numbers], Numbers], ...] = ()  # approximate inverses, last step first
    curved: bool = False  # monotone on paper, but rounding may make it waver

    def raw(self, values: Any) -> Numbers:
        """Roughly the raw numbers that give `values`."""
        for undo in self.undo:
            values = undo(np.asarray(values, dtype=np.float64))
        return np.asarray(values, dtype=np.float64)


@dataclass
class Use:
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


class Lineage:
    """The features that `steps` make of `n_columns` raw columns."""

    def __init__(self, steps: Sequence[Any], n_columns: int) -> None:
        self.uses = [Use() for _ in range(n_columns)]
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
            raise _unmappable(f"{type(step).__name__}, which cannot be mapped back")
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
                made = [self._mapped(f, partial(np.multiply, 1 / (weight or 1))) for f in made]
            joined += made
        return joined

    def _mapped(
        self, feature: Feature, undo: Callable[[Numbers], Numbers], curved: bool = False
    ) -> Feature:
        self.dtype_bound = True
        if feature.shape in (Shape.STEPPED, Shape.ENCODED):
            return feature
        undone = (undo, *feature.undo)
        return Feature(feature.column, Shape.MONOTONE, undone, curved or feature.curved)

    def _scale(self, step: Any, features: list[Feature], curved: bool = False) -> list[Feature]:
        def undo(i: int, values: Numbers) -> Numbers:
            return np.asarray(step.inverse_transform(np.outer(values, [1.0] * len(features))))[:, i]

        return [self._mapped(f, partial(undo, i), curved) for i, f in enumerate(features)]

    def _function(self, step: Any, features: list[Feature]) -> list[Feature]:
        if step.func is None:
            return features
        if step.kw_args or not isinstance(step.func, np.ufunc) or step.func not in _INVERSES:
            name = getattr(step.func, "__name__", type(step.func).__name__)
            raise _unmappable(f"FunctionTransformer({name}), which is not known to be monotone")
        return [self._mapped(f, _INVERSES[step.func], curved=True) for f in features]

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

    def _stepped(self, feature: Feature, edges: Numbers) -> Feature:
        self.dtype_bound = True
        if feature.shape in (Shape.STEPPED, Shape.ENCODED):
            return feature
        edges = edges[np.isfinite(edges)]
        # Points beside the edges too, as a quantile map can jump over the middle of a bin.
        inside = edges[:-1] + np.outer([1e-6, 0.5, 1 - 1e-6], np.diff(edges))
        if len(edges) > 1:
            points = np.sort(feature.raw(np.append(edges, inside)))
            self.uses[feature.column].anchors += [points, (points[1:] + points[:-1]) / 2]
        return Feature(feature.column, Shape.STEPPED)

    def _bins(self, step: Any, features: list[Feature]) -> list[Feature]:
        widths = np.ones_like(step.n_bins_) if step.encode == "ordinal" else step.n_bins_
        stepped = map(self._stepped, features, step.bin_edges_)
        return [f for f, width in zip(stepped, widths, strict=True) for _ in range(width)]

    def _binarize(self, step: Any, features: list[Feature]) -> list[Feature]:
        return [self._stepped(feature, np.empty(0)) for feature in features]

    def _mark(self, step: Any, features: list[Feature]) -> None:
        self.dtype_bound = True
        if plain(step.missing_values) is None:
            return
        for feature in features:
            if feature.shape is Shape.MONOTONE:
                name = f"{type(step).__name__}(missing_values={step.missing_values!r})"
                raise _unmappable(f"{name} after arithmetic, so that its marker is not a raw value")
            if feature.shape is Shape.RAW:
                self.uses[feature.column].markers.append(step.missing_values)

    def _indicate(self, step: Any, features: list[Feature]) -> list[Feature]:
        self._mark(step, features)
        flagged = [features[i] for i in step.features_]
        if step.error_on_new:
            for feature in flagged:
                self.uses[feature.column].route.append("flagged")
        return [self._stepped(feature, np.empty(0)) for feature in flagged]

    def _impute(self, step: Any, features: list[Feature]) -> list[Feature]:
        self._mark(step, features)
        kept: list[Feature] = []
        for feature, fill in zip(features, step.statistics_, strict=True):
            if fill != fill and not step.keep_empty_features:  # a column with no values is dropped
                continue
            kept.append(feature)
            use = self.uses[feature.column]
            if use.fill is None and plain(step.missing_values) is None:
                if feature.shape is Shape.RAW:
                    use.fill = fill
                elif feature.shape is Shape.MONOTONE:
                    use.fill = float(f"{feature.raw([fill])[0]:.12g}")
        return kept + (self._indicate(step.indicator_, features) if step.add_indicator else [])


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


def _unmappable(step: str) -> TypeError:
    return TypeError(
        f"The pipeline has the step {step}; expected steps that turn each raw column into "
        "features of its own, such as scalers, encoders and imputers. To explain the transformed "
        "features instead:\n\n"
        "    front, trees = pipeline[:-1], pipeline[-1]\n"
        "    explainer = AdaWHIPS(trees).fit(front.transform(X_train))\n"
        "    explainer.explain(front.transform(X_test))"
    )
