"""All that `fit` works out once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.table import Table
from .._ensemble import FREE_TEXT
from .._models.fingerprints import fingerprint_of, table_fingerprint
from .._models.predictor import Labels, Predictor
from .._results.context import Context, RuleParts
from .._results.parts import Provenance
from .._runtime.chunks import chunks
from .._version import __version__
from . import rule_book
from .found import RuleRecords
from .options import Options
from .real_values import survey
from .simulated_rows import LabelledRows, Simulator
from .split_masks import FULL_BYTES, SPARE_BYTES, SortedRows, SplitMasks
from .splits import Splits
from .terms import TermNamer


@dataclass(frozen=True, eq=False)
class Sample:
    """Real rows, with the model's labels and perhaps their true outcomes."""

    table: Table
    labels: Labels
    outcomes: Labels | None
    index: Any = None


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
        samples = [reference] if holdout is None else [reference, holdout]
        tables = [sample.table for sample in samples]
        excluded = schema.positions_of(options.exclude_features, "exclude_features")
        self.splits, split_of_node = Splits.of(ensemble, tables, excluded)
        self.paths = self._weighed_paths(split_of_node, threads)
        simulator = Simulator(predictor, reference.table, options.random_state, threads)
        self.simulated = simulator.estimate_rows()
        self.context = self._context(class_names, excluded)
        self.namer = TermNamer(ensemble, self.splits, schema, tables)

        real = [self._masks(LabelledRows([s.table], s.labels), s.outcomes) for s in samples]
        planes = None
        if options.n_bootstraps:
            planes = real[0][0].resamples(options.n_bootstraps, options.random_state)
        reference_bits = guide_bits = ranking_bits = _core.RowBits(*real[0], planes)
        if options.search == "beam":
            guide, ranking = simulator.guide_rows(reference.labels), simulator.ranking_rows()
            if guide.labels is not reference.labels:
                guide_bits = _core.RowBits(*self._masks(guide, n_bytes=SPARE_BYTES))
            ranking_bits = _core.RowBits(*self._masks(ranking, n_bytes=SPARE_BYTES))
        bounds, familiar = survey(self.splits, tables, [masks for _, masks in real])
        self.engine = _core.Engine(
            predictor.forest,
            self.paths,
            self.splits,
            bounds,
            familiar,
            options,
            reference=reference_bits,
            holdout=None if holdout is None else _core.RowBits(*real[1]),
            simulated=_core.RowBits(*self._masks(self.simulated, n_bytes=SPARE_BYTES)),
            guide=guide_bits,
            ranking=ranking_bits,
        )
        self.book, self.listed = None, RuleRecords.none()
        self.listed_parts: dict[int, RuleParts] = {}  # a cache, for rows that come one at a time
        if options.search == "beam":
            binder = rule_book.Binder(
                predictor, self.splits, bounds.threshold, split_of_node, self.paths.n_reaching
            )
            width, seed = len(schema.columns), options.random_state
            mined = rule_book.mine(self.engine, binder, guide, width, seed, threads)
            self.book, self.listed = _core.RuleBook(mined), RuleRecords(mined.rules, mined.records)

    def _weighed_paths(self, split_of_node: NDArray[np.int32], threads: int) -> _core.WeighedPaths:
        """The part of Algorithm 1 that depends on the leaf alone."""
        ensemble, forest = self.predictor.reading.ensemble, self.predictor.forest
        table, labels, n_classes = (
            self.reference.table,
            self.reference.labels,
            len(ensemble.classes),
        )
        counts = np.zeros((len(forest.node_of_leaf), n_classes), dtype=np.int32)
        bytes_per_row = table.dense_bytes_per_row + 16 * len(ensemble.tree_class)
        for rows in chunks(len(table), threads, bytes_per_row):
            leaves = forest.walk(table.dense(rows), threads, True)[3]
            forest.count_leaves(leaves, labels[rows], counts)
        prior = (np.bincount(labels, minlength=n_classes) + 1) / (len(table) + n_classes)
        return _core.WeighedPaths(
            forest, split_of_node, counts, prior, ensemble.probabilities, threads
        )

    def _masks(
        self, rows: LabelledRows, outcomes: Labels | None = None, n_bytes: int = FULL_BYTES
    ) -> tuple[SortedRows, SplitMasks]:
        ensemble = self.predictor.reading.ensemble
        ordered = SortedRows(rows.labels, outcomes, len(ensemble.classes))
        return ordered, SplitMasks(ordered, rows.column, ensemble, self.splits, n_bytes)

    def _context(self, class_names: tuple[str, ...], excluded: list[int]) -> Context:
        predictor, reference, holdout = self.predictor, self.reference, self.holdout

        def per_class(labels: Labels | None) -> Any:
            return (
                None if labels is None else np.bincount(labels, minlength=len(class_names)).tolist()
            )

        hidden = np.intersect1d(excluded, self.splits.column).astype(int).tolist()
        hidden += [at for at, column in enumerate(predictor.schema.columns) if column == FREE_TEXT]
        provenance = Provenance(
            __version__,
            self.options.to_dict(),
            fingerprint_of(predictor.reading),
            table_fingerprint(reference.table),
            hidden_features=tuple(predictor.schema.names[at] for at in hidden),
            stand_in=predictor.reading.stand_in,
        )
        return Context(
            classes=predictor.classes,
            class_names=class_names,
            prior=[count / len(reference.table) for count in per_class(reference.labels)],
            n_reference=len(reference.table),
            n_holdout=None if holdout is None else len(holdout.table),
            n_simulated=len(self.simulated.labels),
            outcome_counts=per_class(reference.outcomes),
            holdout_outcome_counts=None if holdout is None else per_class(holdout.outcomes),
            provenance=provenance,
            predictor=predictor,
        )
