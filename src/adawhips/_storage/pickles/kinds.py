"""The kinds of object that a file can hold, and the fields that are saved of each.

The names in this table are the format. A new field needs only a default in its class, for the
files that lack it. Whatever is not listed is worked out again on loading.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._data.schema import Schema
from ..._data.table import Table
from ..._ensemble import Column, Ensemble, ModelTrees
from ..._method.fitted import Fitted, Sample
from ..._method.options import Options
from ..._models.predictor import Predictor
from ..._models.readers import xgb
from ..._models.readers.inputs import LibraryPredict
from ..._results.parts import Counterfactual, Figures, HoldoutFigures, Provenance, RowValue
from ..._runtime.chunks import n_threads
from ...explainer import AdaWHIPS
from ...rule import Rule
from ...term import Term


@dataclass(frozen=True)
class Kind:
    """Each field is an attribute of the object and an argument of its class, unless said here."""

    cls: type
    fields: tuple[str, ...]
    getters: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    make: Callable[..., Any] | None = None
    checked: bool = True  # by a checksum, which would cost a small result more than saving it does

    def read(self, instance: Any) -> dict[str, Any]:
        return {
            name: self.getters[name](instance) if name in self.getters else getattr(instance, name)
            for name in self.fields
        }

    def build(self, fields: dict[str, Any]) -> Any:
        return (self.make or self.cls)(**fields)


def _arguments(cls: type) -> tuple[str, ...]:
    return tuple(name for name in inspect.signature(cls).parameters if name != "threads")


def _kind(cls: type, **options: Any) -> Kind:
    return Kind(cls, _arguments(cls), **options)


def _explainer(fitted: Fitted | None, **arguments: Any) -> AdaWHIPS:
    explainer = AdaWHIPS(**arguments)
    explainer._state = fitted
    return explainer


KINDS = {
    "explainer": Kind(
        AdaWHIPS,
        (*_arguments(AdaWHIPS), "fitted"),
        {"fitted": lambda explainer: explainer._state},
        _explainer,
        checked=False,
    ),
    "fitted state": _kind(
        Fitted,
        getters={"class_names": lambda fitted: fitted.context.class_names},
        make=lambda **fields: Fitted(**fields, threads=n_threads(None)),
    ),
    "options": _kind(Options),
    "sample": _kind(Sample),
    "table": _kind(Table),
    "predictor": _kind(Predictor, getters={"outdated": lambda model: model._is_outdated()}),
    "schema": _kind(Schema),
    "model trees": _kind(ModelTrees),
    "ensemble": _kind(Ensemble),
    "column": _kind(Column),
    "library predict": _kind(LibraryPredict),
    "xgboost margins": _kind(xgb._Margins),
    "rule": _kind(Rule, checked=False),
    "term": _kind(Term, checked=False),
    "figures": _kind(Figures, checked=False),
    "holdout figures": _kind(HoldoutFigures, checked=False),
    "counterfactual": _kind(Counterfactual, checked=False),
    "row value": _kind(RowValue, checked=False),
    "provenance": _kind(Provenance, checked=False),
}
