"""What is saved of results. A batch keeps nothing of any row but its own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._data.dates import Date
from ..._data.privacy import trimmed_frame, trimmed_index, trimmed_table
from ..._data.table import Table
from ..._results.answer import Answer, Change
from ..._results.batch_data import Evaluation, Explained
from ..._results.catalogue import Catalogue
from ..._results.context import RULE_COUNTS, Context
from ..._results.parts import (
    Counterfactual,
    Estimate,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Unfamiliar,
)
from ..._results.status import Status
from ...examples import Example, Examples
from ...explanation import Explanation
from ...explanations import Explanations
from ...rule import Rule
from ...summary import ClassSummary, CoveringRule, ListedRule, Summary
from ...term import Term
from .kind import Kind, kind


def _table(batch: Explanations) -> Table | None:
    table = batch._rows.table
    return None if table is None else trimmed_table(table, batch._predictor().schema.columns)


def _batch(
    context: Context, catalogue: Catalogue, probabilities: Any, n_jobs: int | None, **rows: Any
) -> Explanations:
    explained = Explained(
        class_index=catalogue.counts["label"][catalogue.rule_of_row],
        catalogue=lambda: catalogue,
        probabilities=lambda: probabilities,
        **rows,
    )
    return Explanations(explained, context, n_jobs)


def _count_columns(catalogue: Catalogue) -> dict[str, NDArray[Any]]:
    return {name: catalogue.counts[name] for name in RULE_COUNTS.names or ()}


def _catalogue(counts: dict[str, NDArray[Any]], **fields: Any) -> Catalogue:
    records = np.zeros(len(counts["label"]), RULE_COUNTS)
    records["expected"] = np.nan
    for name, column in counts.items():
        records[name] = column
    return Catalogue(counts=records, **fields)


KINDS = {
    "batch": Kind(
        Explanations,
        (
            *("context", "catalogue", "n_jobs", "index", "margin", "unfamiliar"),
            *("probabilities", "table", "frame", "row_values"),
        ),
        {
            "context": lambda batch: batch._context,
            "catalogue": lambda batch: batch._catalogue,
            "n_jobs": lambda batch: batch._n_jobs,
            "index": lambda batch: trimmed_index(batch.index),
            "unfamiliar": lambda batch: batch._rows.unfamiliar,
            "table": _table,
            "frame": lambda batch: trimmed_frame(batch._rows.frame),
            "row_values": lambda batch: batch._rows.row_values,
        },
        _batch,
    ),
    "context": kind(Context),
    "catalogue": kind(Catalogue, getters={"counts": _count_columns}, make=_catalogue),
    "evaluation": kind(Evaluation),
    "explanation": kind(Explanation, checked=False),
    "rule": kind(Rule, checked=False),
    "term": kind(Term, checked=False),
    "figures": kind(Figures, checked=False),
    "holdout figures": kind(HoldoutFigures, checked=False),
    "counterfactual": kind(Counterfactual, checked=False),
    "row value": kind(RowValue, checked=False),
    "provenance": kind(Provenance, checked=False),
    "estimate": kind(Estimate, checked=False),
    "unfamiliar": kind(Unfamiliar, checked=False),
    "summary": kind(Summary, checked=False),
    "class summary": kind(ClassSummary, checked=False),
    "listed rule": kind(ListedRule, checked=False),
    "covering rule": kind(CoveringRule, checked=False),
    "examples": kind(Examples, checked=False),
    "example": kind(Example, checked=False),
    "answer": kind(Answer, checked=False),
    "change": kind(Change, checked=False),
    "status": Kind(Status, ("value",), checked=False),
    "date": Kind(Date, ("days",), {"days": float}, lambda days: Date(days), checked=False),
}
