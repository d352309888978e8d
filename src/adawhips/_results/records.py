"""Explanations as the kernels leave them, in arrays, and the objects made from those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import filled
from .._method.terms import Ready, bound_term
from .._models.predictor import Predictor
from ..explanation import Explanation
from ..rule import Rule
from ..term import Term
from .parts import Counterfactual, Figures, HoldoutFigures, Provenance, RowValue

Parts = tuple[Any, str, Rule, Figures, HoldoutFigures | None, tuple[Counterfactual, ...]]


@dataclass(frozen=True, eq=False)
class Context:
    """What the explanations from one explainer have in common."""

    classes: NDArray[Any]
    class_names: tuple[str, ...]
    prior: list[float]
    n_reference: int
    n_holdout: int | None
    has_outcomes: bool
    has_holdout_outcomes: bool
    provenance: Provenance
    predictor: Predictor | None  # None once loaded from JSON, where every term is ready-made

    @cached_property
    def labels(self) -> list[Any]:
        return list(self.classes)

    def bound(self, position: int, flags: int, threshold: float) -> Term:
        assert self.predictor is not None
        schema = self.predictor.schema
        return bound_term(
            schema.names[position], position, schema.columns[position].marker, flags, threshold
        )

    def space(self, m: int, n: int, label: int) -> Counterfactual:
        if label < 0:
            return Counterfactual(m, n, None, None)
        return filled(Counterfactual, (m, n, self.labels[label], self.class_names[label]))

    def parts(
        self,
        label: int,
        terms: Sequence[Term],
        spaces: Sequence[Sequence[int]],
        counts: Sequence[int],
    ) -> Parts:
        """An Explanation's fields up to its row's values.

        `counts` are m, n and observed, on the reference rows and then on the holdout rows.
        """
        n_classes, holdout = len(self.classes), None
        if self.n_holdout is not None:
            observed = counts[5] if self.has_holdout_outcomes else None
            holdout = HoldoutFigures(self.n_holdout, counts[3], counts[4], n_classes, observed)
        observed = counts[2] if self.has_outcomes else None
        return (
            self.labels[label],
            self.class_names[label],
            filled(Rule, (tuple(terms),)),
            filled(Figures, (self.n_reference, counts[0], counts[1], n_classes, observed)),
            holdout,
            tuple([self.space(*space) for space in spaces]),
        )


def _append(buffer: bytearray, records: NDArray[Any]) -> NDArray[Any]:
    """Returns a view of the records added. The buffer cannot grow again while that lives."""
    buffer += records.view(np.uint8).data
    return np.frombuffer(buffer, records.dtype, offset=len(buffer) - records.nbytes)


def runs(starts: NDArray[Any], sizes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The indices in some ranges, laid end to end, and the offsets of the ranges among them."""
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes), offsets


