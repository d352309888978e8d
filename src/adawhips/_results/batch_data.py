"""What the explanations of many rows hold, as arrays, and the figures that follow from them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, ClassVar, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .._data.bitsets import Bits
from .._data.grouping import runs
from .._data.source import Source
from .._data.table import Table
from .._ensemble import Level
from .._models.predictor import Predictor
from . import figures
from .catalogue import Catalogue
from .context import Context
from .explanation_data import ExplanationData
from .parts import Provenance, RowValue
from .row_values import row_values
from .status import Evidence, statuses_of

Integers = NDArray[np.int64]
Shares = NDArray[np.float64]
Item = TypeVar("Item", bound=ExplanationData)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each rule's figures on some other rows."""

    precision: Shares
    coverage: Shares
    stability: Shares
    n_covered: Integers
    n_agreeing: Integers


@dataclass(frozen=True, eq=False)
class Explained:
    """What a batch holds for each of its rows."""

    index: Any
    class_index: Integers
    margin: Shares  # NaN where there is none
    unfamiliar: NDArray[Any]  # objects: an Unfamiliar, or None
    # These two are worked out on first use, which many batches never come to.
    catalogue: Callable[[], Catalogue]
    probabilities: Callable[[], Shares | None]
    table: Table | None = None  # None once loaded from JSON
    frame: Any = None  # a copy of the user's own, if the rows came as a frame
    row_values: NDArray[Any] | None = None  # objects: a tuple a row. Only where there is no table.


