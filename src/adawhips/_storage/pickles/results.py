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
from .kind import Kind

_FIGURES = "n_rows n_covered n_agreeing n_classes n_observed n_observed_in_all"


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
        "context catalogue n_jobs index margin unfamiliar probabilities table frame row_values",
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
    "context": Kind(
        Context,
        "classes class_names prior n_reference n_holdout n_simulated outcome_counts "
        "holdout_outcome_counts provenance predictor",
    ),
    "catalogue": Kind(
        Catalogue,
        "terms term_ids offsets spaces counts rule_of_row",
        getters={"counts": _count_columns},
        make=_catalogue,
    ),
    "evaluation": Kind(Evaluation, "precision coverage stability n_covered n_agreeing"),
    "explanation": Kind(
        Explanation,
        "prediction class_name rule reference holdout counterfactuals row_values prior margin "
        "provenance index estimate unfamiliar probabilities class_names",
        checked=False,
    ),
    "rule": Kind(Rule, "terms", checked=False),
    "term": Kind(Term, "feature op value missing exception position", checked=False),
    "figures": Kind(Figures, _FIGURES, checked=False),
    "holdout figures": Kind(HoldoutFigures, _FIGURES, checked=False),
    "counterfactual": Kind(
        Counterfactual, "n_covered n_agreeing prediction class_name", checked=False
    ),
    "row value": Kind(RowValue, "value imputed", checked=False),
    "provenance": Kind(
        Provenance,
        "version options model_fingerprint reference_fingerprint hidden_features stand_in",
        checked=False,
    ),
    "estimate": Kind(Estimate, "n_rows n_covered n_agreeing precision", checked=False),
    "unfamiliar": Kind(Unfamiliar, "feature missing", checked=False),
    "summary": Kind(Summary, "rows classes features subgroup subgroups notes", checked=False),
    "class summary": Kind(
        ClassSummary,
        "prediction class_name n_rows rules left_over features weak_rules n_weak_rules "
        "weak_rows n_usual",
        checked=False,
    ),
    "listed rule": Kind(
        ListedRule, "rule n_explained status reference holdout expected_precision", checked=False
    ),
    "covering rule": Kind(
        CoveringRule,
        "rule n_explained status reference holdout expected_precision n_covered n_agreeing n_new",
        checked=False,
    ),
    "examples": Kind(Examples, "explanation agreeing disagreeing across", checked=False),
    "example": Kind(Example, "position index values prediction distance", checked=False),
    "answer": Kind(
        Answer,
        "found changes distance prediction new_prediction prediction_name new_prediction_name",
        checked=False,
    ),
    "change": Kind(Change, "old new", checked=False),
    "status": Kind(Status, "value", checked=False),
    "date": Kind(Date, "days", {"days": float}, lambda days: Date(days), checked=False),
}