class Records(NamedTuple):
    """One record a row, and the rows' term records end to end."""

    rows: NDArray[Any]
    terms: NDArray[Any]
    ready: list[Ready]

    def term(self, record: tuple[Any, ...], context: Context) -> Term:
        threshold, _, position, flags, index = record[:5]
        return self.ready[index][0] if index >= 0 else context.bound(position, flags, threshold)

    def _row_value(self, record: tuple[Any, ...], context: Context) -> RowValue:
        _, value, position, _, index = record[:5]
        if index >= 0:
            return self.ready[index][1]
        if value == value:
            return filled(RowValue, (value, None))
        assert context.predictor is not None
        return RowValue(None, context.predictor.schema.columns[position].fill)

    def piece(self, start: int, stop: int) -> Records:
        """As `take`, but quick, for a run of at least one row."""
        rows = self.rows[start:stop].copy()
        first, last = rows[0].item(), rows[-1].item()
        rows["start"] -= first[1]
        return Records(rows, self.terms[first[1] : last[1] + last[2]], self.ready)

    def explanations(self, context: Context, index: Sequence[Any]) -> Iterator[Explanation]:
        """The rows as objects. Rows with the same rule and class share all that follows from it."""
        shared: dict[tuple[Any, ...], Parts] = {}
        all_terms = self.terms.tolist()
        for row, at in zip(self.rows.tolist(), index, strict=True):
            records, label, counts = all_terms[row[1] : row[1] + row[2]], row[3], row[5:11]
            key = label, counts, *[(record[0], record[2:]) for record in records]
            if (parts := shared.get(key)) is None:
                terms = [self.term(record, context) for record in records]
                spaces = [record[5:] for record in records]
                parts = shared[key] = context.parts(label, terms, spaces, counts)
            values = tuple([self._row_value(record, context) for record in records])
            rest = values, context.prior[label], row[0], context.provenance, at
            yield filled(Explanation, parts + rest)

    def take(self, which: NDArray[np.intp]) -> Records:
        rows = self.rows.take(which)
        terms, offsets = runs(rows["start"], rows["n_terms"])
        rows["start"] = offsets[:-1]
        return Records(rows, self.terms.take(terms), self.ready)

    @classmethod
    def concat(cls, parts: Iterable[Records]) -> Records:
        """Parts are taken one at a time, so that a long job never holds its results twice."""
        rest = iter(parts)
        first, second = next(rest), next(rest, None)
        if second is None:
            return first
        rows, terms = bytearray(), bytearray()
        further: list[Ready] = []
        for part in chain((first, second), rest):
            n_terms = len(terms) // part.terms.itemsize
            _append(rows, part.rows)["start"] += n_terms
            if part.ready is first.ready:
                _append(terms, part.terms)
            else:
                shift = (part.terms["term"] >= 0) * (len(first.ready) + len(further))
                _append(terms, part.terms)["term"] += shift
                further += part.ready
        return cls(
            np.frombuffer(rows, _core.DTYPES["ROW_RECORD"]),
            np.frombuffer(terms, _core.DTYPES["TERM_RECORD"]),
            first.ready + further,
        )


def records_of(
    explanations: Sequence[Explanation],
    provenance: Provenance,
    classes: Sequence[Any],
    class_names: Sequence[str],
) -> tuple[Records, Context]:
    """The arrays behind explanations that were read from JSON."""
    label_of = {name: label for label, name in enumerate(class_names)}
    prior = [0.0] * len(classes)
    rows: list[tuple[Any, ...]] = []
    terms: list[tuple[Any, ...]] = []
    ready: list[Ready] = []
    for one in explanations:
        if one.row_values is None or one.margin is None:
            raise ValueError("The batch has a rule without a row; expected explained rows only.")
        label = label_of[one.class_name]
        prior[label] = one.prior
        counts = [
            count
            for figures in (one.reference, one.holdout or Figures(0, 0, 0, 0))
            for count in (figures.n_covered, figures.n_agreeing, figures.n_observed or 0)
        ]
        rows.append((one.margin, len(terms), len(one.rule.terms), label, 0, *counts, 0))
        for term, value, space in zip(
            one.rule.terms, one.row_values, one.counterfactuals, strict=True
        ):
            usual = -1 if space.class_name is None else label_of[space.class_name]
            terms.append((0.0, 0.0, 0, 0, len(ready), space.n_covered, space.n_agreeing, usual))
            ready.append((term, value))
    reference = explanations[0].reference if explanations else Figures(0, 0, 0, 0)
    holdout = explanations[0].holdout if explanations else None
    context = Context(
        classes=np.array(classes, dtype=None if len({*map(type, classes)}) == 1 else object),
        class_names=tuple(class_names),
        prior=prior,
        n_reference=reference.n_rows,
        n_holdout=None if holdout is None else holdout.n_rows,
        has_outcomes=reference.n_observed is not None,
        has_holdout_outcomes=holdout is not None and holdout.n_observed is not None,
        provenance=provenance,
        predictor=None,
    )
    try:
        return Records(
            np.array(rows, _core.DTYPES["ROW_RECORD"]),
            np.array(terms, _core.DTYPES["TERM_RECORD"]),
            ready,
        ), context
    except OverflowError:
        raise ValueError("The batch has a count above 2**31, which no explainer gives.") from None
