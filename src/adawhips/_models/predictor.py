"""The model's decision on any rows: from our own walk, and from the model where that is unsure."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.errors import Refusal
from .._data.schema import NamedRow, Schema, match_columns, originals_in
from .._data.source import Source
from .._data.table import Table
from .._ensemble import ModelTrees
from .._runtime import checks
from .._runtime.chunks import chunks
from .node_inputs import NodeInputs
from .pipeline import fitted_names, read_model
from .probability import from_scores, has_probabilities, own_probabilities, with_threshold
from .sweep import add_sweep
from .watch import Watch

FIDELITY_SAMPLE = 128
Labels = NDArray[np.int32]


class Predictor:
    """A model, read. It holds no reference rows."""

    def __init__(self, reading: ModelTrees, schema: Schema, outdated: bool = False) -> None:
        self.reading, self.schema = reading, schema
        self._outdated, self._watch = outdated, Watch(reading.predict)
        ensemble = reading.ensemble
        self.classes = ensemble.classes
        self.class_index = {label: index for index, label in enumerate(self.classes.tolist())}
        self.inputs = NodeInputs.of(ensemble)
        self.forest = _core.Forest(ensemble, self.inputs)
        add_sweep(self.forest, ensemble, self.inputs)
        self._doubt = [(at, column) for at, column in enumerate(ensemble.columns) if column.doubt]
        self._has_probabilities = has_probabilities(reading)
        template = Source(schema.template)
        self._sparse = template.is_sparse
        self._dtypes = schema.dtypes(template) if reading.dtype_bound else []
        self._arithmetic = schema.arithmetic(template) if reading.dtype_bound else None

    def _is_outdated(self) -> bool:
        return self._outdated or self._watch.has_changed()

    @classmethod
    def of(
        cls, model: Any, reference: Source, feature_names: Any, threshold: float | None = None
    ) -> Predictor:
        keys = fitted_names(model)
        if reference.n_rows == 0:
            raise ValueError("X has no rows; expected reference rows, usually the training data.")
        shown = None if feature_names is None else checks.names("feature_names", feature_names)
        if keys is None and shown is not None and set(shown) <= set(reference.names or ()):
            keys = shown
        n_columns = getattr(model, "n_features_in_", None) if keys is None else len(keys)
        if reference.names is None or keys is not None:  # else the reader may yet find names
            reference = reference.take(columns=match_columns(reference, keys, n_columns))
        reading = read_model(model, reference)
        if threshold is not None:
            reading = with_threshold(reading, threshold)
        columns, keys = reading.ensemble.columns, keys or reading.names
        reference = reference.take(columns=match_columns(reference, keys, len(columns)))
        keys = reference.names or keys
        if keys is not None:
            reference.positions(keys if reference.names else ())  # refuses a repeated name
        default = keys or [f"x{at}" for at in range(len(columns))]
        names = checks.names("feature_names", default if shown is None else shown, len(columns))
        template = reference.take(np.zeros(0, dtype=np.intp)).native
        return cls(
            reading, Schema(columns, names, keys, template, originals_in(reference, columns))
        )

    def walk_decides(self, source: Source) -> bool:
        """Whether the trees stand for the model on this kind of table."""
        if self._is_outdated():
            raise ValueError(
                "The model was fitted again or changed after the explainer read it, so these rules "
                "would describe the earlier model. Call the explainer's fit again."
            )
        if self.reading.absent_is_missing and source.is_sparse != self._sparse:
            return False
        if self._arithmetic is not None and self.schema.arithmetic(source) != self._arithmetic:
            return False
        return self.reading.trees_decide

    def doubtful(
        self, source: Source, table: Table, flagged: NDArray[np.bool_]
    ) -> NDArray[np.intp]:
        """The rows that the kernel flagged, and those that it cannot know to be in doubt."""
        for position, column in self._doubt:
            values = table.column(position)
            for low, high in column.doubt:
                flagged |= (values >= low) & (values <= high) & (values != column.marker)
        if self.reading.dtype_bound:
            flagged |= self._respelled_gaps(source, table)
        X = source.native
        if source.is_sparse:
            if self.reading.absent_is_missing:  # a stored zero is not absent
                flagged[np.searchsorted(X.indptr, np.flatnonzero(X.data == 0), "right") - 1] = True
        elif (
            isinstance(X, np.ndarray) and X.dtype.kind in "iu" and not isinstance(source, NamedRow)
        ):
            flagged |= ((X > 2**24) | (X < -(2**24))).any(axis=1)  # LightGBM rounds these
        return np.flatnonzero(flagged)

    def _respelled_gaps(self, source: Source, table: Table) -> NDArray[np.bool_]:
        """Rows whose missing category may not be spelled as the reference's are.

        scikit-learn takes NaN, None and NA for three different values.
        """
        found = np.zeros(len(table), dtype=np.bool_)
        dtypes = None if isinstance(source, NamedRow) else self.schema.dtypes(source)
        for at in table.levels:
            if self.schema.columns[at].levels and (
                dtypes is None or dtypes[at] != self._dtypes[at]
            ):
                found |= np.isnan(table.column(at))
        return found

    def ask_model(self, source: Source, table: Table, rows: NDArray[np.intp] | None) -> Labels:
        """The labels that the model's own `predict` gives some rows, or all."""
        if not len(table):
            return np.zeros(0, dtype=np.int32)
        if (threshold := self.reading.threshold) is not None:
            return (self._own_probabilities(source, table, rows)[:, 1] >= threshold).astype(
                np.int32
            )
        predictions = self._call(self.reading.predict, source, table, rows)
        return self.indices(predictions, "The model's predict")

    def probabilities(
        self,
        source: Source,
        table: Table,
        scores: NDArray[np.float64],
        flagged: NDArray[np.bool_] | None = None,
    ) -> NDArray[np.float64] | None:
        """The model's `predict_proba` for every row, or None if it has none.

        `scores` and `flagged` are the walk's. With `flagged`, only those rows are searched for
        values that the trees may misread.
        """
        if not self._has_probabilities:
            return None
        if not len(table):
            return np.zeros(scores.shape)
        if self.reading.link == "own" or not self.walk_decides(source):
            return self._own_probabilities(source, table, None).astype(np.float64)
        probabilities, odd = from_scores(self.reading, scores), np.zeros(len(table), np.bool_)
        # A near tie leaves the label in doubt, but not the probabilities.
        if len(rows := np.arange(len(table)) if flagged is None else np.flatnonzero(flagged)):
            for part in chunks(len(rows), 1, 8 * len(self.schema.columns)):
                odd[rows[part]] = self._odd_cells(table.dense(rows[part])).any(axis=1)
        if len(rows := self.doubtful(source, table, odd)):
            probabilities[rows] = self._own_probabilities(source, table, rows)
        return probabilities

    def _odd_cells(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        inputs = self.inputs
        outside = (rows < inputs.lowest) | (rows > inputs.highest)
        return outside | (np.isnan(rows) & ~inputs.missing_ok)

    def _own_probabilities(
        self, source: Source, table: Table, rows: NDArray[np.intp] | None
    ) -> NDArray[Any]:
        return self._call(partial(own_probabilities, self.reading), source, table, rows)

    def _call(
        self,
        method: Callable[[Any], Any],
        source: Source,
        table: Table,
        rows: NDArray[np.intp] | None,
    ) -> Any:
        X = self.schema.for_model(source, rows, named=self.reading.names is not None)
        try:
            return method(X)
        except (ValueError, TypeError) as error:
            raise self._refusal(source, table, rows, error) from error

    def _refusal(
        self, source: Source, table: Table, rows: NDArray[np.intp] | None, error: Exception
    ) -> Refusal:
        said = "It says: " + str(error).strip().partition("\n")[0]
        for at, column in enumerate(self.schema.columns):
            values = table.column(at)
            odd = (values < self.inputs.lowest[at]) | (values > self.inputs.highest[at])
            found = np.flatnonzero(odd if column.missing_ok else odd | np.isnan(values))
            if len(found := found if rows is None else np.intersect1d(found, rows)):
                value = table.value(found[0], at)
                cause = (
                    f"{'a missing value (NaN)' if value is None else repr(value)} in column "
                    f"{self.schema.names[at]!r}. Correct or drop such rows. {said}"
                )
                wording = "The model refuses {table}: {row} has {cause}"
                return Refusal(wording, source.what, int(found[0]), cause)
        return Refusal("The model refuses {table}. {cause}", source.what, cause=said)

    def indices(self, labels: Any, what: str) -> Labels:
        """Labels as positions in `classes`."""
        listed = np.asarray(labels).ravel().tolist()
        try:
            return np.array([self.class_index[label] for label in listed], dtype=np.int32)
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"{what} has a label that is not one of the model's classes, "
                f"{list(self.class_index)[:12]}: {error}. Use the model's own labels."
            ) from None

    def label(self, source: Source, table: Table, threads: int, *, check: bool = False) -> Labels:
        """The model's label for every row. With `check`, our walk is tried against the model."""
        if not self.walk_decides(source):
            return self.ask_model(source, table, None)
        return self.confirm(source, table, *self.walk(table, threads), check=check)

    def confirm(
        self,
        source: Source,
        table: Table,
        walked: Labels,
        flagged: NDArray[np.bool_],
        *,
        check: bool = False,
    ) -> Labels:
        """The walk's labels, with the model's own in place of every doubtful one."""
        labels = walked.copy()
        doubtful = asked = self.doubtful(source, table, flagged)
        if check:
            sample = np.linspace(0, len(table) - 1, FIDELITY_SAMPLE).astype(np.intp)
            asked = np.union1d(doubtful, sample)
        if len(asked):
            own = self.ask_model(source, table, asked)
            if len(differing := np.setdiff1d(asked[own != labels[asked]], doubtful)):
                raise ValueError(
                    f"The model's predict differs from its own trees on {len(differing)} of "
                    f"{len(asked)} rows checked, the first being row {differing[0]}, so its "
                    "decisions cannot be explained from them. If the model was changed after "
                    "fitting, or saved with another version of its library, fit it again."
                )
            labels[asked] = own
        return labels

    def label_simulated(self, table: Table, threads: int) -> Labels:
        """The model's label for rows that we made up, and that no user's table stands behind."""
        if self.reading.trees_decide:
            return self.walk(table, threads)[0]
        return self.ask_model(Source(self.schema.decode(table), "the simulated rows"), table, None)

    def walk(self, table: Table, threads: int) -> tuple[Labels, NDArray[np.bool_]]:
        """The trees' label for every row, and whether the kernel holds it doubtful."""
        labels, flagged = np.empty(len(table), np.int32), np.empty(len(table), np.bool_)
        for rows in chunks(len(table), threads, table.dense_bytes_per_row):
            labels[rows], flagged[rows], *_ = self.forest.walk(table.dense(rows), threads)
        return labels, flagged
