"""The distinct terms and rules of a batch, so that each is built, printed and counted once."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np

from .. import _core
from .._syntax.printer import AND, EMPTY, forms_interval, interval_text, term_text
from ..term import Term
from .records import Context, Records, runs


class Catalogue:
    """Rule r has the terms term_ids[offsets[r]:offsets[r + 1]]; row i has rule rule_of_row[i]."""

    def __init__(self, records: Records, context: Context) -> None:
        found, rows = records.terms, records.rows
        bounds = found["term"] < 0
        keys = np.empty((len(found), 2), dtype=np.int64)
        keys[:, 0] = np.where(bounds, found["threshold"].view(np.int64), found["term"])
        keys[:, 1] = np.where(bounds, found["column"].astype(np.int64) << 8 | found["flags"], -1)
        kinds, first = _core.distinct_runs(
            np.arange(0, keys.size + 1, 2, dtype=np.int64), keys.ravel()
        )
        index: dict[Term, int] = {}
        ids = [
            index.setdefault(records.term(record, context), len(index))
            for record in found.take(first).tolist()
        ]
        self.terms: list[Term] = list(index)
        term_ids = np.array(ids, dtype=np.int64)[kinds]
        self.rule_of_row, first = _core.distinct_runs(
            np.append(rows["start"], len(found)), term_ids
        )
        taken, self.offsets = runs(rows["start"][first], rows["n_terms"][first])
        self.term_ids = term_ids[taken]

    @cached_property
    def texts(self) -> list[str]:
        terms, ids = self.terms, self.term_ids
        pieces = np.array([*map(term_text, terms)], dtype=object)[ids]
        # Only neighbours on one column can form an interval.
        features: dict[str, int] = {}
        column = np.array([features.setdefault(t.feature, len(features)) for t in terms], int)[ids]
        paired = np.append(False, column[1:] == column[:-1])
        paired[self.offsets[self.offsets < len(ids)]] = False
        kept = np.ones(len(ids), dtype=np.bool_)
        uppers = np.flatnonzero(paired)
        intervals: dict[tuple[int, int], str | None] = {}
        for at, pair in zip(
            uppers.tolist(),
            zip(ids[uppers - 1].tolist(), ids[uppers].tolist(), strict=True),
            strict=True,
        ):
            if pair not in intervals:
                lower, upper = terms[pair[0]], terms[pair[1]]
                intervals[pair] = (
                    interval_text(lower, upper) if forms_interval(lower, upper) else None
                )
            if intervals[pair] is not None:
                pieces[at - 1], kept[at] = intervals[pair], False
        listed = pieces[kept].tolist()
        offsets = np.append(0, np.cumsum(kept))[self.offsets].tolist()
        return [AND.join(listed[a:b]) or EMPTY for a, b in pairwise(offsets)]
