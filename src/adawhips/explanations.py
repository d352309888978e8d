"""The explanations of many rows."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ._data import bitsets
from ._data.source import Source
from ._data.table import Table
from ._results import figures
from ._results.batch_data import BatchData, Evaluation, Explained
from ._results.catalogue import Catalogue
from ._results.columns import Columns, rule_columns, term_columns
from ._results.loaded import batch_parts
from ._runtime.chunks import n_threads
from ._runtime.extras import require
from ._storage import json_format
from ._syntax.printer import value_text
from .explanation import Explanation


class Explanations(BatchData[Explanation]):
    """A sequence of `Explanation`, each made on demand, and their figures as arrays.

    `expected_precision` and `holdout` say how the rules will do on new rows. The other figures are
    counted on the reference rows. A batch keeps a copy of its own rows, and of no others.
    """

    _item = Explanation

    def evaluate(self, X: Any, *, leave_one_out: bool = False) -> Evaluation:
        """Score every rule against the model's decisions on the rows of X.

        With `leave_one_out`, the paper's protocol, X must hold the explained rows, and
        each rule is scored on all rows but its own.
        """
        predictor, source = self._predictor(), Source(X)
        table = predictor.schema.encode(source)
        labels = predictor.label(source, table, n_threads(self._n_jobs))
        catalogue, n_classes = self._catalogue, len(self.classes)
        lists = self._term_masks(table), catalogue.offsets, catalogue.term_ids
        within = np.array([bitsets.pack(labels == k) for k in range(n_classes)])
        rules = np.arange(len(catalogue.offsets) - 1)
        m = bitsets.count_rules(*lists, rules, np.bitwise_or.reduce(within))[catalogue.rule_of_row]
        n = bitsets.count_rules(*lists, rules, within, catalogue.counts["label"])
        n = n[catalogue.rule_of_row]
        # The paper's (n + 1) / (m + 1 + K) is Eq. 8 with the explained row counted.
        stability = figures.stability(n, m, n_classes)
        n_rows = len(table)
        if leave_one_out:
            self._check_own_rows(table, labels)
            m, n, n_rows = m - 1, n - 1, n_rows - 1
        return Evaluation(figures.precision(n, m), figures.coverage(m, n_rows), stability, m, n)

    def _check_own_rows(self, table: Table, labels: NDArray[Any]) -> None:
        assert self._table is not None
        own, given = self._table.row_keys(self.class_index), table.row_keys(labels)
        if len(absent := np.flatnonzero(~np.isin(own, given))):
            raise ValueError(
                f"leave_one_out needs X to hold the explained rows, but {len(absent):,} of them "
                f"are not there, the first being row {absent[0]}. Otherwise, leave the option out."
            )

    def to_columns(self) -> Columns:
        """The columns of `to_frame`, as arrays."""
        return rule_columns(self)

    def to_frame(self) -> Any:
        """A row for each explanation: in the explained frame's own library, or else in pandas."""
        return self._as_frame(self.to_columns(), self.index)

    def to_term_frame(self) -> Any:
        """A row for each term of each explanation, the strongest first: its ranked reasons."""
        columns = term_columns(self)
        return self._as_frame(columns, self.index[columns["row"]])

    def _as_frame(self, columns: Columns, index: Any) -> Any:
        if self._frame is None or (source := Source(self._frame)).is_pandas:
            return require("pandas", "frames").DataFrame(columns, index=index, copy=False)
        lists = {name: _of_one_type(values) for name, values in columns.items()}
        return nw.from_dict(lists, backend=source.frame.implementation).to_native()

    def to_json(self) -> str:
        """Strict JSON, with a format version and the provenance."""
        return json_format.dump_batch(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Explanations:
        """Read what `to_json` gives. Anything else raises ValueError."""
        return cls(*batch_parts(*json_format.load_batch(text, Explanation)))

    @classmethod
    def concat(cls, batches: Sequence[Explanations]) -> Explanations:
        """Join batches from one fitted explainer."""
        if not all(isinstance(batch, Explanations) for batch in batches):
            raise TypeError("Expected a list of batches, as explain returns them.")
        if not batches or any(batch._context is not batches[0]._context for batch in batches):
            raise ValueError("Expected one or more batches, all from the same fitted explainer.")
        first, frames = batches[0], [batch._frame for batch in batches]
        tables = [batch._table for batch in batches if batch._table is not None]
        frame: Any = None
        if all(one is not None and type(one) is type(frames[0]) for one in frames):
            frame = nw.concat([nw.from_native(one) for one in frames], how="diagonal").to_native()

        def joined(field: str) -> Any:
            return _joined([getattr(batch._rows, field) for batch in batches])

        catalogue = Catalogue.concat([batch._catalogue for batch in batches])
        probabilities = _joined([batch.probabilities for batch in batches])
        rows = Explained(
            frame.index if frame is not None and Source(frame).is_pandas else joined("index"),
            joined("class_index"),
            joined("margin"),
            joined("unfamiliar"),
            lambda: catalogue,
            lambda: probabilities,
            Table.concat(tables) if tables else None,
            frame,
            joined("row_values"),
        )
        return cls(rows, first._context, first._n_jobs)

    def summary(self, by: Any = None, **options: Any) -> Any:
        """The few rules that cover most of each class. See `adawhips.summary.summarize`."""
        return import_module("adawhips.summary").summarize(self, by=by, **options)

    def to_html(self, **options: Any) -> str:
        """The cohort report. Takes the options of `adawhips.report.cohort_html`."""
        return import_module("adawhips.report").cohort_html(self, **options)

    def plot(self, ax: Any = None) -> Any:
        """Draw each rule's coverage against its precision, and return the axes."""
        return import_module("adawhips.plots").plot_batch(self, ax=ax)


def _joined(arrays: list[Any]) -> NDArray[Any] | None:
    return None if arrays[0] is None else np.concatenate(arrays)


def _of_one_type(values: NDArray[Any]) -> Any:
    """Only pandas lets a column mix numbers and text."""
    if values.dtype != object:
        return values
    cells = values.tolist()
    if len({*map(type, cells)} - {type(None)}) <= 1:
        return cells
    return [cell if isinstance(cell, str | None) else value_text(cell) for cell in cells]
