"""The explanations of many rows, held in arrays."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, overload

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ._data import bitsets
from ._data.source import Source
from ._data.table import Table
from ._ensemble import Level
from ._models.predictor import Predictor
from ._results import figures as _figures
from ._results.catalogue import Catalogue
from ._results.parts import Provenance, Status
from ._results.records import Context, Records, records_of
from ._runtime.chunks import n_threads
from ._runtime.extras import require
from ._storage import json_format
from .explanation import Explanation

Counts = NDArray[np.int64]
Shares = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each rule's figures on some other rows."""

    precision: Shares
    coverage: Shares
    stability: Shares
    n_covered: Counts
    n_agreeing: Counts


class Explanations(Sequence[Explanation]):
    """A sequence of `Explanation`, each made on demand, and their figures as arrays.

    The figures are measured on the reference rows. A batch keeps a copy of the rows that it
    explains, for `summary`, and none of the reference rows.
    """

    index: Any  # the frame's own, or the rows' positions; as in pandas, not Sequence's method

    def __init__(
        self,
        records: Records,
        context: Context,
        index: Any,
        table: Table | None = None,
        frame: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._records, self._context, self._table, self._frame = records, context, table, frame
        self._n_jobs = n_jobs
        self.index = index

    def __len__(self) -> int:
        return len(self._records.rows)

    @overload
    def __getitem__(self, key: int) -> Explanation: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any]) -> Explanations: ...
    def __getitem__(self, key: Any) -> Explanation | Explanations:
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(f"There is no row {key} in a batch of {len(self)}.")
            row = operator.index(key) % len(self)
            return next(self._objects(row, row + 1))
        rows = np.arange(len(self))[key]
        if rows.ndim != 1:
            raise IndexError("Expected a position, a slice, or a list of positions or booleans.")
        return Explanations(
            self._records.take(rows),
            self._context,
            self.index[rows],
            None if self._table is None else self._table.take(rows),
            None if self._frame is None else Source(self._frame).take(rows).native,
            self._n_jobs,
        )

    def __iter__(self) -> Iterator[Explanation]:
        for start in range(0, len(self), 2**14):
            yield from self._objects(start, start + 2**14)

    def _objects(self, start: int, stop: int) -> Iterator[Explanation]:
        index = self.index[start:stop].tolist()
        return self._records.piece(start, stop).explanations(self._context, index)

    def __repr__(self) -> str:
        return f"<Explanations of {len(self):,} rows>"

    def _counts(self, field: str) -> Counts:
        return self._records.rows[field].astype(np.int64)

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
    def class_index(self) -> Counts:
        """Each prediction's position in `classes`."""
        return self._counts("label")

    @property
    def predictions(self) -> NDArray[Any]:
        return self.classes[self.class_index]

    @property
    def n_terms(self) -> Counts:
        return self._counts("n_terms")

    @property
    def n_covered(self) -> Counts:
        return self._counts("m")

    @property
    def n_agreeing(self) -> Counts:
        return self._counts("n")

    @property
    def precision(self) -> Shares:
        return _figures.precision(self.n_agreeing, self.n_covered)

    @property
    def coverage(self) -> Shares:
        return _figures.coverage(self.n_covered, self._context.n_reference)

    @property
    def stability(self) -> Shares:
        return _figures.stability(self.n_agreeing, self.n_covered, len(self.classes))

    @property
    def margin(self) -> Shares:
        return self._records.rows["margin"].copy()

    @property
    def status(self) -> NDArray[Any]:
        """The value of each explanation's `Status`."""
        reached = self.stability >= self.provenance.options["target_stability"]
        ranked = [Status.NO_TERMS, Status.NO_COVERAGE, Status.REACHED, Status.BELOW_TARGET]
        which = np.select([self.n_terms == 0, self.n_covered == 0, reached], [0, 1, 2], 3)
        return np.array([status.value for status in ranked], dtype=object)[which]

    @property
    def holdout(self) -> Evaluation | None:
        """The figures on the holdout rows, if `fit` was given any."""
        if self._context.n_holdout is None:
            return None
        m, n = self._counts("holdout_m"), self._counts("holdout_n")
        coverage = _figures.coverage(m, self._context.n_holdout)
        stability = _figures.stability(n, m, len(self.classes))
        return Evaluation(_figures.precision(n, m), coverage, stability, m, n)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self._records, self._context)

    def rule_texts(self) -> list[str]:
        """`str(rule)` for every row."""
        return np.array(self._catalogue.texts, dtype=object)[self._catalogue.rule_of_row].tolist()

    def _predictor(self) -> Predictor:
        if self._context.predictor is None:
            raise ValueError(
                "This batch was read from JSON, so it has neither the model nor its rows. "
                "Explain the rows again, or score its rules with AdaWHIPS.score_rule."
            )
        return self._context.predictor

    def _term_masks(self, table: Table | None = None) -> bitsets.Bits:
        """The rows of a table, or the batch's own, that pass each term of the catalogue."""
        terms, schema = self._catalogue.terms, self._predictor().schema
        table = self._table if table is None else table
        assert table is not None
        return table.term_masks(terms, [schema.position[term.feature] for term in terms])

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

    def evaluate(self, X: Any, *, leave_one_out: bool = False) -> Evaluation:
        """Score every rule against the model's decisions on the rows of X.

        With `leave_one_out`, the paper's protocol, X must hold the explained rows, and
        each rule is scored on all rows but its own.
        """
        predictor, source = self._predictor(), Source(X)
        table = predictor.schema.encode(source)
        labels = predictor.label(source, table, n_threads(self._n_jobs))
        catalogue, own_class, n_classes = self._catalogue, self.class_index, len(self.classes)
        lists = self._term_masks(table), catalogue.offsets, catalogue.term_ids
        within = np.array([bitsets.pack(labels == k) for k in range(n_classes)])
        rules = np.arange(len(catalogue.offsets) - 1)
        m = bitsets.count_rules(*lists, rules, np.bitwise_or.reduce(within))[catalogue.rule_of_row]
        pairs, pair_of_row = np.unique(
            catalogue.rule_of_row * n_classes + own_class, return_inverse=True
        )
        n = bitsets.count_rules(*lists, pairs // n_classes, within, pairs % n_classes)[pair_of_row]
        # The paper's (n + 1) / (m + 1 + K) is Eq. 8 with the explained row counted.
        stability = _figures.stability(n, m, n_classes)
        n_rows = len(table)
        if leave_one_out:
            self._check_own_rows(table, labels)
            m, n, n_rows = m - 1, n - 1, n_rows - 1
        return Evaluation(_figures.precision(n, m), _figures.coverage(m, n_rows), stability, m, n)

    def _check_own_rows(self, table: Table, labels: NDArray[Any]) -> None:
        assert self._table is not None
        own, given = self._table.row_keys(self.class_index), table.row_keys(labels)
        if len(absent := np.flatnonzero(~np.isin(own, given))):
            raise ValueError(
                f"leave_one_out needs X to hold the explained rows, but {len(absent):,} of them "
                f"are not there, the first being row {absent[0]}. Otherwise, leave the option out."
            )

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """The columns of `to_frame`, as arrays. Holdout figures come first where there are any."""
        context, catalogue = self._context, self._catalogue
        columns = {
            "prediction": self.predictions,
            "rule": np.array(catalogue.texts, dtype=object)[catalogue.rule_of_row],
            "n_terms": self.n_terms,
        }

        def add(prefix: str, n_rows: int, has_outcomes: bool) -> None:
            m, n, observed = (self._counts(prefix + name) for name in ("m", "n", "observed"))
            figures = {"precision": _figures.precision(n, m)}
            if prefix:
                pairs, pair = np.unique(m << 32 | n, return_inverse=True)  # intervals are slow
                low, high = _figures.interval(pairs & 0xFFFFFFFF, pairs >> 32)
                figures |= {"precision_low": low[pair], "precision_high": high[pair]}
            figures["coverage"] = _figures.coverage(m, n_rows)
            figures["stability"] = _figures.stability(n, m, len(self.classes))
            figures |= {"n_covered": m, "n_agreeing": n}
            if has_outcomes:
                figures["outcome_rate"] = np.where(m > 0, _figures.precision(observed, m), np.nan)
            columns.update({prefix + name: values for name, values in figures.items()})

        if context.n_holdout is not None:
            add("holdout_", context.n_holdout, context.has_holdout_outcomes)
        add("", context.n_reference, context.has_outcomes)
        prior = np.array(context.prior)[self.class_index]
        return columns | {"prior": prior, "margin": self.margin, "status": self.status}

    def to_frame(self) -> Any:
        """A row for each explanation: in the explained frame's own library, or else in pandas."""
        columns = self.to_columns()
        if self._frame is None or (source := Source(self._frame)).is_pandas:
            return require("pandas", "frames").DataFrame(columns, index=self.index, copy=False)
        lists = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
        return nw.from_dict(lists, backend=source.frame.implementation).to_native()

    def to_json(self) -> str:
        """Strict JSON, with a format version and the provenance."""
        return json_format.dump_batch(self, self.provenance, self.classes, self.class_names)

    @classmethod
    def from_json(cls, text: str | bytes) -> Explanations:
        """Read what `to_json` gives. Anything else raises ValueError."""
        explanations, *shared = json_format.load_batch(text, Explanation)
        index = np.fromiter((one.index for one in explanations), object, len(explanations))
        return cls(*records_of(explanations, *shared), index)  # type: ignore[arg-type]

    @classmethod
    def concat(cls, batches: Sequence[Explanations]) -> Explanations:
        """Join batches from one fitted explainer."""
        if not batches or any(batch._context is not batches[0]._context for batch in batches):
            raise ValueError("Expected one or more batches, all from the same fitted explainer.")
        first, frames = batches[0], [batch._frame for batch in batches]
        tables = [batch._table for batch in batches if batch._table is not None]
        frame: Any = None
        if all(one is not None and type(one) is type(frames[0]) for one in frames):
            frame = nw.concat([nw.from_native(one) for one in frames], how="diagonal").to_native()
        is_pandas = frame is not None and Source(frame).is_pandas
        return cls(
            Records.concat([batch._records for batch in batches]),
            first._context,
            frame.index if is_pandas else np.concatenate([batch.index for batch in batches]),
            Table.concat(tables) if tables else None,
            frame,
            first._n_jobs,
        )

    # The modules below build on this one, so each is imported on use.

    def summary(self, by: Any = None, **options: Any) -> Any:
        """The few rules that cover most of each class. See `adawhips.summary.summarize`."""
        return import_module("adawhips.summary").summarize(self, by=by, **options)

    def to_html(self, **options: Any) -> str:
        """The cohort report. Takes the options of `adawhips.report.cohort_html`."""
        return import_module("adawhips.report").cohort_html(self, **options)

    def plot(self, ax: Any = None) -> Any:
        """Draw each rule's coverage against its precision, and return the axes."""
        return import_module("adawhips.plots").plot_batch(self, ax=ax)
