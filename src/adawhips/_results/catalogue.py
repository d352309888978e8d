"""The distinct terms and rules of a batch, so that each is built, printed and counted once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.grouping import runs
from .._syntax.printer import rule_text, term_text
from ..term import Term
from .context import Context, RuleCounts, RuleParts


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Row i has rule `rule_of_row[i]`, whose terms are `term_ids[offsets[r]:offsets[r + 1]]`.

    A rule is listed once for each class that it explains, and for each order of its terms.
    """

    terms: list[Term]
    term_ids: NDArray[np.int64]
    offsets: NDArray[np.int64]
    spaces: NDArray[np.int64]  # beside term_ids: m, n and usual class of its counterfactual space
    counts: NDArray[Any]  # per rule, of dtype RULE_COUNTS
    rule_of_row: NDArray[np.int64]

    def distinct(self) -> Catalogue:
        """Without the rules and terms that no row has, and with equal ones listed once."""
        used, of_row = np.unique(self.rule_of_row, return_inverse=True)
        slots, offsets = runs(self.offsets[used], self.n_terms[used])
        listed, of_slot = np.unique(self.term_ids[slots], return_inverse=True)
        index: dict[Term, int] = {}
        ids = [index.setdefault(self.terms[at], len(index)) for at in listed.tolist()]
        term_ids = np.array(ids, dtype=np.int64)[of_slot]
        labelled = np.insert(term_ids, offsets[:-1], self.counts["label"][used])
        numbers, first = _core.distinct_runs(offsets + np.arange(len(offsets)), labelled)
        kept, offsets = runs(offsets[first], np.diff(offsets)[first])
        spaces, counts = self.spaces[slots[kept]], self.counts[used[first]]
        return Catalogue(list(index), term_ids[kept], offsets, spaces, counts, numbers[of_row])

    @classmethod
    def concat(cls, parts: Sequence[Catalogue]) -> Catalogue:
        def shifted(arrays: list[NDArray[Any]], sizes: list[int]) -> NDArray[Any]:
            starts = np.cumsum([0, *sizes[:-1]])
            return np.concatenate([a + start for a, start in zip(arrays, starts, strict=True)])

        return cls(
            [term for part in parts for term in part.terms],
            shifted([part.term_ids for part in parts], [len(part.terms) for part in parts]),
            np.append(0, np.cumsum(np.concatenate([part.n_terms for part in parts]))),
            np.concatenate([part.spaces for part in parts]),
            np.concatenate([part.counts for part in parts]),
            shifted([part.rule_of_row for part in parts], [len(part.counts) for part in parts]),
        ).distinct()

    @cached_property
    def n_terms(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @cached_property
    def same_rule(self) -> NDArray[np.int64]:
        """For each rule, the first one with the same class and terms, in whatever order."""
        rule = np.repeat(np.arange(len(self.counts)), self.n_terms)
        in_order = self.term_ids[np.lexsort((self.term_ids, rule))]
        labelled = np.insert(in_order, self.offsets[:-1], self.counts["label"])
        numbers, first = _core.distinct_runs(self.offsets + np.arange(len(self.offsets)), labelled)
        return first[numbers]

    @cached_property
    def term_texts(self) -> list[str]:
        return [*map(term_text, self.terms)]

    @cached_property
    def texts(self) -> list[str]:
        ids = self.term_ids.tolist()
        terms, texts = [self.terms[at] for at in ids], [self.term_texts[at] for at in ids]
        return [rule_text(terms[a:b], texts[a:b]) for a, b in pairwise(self.offsets.tolist())]

    @cached_property
    def _parts(self) -> dict[int, RuleParts]:
        return {}

    def parts(self, rule: int, context: Context) -> RuleParts:
        """A rule's objects, which all its rows share."""
        if (made := self._parts.get(rule)) is None:
            own = slice(*self.offsets[rule : rule + 2].tolist())
            terms = [self.terms[at] for at in self.term_ids[own].tolist()]
            counts = RuleCounts(*self.counts[rule].item())
            made = self._parts[rule] = context.rule_parts(terms, self.spaces[own].tolist(), counts)
        return made
