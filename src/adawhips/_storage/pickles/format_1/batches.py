"""The batches of format 1, which held a record for each row and for each of its terms."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._results.catalogue import Catalogue
from ...._results.context import Context
from ...._results.parts import RowValue
from ....explanations import Explanations
from ....term import Term
from ..registry import KINDS
from .saved import Saved, rebuilt

_COUNTS = ("label", "m", "n", "observed", "holdout_m", "holdout_n", "holdout_observed")
# A bound's flags: it is a `>`; gaps pass; the column's marker passes; that marker occurs.
_RIGHT, _MISSING, _MARKER, _MARKED = 1, 2, 4, 8


class Records(NamedTuple):
    rows: NDArray[Any]
    terms: NDArray[Any]  # the rows' terms end to end: bounds, or places in `ready`
    ready: list[tuple[Term, RowValue]]


def restore(batch: Explanations, state: dict[str, Any]) -> None:
    records, table = state["_records"], state["_table"]
    context, n_rows = _context(state["_context"]), len(records.rows)
    offsets = np.append(records.rows["start"], len(records.terms))
    fields = {
        "context": context,
        "catalogue": _catalogue(records, offsets, context),
        "index": state["index"],
        "margin": records.rows["margin"].copy(),
        "unfamiliar": np.full(n_rows, None),
        "probabilities": None,
        "table": None if table is None else rebuilt("table", table),
        "frame": state["_frame"],
        "row_values": _row_values(records, offsets) if table is None else None,
        "n_jobs": state["_n_jobs"],
    }
    vars(batch).update(vars(KINDS["batch"].build(fields)))


def _context(saved: Saved) -> Context:
    if not hasattr(saved, "migrated"):  # batches that shared it must still, to be joined
        unknown = [None] * len(saved.classes)
        saved.migrated = rebuilt(
            "context",
            saved,
            n_simulated=None,
            outcome_counts=unknown if saved.has_outcomes else None,
            holdout_outcome_counts=unknown if saved.has_holdout_outcomes else None,
            predictor=saved.labeller,
        )
    return saved.migrated


def _catalogue(records: Records, offsets: NDArray[Any], context: Context) -> Catalogue:
    @cache
    def term(place: int, position: int, flags: int, threshold: float) -> Term:
        if place >= 0:
            return records.ready[place][0]
        assert context.predictor is not None
        schema = context.predictor.schema
        name, marker = schema.names[position], schema.columns[position].marker
        return _bound(name, position, marker, flags, threshold)

    rows, terms = records.rows, records.terms
    fields = {
        "terms": [term(*one) for one in terms[["term", "column", "flags", "threshold"]].tolist()],
        "term_ids": np.arange(len(terms), dtype=np.int64),
        "offsets": offsets,
        "spaces": np.column_stack([terms["m"], terms["n"], terms["label"]]).astype(np.int64),
        "counts": {name: rows[name] for name in _COUNTS},
        "rule_of_row": np.arange(len(rows), dtype=np.int64),
    }
    return KINDS["catalogue"].build(fields).distinct()


def _bound(name: str, position: int, marker: float | None, flags: int, threshold: float) -> Term:
    right, missing = bool(flags & _RIGHT), bool(flags & _MISSING)
    exception = None
    if marker is not None and flags & _MARKED:
        as_a_number = (marker > threshold) == right
        exception = None if bool(flags & _MARKER) == as_a_number else marker
    if math.isfinite(threshold):
        return Term(name, ">" if right else "<=", threshold, missing, exception, position)
    op = "not in" if right == (threshold < 0) else "in"
    return Term(name, op, (), missing, exception, position)


def _row_values(records: Records, offsets: NDArray[Any]) -> NDArray[Any]:
    """Of a batch that was read from JSON, in which every term is in `ready`."""
    values = [records.ready[place][1] for place in records.terms["term"].tolist()]
    per_row = (tuple(values[start:stop]) for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(per_row, dtype=object, count=len(records.rows))
