"""Open the pickles of format 1, which name the modules and attributes that 0.1.0 had.

`register` puts something at each of those names. Where a class has gone, `Saved` collects the
attributes, and today's object is made from them.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from .... import _ensemble
from ...._models.readers import xgb
from ...._results.parts import Counterfactual, Figures, HoldoutFigures, Provenance, RowValue
from ...._results.status import Status
from ....explainer import AdaWHIPS
from ....explanation import Explanation
from ....explanations import Explanations
from ....rule import Rule
from ....summary import ClassSummary, CoveringRule, ListedRule, Summary
from ....term import Term
from . import batches, explainers, summaries
from .saved import Saved

_PARTS = (Counterfactual, Figures, HoldoutFigures, Provenance, RowValue)
_GONE: dict[str, dict[str, Any]] = {
    "_catalogue": {"Catalogue": Saved},
    "_columns": {"Schema": Saved},
    "_fitted": {"Sample": Saved, "_restore": explainers.fitted},
    "_labeller": {"Labeller": explainers.predictor},
    "_models._inputs": {"Labeller": Saved},
    "_models.xgb": {"_Margins": xgb.Margins},
    "_options": {"Options": Saved},
    "_parts": {"Status": Status} | {part.__name__: part for part in _PARTS},
    "_records": {"Context": Saved, "Records": batches.Records},
    "_table": {"Table": Saved},
}


def register() -> None:
    for path, members in _GONE.items():
        module = sys.modules[f"adawhips.{path}"] = ModuleType(f"adawhips.{path}", __doc__)
        vars(module).update(members)
    vars(_ensemble)["Reading"] = Saved
    # These classes remain. Pickle makes an empty one, and hands it the state that it had then.
    restorers: dict[Any, Any] = {
        AdaWHIPS: explainers.restore,
        Explanations: batches.restore,
        ListedRule: summaries.restore_rule,
        CoveringRule: summaries.restore_rule,
        ClassSummary: summaries.restore_class,
        **dict.fromkeys((*_PARTS, Explanation, Rule, Summary, Term), _restore_fields),
    }
    for kind, restore in restorers.items():
        kind.__setstate__ = restore


def _restore_fields(instance: Any, values: list[Any]) -> None:
    """The fields that have come since stand last, and take their defaults."""
    type(instance).__init__(instance, *values)
