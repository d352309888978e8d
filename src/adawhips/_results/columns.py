"""A batch as the columns of a table: a row for each explanation, or for each of its terms."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.dates import Date
from . import figures
from .batch_data import BatchData

Columns = dict[str, NDArray[Any]]


def rule_columns(batch: BatchData[Any]) -> Columns:
    """Holdout figures come first, then the estimate, then the figures on the reference rows."""
    context, catalogue = batch._context, batch._catalogue
    by_rule: Columns = {"rule": np.array(catalogue.texts, object), "n_terms": catalogue.n_terms}
    if context.n_holdout is not None:
        by_rule |= _figures(batch, "holdout_", context.n_holdout, context.holdout_outcome_counts)
    by_rule["expected_precision"] = catalogue.counts["expected"]
    by_rule |= _figures(batch, "", context.n_reference, context.outcome_counts)
    columns = {"prediction": batch.predictions}
    columns |= {name: values[catalogue.rule_of_row] for name, values in by_rule.items()}
    columns |= {"prior": batch.prior, "margin": batch.margin, "status": batch.status}
    if (probabilities := batch.probabilities) is not None:
        columns["probability"] = probabilities[np.arange(len(batch)), batch.class_index]
    if (threshold := batch.provenance.options.get("threshold")) is not None:
        columns["threshold"] = np.full(len(batch), threshold)
    return columns


def _figures(batch: BatchData[Any], prefix: str, n_rows: int, outcome_counts: Any) -> Columns:
    counts = batch._catalogue.counts
    m, n, observed = (counts[prefix + name] for name in ("m", "n", "observed"))
    found = {"precision": figures.share_or_nan(n, m)}
    if prefix:
        pairs, pair = np.unique(m << 32 | n, return_inverse=True)  # intervals are slow
        low, high = figures.interval(pairs & 0xFFFFFFFF, pairs >> 32)
        found |= {"precision_low": low[pair], "precision_high": high[pair]}
    found["coverage"] = figures.coverage(m, n_rows)
    found["stability"] = figures.stability(n, m, len(batch.classes))
    found |= {"n_covered": m, "n_agreeing": n}
    if outcome_counts is not None:
        found["outcome_rate"] = figures.share_or_nan(observed, m)
        found["base_rate"] = np.array(outcome_counts, dtype=np.float64)[counts["label"]] / n_rows
    return {prefix + name: values for name, values in found.items()}


def term_columns(batch: BatchData[Any]) -> Columns:
    """Each row's terms, the most negative contrast first. `row` is its position in the batch."""
    catalogue, everything = batch._catalogue, slice(None)
    slots, offsets = batch._slots(everything)
    row = np.repeat(np.arange(len(batch)), np.diff(offsets))
    m, n, _ = catalogue.spaces[slots].T
    contrast = (
        figures.share_or_nan(n, m) - figures.share_or_nan(batch.n_agreeing, batch.n_covered)[row]
    )
    order = np.lexsort((contrast, row))  # NaN sorts last
    ids = catalogue.term_ids[slots[order]]
    values = [cell.value for cells in batch._row_values(everything) for cell in cells]
    kinds = {*map(type, values)}
    if Date in kinds:  # which pandas would show as a number of days
        values = [str(value) if isinstance(value, Date) else value for value in values]
    are_numbers = kinds <= {float, type(None)}
    return {
        "row": row,
        "prediction": batch.predictions[row],
        "rank": np.arange(len(row)) - offsets[row] + 1,
        "term": np.array(catalogue.term_texts, dtype=object)[ids],
        "feature": np.array([term.feature for term in catalogue.terms], dtype=object)[ids],
        "value": np.array(values, dtype=np.float64 if are_numbers else object)[order],
        "contrast": contrast[order],
        "n_reversed": m[order],
        "status": batch.status[row],
    }