class BatchData(Sequence[Item]):
    """The data of `Explanations`, without its exports."""

    _item: ClassVar[type[ExplanationData]] = ExplanationData
    index: Any  # the frame's own, or the rows' positions; as in pandas, not Sequence's method

    def __init__(self, rows: Explained, context: Context, n_jobs: int | None = None) -> None:
        self._rows, self._context, self._n_jobs = rows, context, n_jobs
        self._table, self._frame = rows.table, rows.frame
        self.index = rows.index

    def __len__(self) -> int:
        return len(self._rows.class_index)

    @overload
    def __getitem__(self, key: int) -> Item: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any]) -> Self: ...
    def __getitem__(self, key: Any) -> Item | Self:
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(f"There is no row {key} in a batch of {len(self)}.")
            row = operator.index(key) % len(self)
            return self._objects(slice(row, row + 1))[0]
        rows = np.arange(len(self))[key]
        if rows.ndim != 1:
            raise IndexError("Expected a position, a slice, or a list of positions or booleans.")
        own, probabilities = self._rows, self.probabilities
        catalogue = replace(self._catalogue, rule_of_row=self._catalogue.rule_of_row[rows])
        probabilities = None if probabilities is None else probabilities[rows]
        taken = Explained(
            self.index[rows],
            own.class_index[rows],
            own.margin[rows],
            own.unfamiliar[rows],
            catalogue.distinct,
            lambda: probabilities,
            None if own.table is None else own.table.take(rows),
            None if own.frame is None else Source(own.frame).take(rows).native,
            None if own.row_values is None else own.row_values[rows],
        )
        return type(self)(taken, self._context, self._n_jobs)

    def __iter__(self) -> Iterator[Item]:
        for start in range(0, len(self), 2**12):
            yield from self._objects(slice(start, start + 2**12))

    def _objects(self, rows: slice) -> list[Item]:
        context, catalogue, probabilities = self._context, self._catalogue, self.probabilities
        rules = catalogue.rule_of_row[rows].tolist()
        parts = {rule: catalogue.parts(rule, context) for rule in set(rules)}
        fields = (
            map(parts.__getitem__, rules),
            self._row_values(rows),
            [margin if margin == margin else None for margin in self._rows.margin[rows].tolist()],
            self.index[rows].tolist(),
            self._rows.unfamiliar[rows].tolist(),
            [None] * len(rules)
            if probabilities is None
            else zip(*probabilities[rows].T.tolist(), strict=True),
        )
        return [*map(context.explanation, repeat(self._item), *fields)]

    def _slots(self, rows: slice) -> tuple[NDArray[np.intp], Integers]:
        """Where the terms of these rows are in the catalogue, end to end, and each row's offset."""
        rules = self._catalogue.rule_of_row[rows]
        return runs(self._catalogue.offsets[rules], self._catalogue.n_terms[rules])

    def _row_values(self, rows: slice) -> list[tuple[RowValue, ...]]:
        """For each of these rows, its values in the columns of its rule's terms."""
        if self._rows.row_values is not None:
            return self._rows.row_values[rows].tolist()
        assert self._table is not None
        slots, offsets = self._slots(rows)
        row_of_slot = np.repeat(np.arange(*rows.indices(len(self))), np.diff(offsets))
        positions = self._term_positions[self._catalogue.term_ids[slots]]
        values = row_values(self._table, self._predictor().schema, row_of_slot, positions)
        return [tuple(values[a:b]) for a, b in pairwise(offsets.tolist())]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} rows>"

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self._rows.catalogue()

    def _counts(self, field: str) -> NDArray[Any]:
        """One field of RULE_COUNTS for every row."""
        return self._catalogue.counts[field][self._catalogue.rule_of_row]

    @property
    def classes(self) -> NDArray[Any]:
        return self._context.classes

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._context.class_names

    @property
    def provenance(self) -> Provenance:
        return self._context.provenance

    @property
    def class_index(self) -> Integers:
        """Each prediction's position in `classes`."""
        return self._rows.class_index.astype(np.int64)

    @property
    def predictions(self) -> NDArray[Any]:
        return self.classes[self._rows.class_index]

    @cached_property
    def probabilities(self) -> Shares | None:
        """The model's `predict_proba`: a row for each explanation. None if the model has none."""
        found = self._rows.probabilities()
        if found is not None:
            found.flags.writeable = False  # the explanations are made from it
        return found

    @property
    def expected_precision(self) -> Shares:
        """The precision to expect on new rows, estimated on simulated ones. NaN if unknown."""
        return self._counts("expected")

    @property
    def n_terms(self) -> Integers:
        return self._catalogue.n_terms[self._catalogue.rule_of_row]

    @property
    def n_covered(self) -> Integers:
        return self._counts("m")

    @property
    def n_agreeing(self) -> Integers:
        return self._counts("n")

    @property
    def precision(self) -> Shares:
        return figures.precision(self.n_agreeing, self.n_covered)

    @property
    def coverage(self) -> Shares:
        return figures.coverage(self.n_covered, self._context.n_reference)

    @property
    def stability(self) -> Shares:
        return figures.stability(self.n_agreeing, self.n_covered, len(self.classes))

    @property
    def prior(self) -> Shares:
        return np.array(self._context.prior)[self._rows.class_index]

    @property
    def margin(self) -> Shares:
        return self._rows.margin.copy()

    @property
    def status(self) -> NDArray[Any]:
        """The value of each explanation's `Status`."""
        return statuses_of(
            Evidence(
                self.provenance.options["target_stability"],
                len(self.classes),
                self.prior,
                self.n_terms,
                self._rows.unfamiliar.astype(np.bool_),
                self.n_covered,
                self.n_agreeing,
                self._counts("holdout_m"),
                self._counts("holdout_n"),
                None if self._context.n_simulated is None else self.expected_precision,
            )
        )

    @property
    def holdout(self) -> Evaluation | None:
        """The figures on the holdout rows, if `fit` was given any."""
        if self._context.n_holdout is None:
            return None
        m, n = self._counts("holdout_m"), self._counts("holdout_n")
        coverage = figures.coverage(m, self._context.n_holdout)
        stability = figures.stability(n, m, len(self.classes))
        return Evaluation(figures.precision(n, m), coverage, stability, m, n)

    def rule_texts(self) -> list[str]:
        """`str(rule)` for every row."""
        return np.array(self._catalogue.texts, dtype=object)[self._catalogue.rule_of_row].tolist()

    def _predictor(self) -> Predictor:
        if self._context.predictor is None:
            raise ValueError(
                "This batch was read from JSON, so it has neither the model nor its rows. "
                "Explain the rows again, or check its rules with adawhips.audit."
            )
        return self._context.predictor

    @cached_property
    def _term_positions(self) -> NDArray[np.intp]:
        position = self._predictor().schema.position
        return np.array([position[term.feature] for term in self._catalogue.terms], dtype=np.intp)

    def _term_masks(self, table: Table | None = None) -> Bits:
        """The rows of a table, or the batch's own, that pass each term of the catalogue."""
        positions, table = self._term_positions.tolist(), self._table if table is None else table
        assert table is not None
        return table.term_masks(self._catalogue.terms, positions)

    def _subgroups(self, by: Any) -> tuple[NDArray[np.intp], list[Level | None]]:
        """Each row's subgroup, from a column's name or from one value a row."""
        if not isinstance(by, str):
            values = np.asarray(by, dtype=object)
            if values.shape != (len(self),):
                raise ValueError(
                    f"by has shape {values.shape}; expected a column name or {len(self)} values."
                )
            codes, found = Source(values[:, None]).codes(0)
        elif self._frame is not None:
            source = Source(self._frame, "The explained frame")
            codes, found = source.codes(*source.positions([by]))
        else:
            (position,) = self._predictor().schema.positions_of([by], "by")
            assert self._table is not None
            column = self._table.column(position)
            _, first, codes = np.unique(column, return_index=True, return_inverse=True)
            found = [self._table.value(row, position) for row in first]
        distinct = {found[code] for code in np.unique(codes)}
        ordered = sorted(distinct, key=lambda v: (v is None, isinstance(v, str), v))
        place = {value: at for at, value in enumerate(ordered)}
        return np.array([place.get(value, -1) for value in found])[codes], ordered
