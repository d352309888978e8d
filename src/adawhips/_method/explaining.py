"""The run of the kernels over a table, and what a batch or a single explanation makes of it."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.source import Source
from .._data.table import Table
from .._models.predictor import Labels, Predictor
from .._results.batch_data import Explained
from .._results.context import RuleParts
from .._results.parts import Unfamiliar
from .._results.row_values import row_value
from .._runtime.chunks import chunks
from .fitted import Fitted
from .found import Found, RuleRecords

_CALLS = itertools.count()


def explain_rows(
    fitted: Fitted, source: Source, table: Table, threads: int, progress: bool | None
) -> Explained:
    found = _find(fitted, source, table, threads, progress)
    rows, namer, context = found.rows, fitted.namer, fitted.context
    listed, own, rule_of_row = fitted.listed, found.own, rows["rule"].copy()
    unfamiliar = np.full(len(rows), None)
    for row in np.flatnonzero(rows["unfamiliar"] >= 0).tolist():
        unfamiliar[row] = _unfamiliar(fitted, rows["unfamiliar"][row])
    # A copy, for `summary(by=...)`: the caller may go on to change the frame.
    frame = source.take(np.arange(len(table))).native if source.is_frame else None
    return Explained(
        index=source.native.index if source.is_pandas else np.arange(len(table)),
        class_index=rows["label"].astype(np.int64),
        margin=np.where(context.provenance.stand_in, np.nan, rows["margin"]),
        unfamiliar=unfamiliar,
        catalogue=lambda: namer.catalogue(listed.joined(own), rule_of_row, context),
        probabilities=_probabilities(fitted.predictor, source, table, found),
        table=table,
        frame=frame,
    )


def explain_row(fitted: Fitted, kind: Any, source: Source, table: Table, index: Any) -> Any:
    """The explanation of a table's one row, as `kind`, without the cost of a batch."""
    found = _find(fitted, source, table, 1, False)
    context, schema = fitted.context, fitted.predictor.schema
    margin, _, is_doubtful, rule, unfamiliar = found.rows[0].item()
    parts = _rule_parts(fitted, found.own, rule)
    row = table.dense(slice(1))[0]
    positions = [term.position for term in parts.first[2].terms]
    flagged = np.array([is_doubtful != 0])
    probabilities = fitted.predictor.probabilities(source, table, found.scores, flagged)
    return context.explanation(
        kind,
        parts,
        tuple([row_value(table, schema, at, float(row[at])) for at in positions]),
        None if context.provenance.stand_in else margin,
        index,
        None if unfamiliar < 0 else _unfamiliar(fitted, unfamiliar),
        None if probabilities is None else tuple(probabilities[0].tolist()),
    )


def _rule_parts(fitted: Fitted, own: RuleRecords, rule: int) -> RuleParts:
    if rule >= len(fitted.listed.rules):
        return fitted.namer.rule_parts(own, rule - len(fitted.listed.rules), fitted.context)
    if rule not in fitted.listed_parts:
        fitted.listed_parts[rule] = fitted.namer.rule_parts(fitted.listed, rule, fitted.context)
    return fitted.listed_parts[rule]


def _unfamiliar(fitted: Fitted, code: int) -> Unfamiliar:
    return Unfamiliar(fitted.predictor.schema.names[code >> 1], bool(code & 1))


def _probabilities(
    predictor: Predictor, source: Source, table: Table, found: Found
) -> Callable[[], NDArray[np.float64] | None]:
    """From the walk at once; from a model that must be asked, only if they come to be used."""
    scores, flagged = found.scores, found.rows["doubtful"] != 0
    if predictor.reading.trees_decide:
        known = predictor.probabilities(source, table, scores, flagged)
        return lambda: known
    rows = source.take(np.arange(len(table)))  # a copy

    def ask() -> NDArray[np.float64] | None:
        if predictor.is_outdated():
            text = "The model changed after explain, so the rows' probabilities are unknown."
            warnings.warn(text, stacklevel=4)
            return None
        return predictor.probabilities(rows, table, scores, flagged)

    return ask


def _find(
    fitted: Fitted, source: Source, table: Table, threads: int, progress: bool | None
) -> Found:
    """Explain the trees' own decisions, and again those rows on which the model overrules them."""
    predictor = fitted.predictor
    if not predictor.walk_decides(source):
        return _run(fitted, table, predictor.ask_model(source, table, None), threads, progress)
    found = _run(fitted, table, None, threads, progress)
    walked = found.rows["label"]
    labels = predictor.confirm(source, table, walked, found.rows["doubtful"] != 0)
    if labels is walked or not len(wrong := np.flatnonzero(labels != walked)):
        return found
    again = _run(fitted, table.take(wrong), labels[wrong], threads, False)
    rows, _, own = Found.concat([found, again], len(fitted.listed.rules))
    rows[wrong] = rows[len(table) :]
    return Found(rows[: len(table)], found.scores, own)


def _run(
    fitted: Fitted, table: Table, labels: Labels | None, threads: int, progress: bool | None
) -> Found:
    call = next(_CALLS)

    def explain(rows: slice) -> Found:
        given = None if labels is None else labels[rows]
        found, scores, *own = fitted.engine.explain(
            table.dense(rows), given, fitted.book, threads, call
        )
        return Found(found, scores, RuleRecords(*own))

    with closing(chunks(len(table), threads, table.dense_bytes_per_row, progress)) as pieces:
        return Found.concat([*map(explain, pieces)], len(fitted.listed.rules))
