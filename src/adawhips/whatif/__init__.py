"""What would change a decision: small changes to rows, each checked against the model."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .._data.dates import Date
from .._data.source import Source
from .._ensemble import Level
from .._method.fitted import Fitted
from .._results.answer import CAVEAT, Answer, Change
from .._runtime.extras import require
from .._syntax.printer import value_text
from ._answering import Answering
from ._limits import Limits
from ._trees import TreeSearch

__all__ = ["Answer", "Answers", "Change"]

_MOST_PRINTED = 10


def answer_table(fitted: Fitted, X: Any, threads: int, **limits: Any) -> Answers:
    """The answers for a table, with `rows` in the very form of X."""
    source = Source(X)
    answers = Answers(fitted, source, threads, **limits)
    if source.is_sparse:
        answers.rows = answers.rows.asformat(X.format)
    elif source.is_records:
        answers.rows = [dict(zip(source.names or (), row, strict=True)) for row in answers.rows]
    return answers


class Answers(Sequence[Answer]):
    """An `Answer` for each row of a table. A slice is a list of them.

    Attributes:
        found: Whether the search found an answer.
        n_changes: How many columns it changes; 0 if there is none.
        distance: The sum of each change over its column's range; NaN if there is no answer.
        rows: The table with the changes made. A row with no answer is as it was.
    """

    def __init__(self, fitted: Fitted, source: Source, threads: int, **limits: Any) -> None:
        levers = TreeSearch.of(fitted).levers
        search = Answering(fitted, source, Limits(fitted, levers, **limits), threads)
        edits, n_rows = search.edits, source.n_rows
        self.rows: Any = search.result.native
        self._index = self.rows.index if source.is_pandas else range(n_rows)
        self.found: NDArray[np.bool_] = search.found
        self.n_changes: NDArray[np.intp] = np.bincount(edits.rows, minlength=n_rows)
        sums = np.bincount(edits.rows, levers.distances(*edits[1:]), minlength=n_rows)
        self.distance: NDArray[np.float64] = np.where(self.found, sums, np.nan)

        self._edits, self._starts = edits, np.append(0, np.cumsum(self.n_changes))
        self._labels, self._new_labels = search.labels, search.new_labels
        self._wanted, self._names = search.limits.wanted, levers.schema.names
        self._classes = fitted.predictor.classes.tolist()
        self._class_names = fitted.context.class_names
        changed = np.unique(edits.columns).tolist()
        self._levels = {at: search.table.levels[at] for at in changed if at in search.table.levels}
        self._dates = {at for at in changed if levers.schema.columns[at].is_date}

    def __len__(self) -> int:
        return len(self.found)

    @overload
    def __getitem__(self, at: int) -> Answer: ...
    @overload
    def __getitem__(self, at: slice) -> list[Answer]: ...
    def __getitem__(self, at: int | slice) -> Answer | list[Answer]:
        if isinstance(at, slice):
            return [self[row] for row in range(len(self))[at]]
        row = range(len(self))[operator.index(at)]
        edits = self._edits.take(slice(*self._starts[row : row + 2]))
        found, label = bool(self.found[row]), self._labels[row]
        new_label = self._new_labels[row] if found else self._wanted
        return Answer(
            found=found,
            changes={
                self._names[column]: Change(self._value(column, old), self._value(column, new))  # type: ignore[arg-type]
                for column, old, new in zip(*(field.tolist() for field in edits[1:]), strict=True)
            },
            distance=float(self.distance[row]),
            prediction=self._classes[label],
            new_prediction=self._classes[new_label] if found else None,
            prediction_name=self._class_names[label],
            new_prediction_name=self._class_names[new_label] if new_label >= 0 else None,
        )

    def _value(self, column: int, encoded: float) -> Level | None:
        if encoded != encoded:
            return None
        if column in self._levels:
            return self._levels[column][int(encoded)]
        if column in self._dates:
            return Date(encoded)
        # A float32 is shown as its owner knows it: 0.1, not 0.10000000149.
        is_single = abs(encoded) < 2**24 and float(np.float32(encoded)) == encoded
        return float(np.format_float_scientific(np.float32(encoded))) if is_single else encoded

    def to_frame(self) -> Any:
        """A pandas frame with a row for each answer, under the index of the table if it had one."""
        answers = self[:]
        columns = {
            "prediction": [answer.prediction for answer in answers],
            "found": self.found,
            "n_changes": self.n_changes,
            "distance": self.distance,
            "what_if": [*map(str, answers)],
        }
        return require("pandas", "frames").DataFrame(columns, index=self._index)

    def __repr__(self) -> str:
        return f"<Answers: found for {self.found.sum():,} of {len(self):,} rows>"

    def __str__(self) -> str:
        shown = zip(self._index, self[:_MOST_PRINTED], strict=False)
        lines = [f"{value_text(label)}: {answer}" for label, answer in shown]
        if len(self) > _MOST_PRINTED:
            lines.append(f"... and {len(self) - _MOST_PRINTED:,} more rows.")
        return "\n".join([*lines, CAVEAT])
