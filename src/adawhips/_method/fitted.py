"""All that `fit` works out once, and the run of the kernels over a table."""

from __future__ import annotations

import itertools
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.source import Source
from .._data.table import Table
from .._models.fingerprints import digest, model_fingerprint, table_fingerprint
from .._models.predictor import Labels, Predictor
from .._results.parts import Provenance
from .._results.records import Context, Records
from .._runtime.chunks import chunks, n_threads
from .._version import __version__
from . import simulated_rows
from .options import Options
from .split_masks import Masks
from .splits import Splits
from .terms import Ready, SetNamer

STATE_VERSION = 1
_CALLS = itertools.count()


@dataclass(frozen=True, eq=False)
class Sample:
    """Real rows, with the model's labels and perhaps their true outcomes."""

    table: Table
    labels: Labels
    outcomes: Labels | None
    index: Any = None

    def masks(self, n_classes: int) -> Masks:
        return Masks(self.labels, self.outcomes, n_classes)


class Fitted:
    """Never changed once made, so threads and copies may share it."""

    def __init__(
        self,
        predictor: Predictor,
        reference: Sample,
        holdout: Sample | None,
        options: Options,
        class_names: tuple[str, ...],
        threads: int,
    ) -> None:
        self.predictor, self.reference, self.holdout = predictor, reference, holdout
        self.options = options
        ensemble, schema = predictor.reading.ensemble, predictor.schema
        n_classes, n_rows = len(ensemble.classes), len(reference.table)
        samples = [reference] if holdout is None else [reference, holdout]
        tables = [sample.table for sample in samples]

        def occurs(values: NDArray[np.float64]) -> NDArray[np.bool_]:
            return np.logical_or.reduce([table.columns_with(values) for table in tables])

        marker = predictor.inputs.marker
        self.splits, split_of_node = Splits.of(
            ensemble,
            has_gaps=occurs(np.full(len(marker), np.nan)),
            has_marker=np.zeros(len(marker), bool) if np.isnan(marker).all() else occurs(marker),
            excluded=schema.positions_of(options.exclude_features, "exclude_features"),
        )
        class_counts = np.bincount(reference.labels, minlength=n_classes)
        self.paths = _core.WeighedPaths(
            predictor.forest,
            split_of_node,
            self._leaf_counts(threads),
            (class_counts + 1) / (n_rows + n_classes),
            ensemble.probabilities,
            threads,
        )
        del split_of_node
        guide = masks = self._row_masks(reference)
        held_out = None if holdout is None else self._row_masks(holdout)
        if (
            options.search == "beam"
            and predictor.reading.trees_decide
            and n_rows < simulated_rows.GUIDE_ROWS
        ):
            made_up = simulated_rows.recombine(reference.table, ensemble, options.random_state)
            labels = np.concatenate([reference.labels, predictor.walk(made_up, threads)[0]])
            guide = self._row_masks(Sample(Table.concat([reference.table, made_up]), labels, None))
        self.engine = _core.Engine(
            predictor.forest, self.paths, self.splits, masks, held_out, guide, options
        )
        self.namer = SetNamer(ensemble, self.splits, schema.names, tables)
        recorded = {**asdict(options), "exclude_features": list(options.exclude_features)}
        self.context = Context(
            classes=ensemble.classes,
            class_names=class_names,
            prior=(class_counts / n_rows).tolist(),
            n_reference=n_rows,
            n_holdout=None if holdout is None else len(holdout.table),
            has_outcomes=reference.outcomes is not None,
            has_holdout_outcomes=holdout is not None and holdout.outcomes is not None,
            provenance=Provenance(
                __version__,
                recorded,
                model_fingerprint(predictor.reading.own_ensemble),
                table_fingerprint(reference.table),
            ),
            predictor=predictor,
        )

    def _leaf_counts(self, threads: int) -> NDArray[np.int32]:
        ensemble, forest = self.predictor.reading.ensemble, self.predictor.forest
        table, labels = self.reference.table, self.reference.labels
        counts = np.zeros((len(forest.node_of_leaf), len(ensemble.classes)), dtype=np.int32)
        bytes_per_row = table.dense_bytes_per_row + 16 * len(ensemble.tree_class)
        for rows in chunks(len(table), threads, bytes_per_row):
            leaves = forest.walk(table.dense(rows), threads, True)[3]
            forest.count_leaves(leaves, labels[rows], counts)
        return counts

    def _row_masks(self, sample: Sample) -> Any:
        masks = sample.masks(len(self.predictor.classes))
        real = sample is self.reference or sample is self.holdout
        masks.add_splits(sample.table, self.predictor.reading.ensemble, self.splits, real=real)
        if sample is self.reference and self.options.n_bootstraps:
            masks.resample(self.options.n_bootstraps, self.options.random_state)
        return _core.RowMasks(masks)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the inputs are saved. The kernels' arrays are made again, from checked trees.
        inputs = (
            self.predictor,
            self.reference,
            self.holdout,
            self.options,
            self.context.class_names,
        )
        return _restore, (STATE_VERSION, _checksum(*inputs), *inputs)

    def explain(self, source: Source, table: Table, threads: int, progress: bool | None) -> Records:
        predictor = self.predictor
        if not predictor.walk_decides(source):
            return self._run(table, predictor.ask_model(source, table, None), threads, progress)
        records = self._run(table, None, threads, progress)
        walked = records.rows["label"]
        labels = predictor.confirm(source, table, walked, records.rows["doubtful"] != 0)
        if not len(wrong := np.flatnonzero(labels != walked)):
            return records
        again = self._run(table.take(wrong), labels[wrong], threads, False)
        order = np.arange(len(table))
        order[wrong] = len(table) + np.arange(len(wrong))
        return Records.concat([records, again]).take(order)

    def _run(
        self, table: Table, labels: Labels | None, threads: int, progress: bool | None
    ) -> Records:
        ready: list[Ready] = []
        name_set, call = self.namer.for_table(table, ready), next(_CALLS)

        def explain(rows: slice) -> Records:
            given = None if labels is None else labels[rows]
            found, terms = self.engine.explain(table.dense(rows), given, threads, call, name_set)
            return Records(found, terms, ready)

        with closing(chunks(len(table), threads, table.dense_bytes_per_row, progress)) as pieces:
            return Records.concat(map(explain, pieces))


def _checksum(
    predictor: Predictor,
    reference: Sample,
    holdout: Sample | None,
    options: Options,
    class_names: tuple[str, ...],
) -> str:
    reading, schema = predictor.reading, predictor.schema
    samples = [sample for sample in (reference, holdout) if sample is not None]
    return digest(
        [
            model_fingerprint(reading.ensemble),
            *(table_fingerprint(sample.table) for sample in samples),
            *(part for sample in samples for part in (sample.labels, sample.outcomes)),
            (reading.ensemble.tie_band, reading.names, schema.names, schema.keys, class_names),
            (reading.trees_decide, reading.dtype_bound, reading.absent_is_missing),
            *(sorted(vars(part).items()) for part in (options, *schema.columns)),
        ]
    )


def _restore(version: int, checksum: str, *inputs: Any) -> Fitted:
    if version != STATE_VERSION:
        raise ValueError(
            f"The explainer was saved in format {version}; this adawhips reads format "
            f"{STATE_VERSION}. Upgrade adawhips."
        )
    if checksum != _checksum(*inputs):
        raise ValueError("The saved explainer is damaged: its checksum differs. Fit it again.")
    return Fitted(*inputs, n_threads(None))  # type: ignore[call-arg]
