"""The model's decision on any rows: from our own walk, and from the model where that is unsure."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.adapter import Adapter
from .._data.building import frame_of_records
from .._data.errors import Refusal, first_line
from .._data.schema import Schema, match_columns
from .._data.source import Source
from .._data.table import Table
from .._ensemble import FREE_TEXT, ModelTrees
from .._runtime import checks
from .._runtime.chunks import chunks, even_chunks
from .forks import call_library
from .identity import identified
from .node_inputs import NodeInputs
from .pipeline import fitted_names
from .polars_categories import categories_as_text
from .probability import from_scores, has_probabilities, own_probabilities, with_threshold
from .stand_in.reading import read_or_stand_in
from .sweep import add_sweep
from .trust import Flags, Rows, Trust, in_parts
from .watch import Watch

Labels = NDArray[np.int32]
ROWS_A_CALL = 4096  # where the model labels many rows, so that progress can be shown
MOST_RETRIES = 512  # calls spent on finding the simulated rows that a model refuses
_PROBABILITY_TOLERANCE = 1e-5  # for a library that works in float32


class Predictor:
    """A model, read. It holds no reference rows."""

    def __init__(self, reading: ModelTrees, schema: Schema, outdated: bool = False) -> None:
        self.reading, self.schema = reading, schema
        ensemble, model = reading.ensemble, reading.model
        self._outdated, self._watch = outdated, Watch(model)
        self.classes = ensemble.classes
        self.class_index = {label: index for index, label in enumerate(self.classes.tolist())}
        self.inputs = NodeInputs.of(ensemble)
        self.forest = _core.Forest(ensemble, self.inputs)
        add_sweep(self.forest, ensemble, self.inputs)
        self._has_probabilities = has_probabilities(reading)
        unnamed = reading.names is None and hasattr(model, "n_features_in_")
        self.adapter = Adapter(schema, unnamed=unnamed, prepare=partial(categories_as_text, model))
        self._trust = Trust(reading, self.adapter, self.inputs)

    def is_outdated(self) -> bool:
        """Whether the model has changed since its trees were read."""
        return self._outdated or self._watch.has_changed()

    @classmethod
    def of(
        cls,
        model: Any,
        reference: Source,
        feature_names: Any,
        threshold: float | None = None,
        stand_in: bool = False,
    ) -> Predictor:
        """A model that needs a stand-in gets one with no trees, which is enough to label rows."""
        keys = fitted_names(model)
        if reference.n_rows == 0:
            raise reference.refusal(
                "has no rows; expected reference rows, usually the training data."
            )
        if reference.is_records:
            reference = frame_of_records(reference)
        shown = None if feature_names is None else checks.names("feature_names", feature_names)
        if keys is None and shown is not None and set(shown) <= set(reference.names or ()):
            keys = shown
        # CatBoost counts no columns once it has been loaded from a file.
        n_columns = len(keys) if keys else getattr(model, "n_features_in_", None) or None
        if reference.names is None or keys is not None:  # else the reader may yet find names
            reference = reference.take(columns=match_columns(reference, keys, n_columns))
        rows = reference
        if rows.is_frame and (text := categories_as_text(model, rows.native)) is not rows.native:
            rows = Source(text, rows.what)
        reading = identified(read_or_stand_in(model, rows, force=stand_in), model, rows)
        if threshold is not None:
            reading = with_threshold(reading, threshold)
        columns, keys = reading.ensemble.columns, keys or reading.names
        reference = reference.take(columns=match_columns(reference, keys, len(columns)))
        keys = reference.names or keys
        if keys is not None:
            reference.positions(keys if reference.names else ())  # refuses a repeated name
        default = keys or [f"x{at}" for at in range(len(columns))]
        names = checks.names("feature_names", default if shown is None else shown, len(columns))
        return cls(reading, Schema.of(columns, names, keys, reference))

    def check_unchanged(self) -> None:
        if self.is_outdated():
            raise ValueError(
                "The model was fitted again or changed after the explainer read it, so these rules "
                "would describe the earlier model. Call the explainer's fit again."
            )

    def walk_decides(self, source: Source) -> bool:
        """Whether the trees may stand for the model on this kind of table, subject to `confirm`."""
        self.check_unchanged()
        return self._trust.trusts(source)

    def label(self, source: Source, table: Table, threads: int, *, check: bool = False) -> Labels:
        """The model's label for every row. With `check`, a model unlike its trees is refused."""
        if self.walk_decides(source):
            return self.confirm(source, table, *self.walk(table, threads), check=check)
        labels, rows = np.empty(len(table), np.int32), np.arange(len(table))
        size = max(ROWS_A_CALL, len(table) // 50)
        for part in even_chunks(len(table), size, f"Labelling {source.what}"):
            labels[part] = self.ask_model(source, table, rows[part])
        return labels

    def label_simulated(self, table: Table, threads: int) -> Labels:
        """The model's label for rows that we made up, or -1 where it refuses one."""
        if not self.reading.trees_decide:
            return self._ask_simulated(table)
        labels, flagged = self.walk(table, threads)
        rows = flagged.nonzero()[0]  # of these, a near tie is not worth a call
        rows = rows[self._trust.has_odd_value(table, rows)] if len(rows) else rows
        for doubted in self._trust.doubted_numbers(table):
            rows = np.union1d(rows, doubted.nonzero()[0])
        if len(rows):
            labels[rows] = self._ask_simulated(table.take(rows))
        return labels

    def _ask_simulated(self, table: Table) -> Labels:
        """Cells of real rows can make a row that a model refuses, such as a negative stay.

        A refused piece is halved until the retries run out. The rows then left stay unlabelled.
        """
        labels, retries = np.full(len(table), -1, np.int32), MOST_RETRIES
        for piece in even_chunks(len(table), ROWS_A_CALL, "Labelling simulated rows"):
            pending = [piece]
            while pending and retries > 0:
                part = table.take(rows := pending.pop())
                source = Source(self.schema.decode(part), "the simulated rows")
                try:
                    labels[rows] = self.ask_model(source, part, None)
                except ValueError:
                    retries -= 1
                    if retries == 0 and labels.max() < 0:
                        raise
                    if len(part) > 1:
                        middle = rows.start + len(part) // 2
                        pending += [slice(middle, rows.stop), slice(rows.start, middle)]
        return labels

    def walk(self, table: Table, threads: int) -> tuple[Labels, Flags]:
        """The trees' label for every row, and whether the kernel holds it doubtful."""
        labels, flagged = np.empty(len(table), np.int32), np.empty(len(table), np.bool_)
        for rows in chunks(len(table), threads, table.dense_bytes_per_row):
            labels[rows], flagged[rows], *_ = self.forest.walk(table.dense(rows), threads)
        return labels, flagged

    def confirm(
        self, source: Source, table: Table, walked: Labels, flagged: Flags, *, check: bool = False
    ) -> Labels:
        """The walk's labels, with the model's own in place of every doubtful one.

        If there is none, the result is `walked` itself.
        """
        unsure = self._unsure(source, table, check)
        doubtful = (flagged if unsure is None else flagged | unsure).nonzero()[0]
        if not len(doubtful):
            return walked
        labels = walked.copy()
        labels[doubtful] = self.ask_model(source, table, doubtful)
        return labels

    def probabilities(
        self,
        source: Source,
        table: Table,
        scores: NDArray[np.float64],
        flagged: Flags | None = None,
    ) -> NDArray[np.float64] | None:
        """The model's `predict_proba` for every row, or None if it has none.

        `scores` and `flagged` are the walk's. With `flagged`, only those rows are searched for
        values that the trees may misread.
        """
        if not self._has_probabilities:
            return None
        if not len(table):
            return np.zeros(scores.shape)
        if self.reading.link == "own" or not self._trust.trusts(source):
            return self._own_probabilities(source, table, None).astype(np.float64)
        probabilities = from_scores(self.reading, scores)
        # A near tie leaves the label in doubt, but not the probabilities.
        rows = np.arange(len(table)) if flagged is None else flagged.nonzero()[0]
        if len(rows):
            rows = rows[self._trust.has_odd_value(table, rows)]
        if (unsure := self._unsure(source, table)) is not None:
            rows = np.union1d(rows, unsure.nonzero()[0])
        if len(rows):
            probabilities[rows] = self._own_probabilities(source, table, rows)
        return probabilities

    def _unsure(self, source: Source, table: Table, check: bool = False) -> Flags | None:
        if self not in source.memo:
            agrees = partial(self._agrees, source, table, check)
            source.memo[self] = self._trust.unsure(source, table, agrees)
        return source.memo[self]

    def _agrees(self, source: Source, table: Table, check: bool, rows: Rows) -> bool:
        """Whether the model gives these rows the walk's labels, and its probabilities too.

        Probabilities show a row that reached another leaf even where its label stays the same.
        """
        if self.reading.predict is None:  # saved without its model, so the trees are all there is
            return True
        walked = [self.forest.walk(part, 1) for part in in_parts(table, rows)]
        labels, flagged, scores, _ = map(np.concatenate, zip(*walked, strict=True))
        differing = rows[(self.ask_model(source, table, rows) != labels) & ~flagged]
        if len(differing) and check:
            raise Refusal(
                f"The model's predict differs from its own trees on {len(differing)} of "
                f"{len(rows)} rows checked in {{table}}, the first being {{row}}, so its decisions "
                "cannot be explained from them. Give each column the dtype that it had in "
                "training. If the model was changed after fitting, or saved with another version "
                "of its library, fit it again. To explain it as it is, pass stand_in=True.",
                source.what,
                int(differing[0]),
            )
        if len(differing) or not self._has_probabilities or self.reading.link == "own":
            return not len(differing)
        errors = abs(
            self._own_probabilities(source, table, rows) - from_scores(self.reading, scores)
        )
        tolerance = (
            _PROBABILITY_TOLERANCE + self.reading.ensemble.tie_band * self.reading.link_scale
        )
        return bool((errors <= tolerance).all())

    def ask_model(self, source: Source, table: Table, rows: Rows | None) -> Labels:
        """The labels that the model's own `predict` gives some rows, or all."""
        if not len(table):
            return np.zeros(0, dtype=np.int32)
        if (threshold := self.reading.threshold) is not None:
            risks = self._own_probabilities(source, table, rows)[:, 1]
            return (risks >= threshold).astype(np.int32)
        predictions = self._call(self.reading.predict, source, table, rows)
        return self.indices(predictions, "The model's predict")

    def _own_probabilities(self, source: Source, table: Table, rows: Rows | None) -> NDArray[Any]:
        return self._call(partial(own_probabilities, self.reading), source, table, rows)

    def _call(
        self, method: Callable[[Any], Any], source: Source, table: Table, rows: Rows | None
    ) -> Any:
        errors = []
        for X in self.adapter.tables(source, table, rows):
            try:
                return call_library(method, X)
            except (MemoryError, Warning):
                raise
            except Exception as error:  # libraries refuse values with errors of many kinds
                errors.append(error)
        raise self._refusal(source, table, rows, errors[-1]) from errors[-1]

    def _refusal(
        self, source: Source, table: Table, rows: Rows | None, error: Exception
    ) -> Refusal:
        said = "It says: " + first_line(error)
        rows = np.arange(len(table)) if rows is None else rows
        is_text = np.array([column == FREE_TEXT for column in self.schema.columns])

        def suspects(cells: NDArray[Any]) -> Flags:  # all free text is new, so only a gap is odd
            return self._trust.odd_cells(cells) & (np.isnan(cells) | ~is_text)

        is_odd = np.concatenate([suspects(part).any(axis=1) for part in in_parts(table, rows)])
        if not len(odd := rows[is_odd]):
            return Refusal("The model refuses {table}. {cause}", source.what, cause=said)
        at = int(suspects(table.dense(odd[:1])).argmax())
        value = table.value(odd[0], at)
        cause = (
            f"{'a missing value (NaN)' if value is None else repr(value)} in column "
            f"{self.schema.names[at]!r}. Correct or drop such rows. {said}"
        )
        wording = "The model refuses {table}: {row} has {cause}"
        return Refusal(wording, source.what, int(odd[0]), cause)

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
