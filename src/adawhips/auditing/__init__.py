"""Check stored rules against a model's decisions on new rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .._data.levels import plain
from .._data.source import Source
from .._models.fingerprints import fingerprint_of, model_fingerprint
from .._models.pipeline import fitted_names
from .._models.predictor import Labels, Predictor
from .._results import figures
from .._results.audit_data import AuditData, AuditedClass, AuditedRule, Verdict
from .._results.audit_text import audit_text
from .._results.parts import HoldoutFigures
from .._runtime import checks
from .._runtime.chunks import n_threads
from .._runtime.extras import require
from ..report import audit_html
from ..term import Term, column_positions
from .counting import Tally, rows_from
from .stored import StoredRules
from .verdicts import judge

__all__ = ["Audit", "Auditor", "Verdict", "audit"]

CELLS_AT_ONCE = 2**22  # rows times columns that are copied and labelled together


def audit(explanations: Any, model: Any, X: Any, y: Any = None, **options: Any) -> Audit:
    """Whether stored rules still hold for `model` on the rows of X, with true outcomes `y`.

    `explanations` is a batch, an explanation, the JSON text of either, JSON Lines, a table with
    the columns of `Explanations.to_frame`, or a list of any of those. X should hold all the rows
    of a period, whatever their decision. The options are those of `Auditor`.
    """
    return Auditor(explanations, model, **options).add(X, y).result()


class Auditor:
    """An audit that takes its rows in chunks, and keeps only counts.

    Args:
        explanations: The stored rules, as for `audit`.
        model: The model that made them, or another version of it.
        threshold: The cut-off, as for `AdaWHIPS`. By default, the one stored with the rules.
        feature_names: The names that the rules use for the model's columns, in its order.
        class_names: Names for the model's classes. By default, those stored with the rules.
        n_jobs: The number of threads. None uses all the cores that this process may use.
    """

    def __init__(
        self,
        explanations: Any,
        model: Any,
        *,
        threshold: float | None = None,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._stored, self._model = StoredRules(explanations), model
        self._threshold = (
            self._stored.threshold()
            if threshold is None
            else checks.fraction("threshold", threshold)
        )
        self._feature_names, self._class_names = feature_names, class_names
        self._threads = n_threads(n_jobs)
        self._tally: Tally | None = None

    @property
    def terms(self) -> list[Term]:
        """The distinct terms of the stored rules."""
        return list(dict.fromkeys(term for rule, _ in self._stored.stated for term in rule.terms))

    @property
    def features(self) -> list[str]:
        """The columns that the stored rules speak of."""
        return list(dict.fromkeys(term.feature for term in self.terms))

    def add(self, X: Any, y: Any = None) -> Auditor:
        """Count the rules on some more rows. Give `y` with every chunk, or with none."""
        source = Source(X)
        if y is not None and np.shape(y) not in ((source.n_rows,), (source.n_rows, 1)):
            raise checks.fault("y", y, f"one label for each of the {source.n_rows:,} rows of X")
        if not source.n_rows:
            return self
        if self._tally is None:
            self._read_model(source)
            self._tally = Tally(list(self._stated), len(self._predictor.classes), y is not None)
        if self._tally.has_outcomes != (y is not None):
            raise ValueError("y was given with some rows only; give it with all, or with none.")
        predictor, positions = self._predictor, self._positions(source, self._tally.terms)
        outcomes = None if y is None else predictor.indices(y, "y")
        step = max(CELLS_AT_ONCE // source.n_columns, 1024)
        for start in range(0, source.n_rows, step):
            rows = slice(start, start + step)
            part = source.take(rows)
            with rows_from(start):
                labels = self._label(part)
                self._tally.add(
                    part, positions, labels, None if outcomes is None else outcomes[rows]
                )
        return self

    def _label(self, source: Source) -> Labels:
        predictor = self._predictor
        table = predictor.schema.encode(source)
        if predictor.walk_decides(source):
            return predictor.label(source, table, self._threads)
        # In one call: `label` would make many, to show progress, and each has a fixed cost.
        return predictor.ask_model(source, table, None)

    def _predictor_for(self, source: Source) -> Predictor:
        """As in `explain`, a frame may lack the columns that a pipeline is seen to drop."""
        read = partial(
            Predictor.of, self._model, feature_names=self._feature_names, threshold=self._threshold
        )
        names = fitted_names(self._model) or ()
        absent = [at for at, found in enumerate(source.find(names)) if found is None]
        if absent and source.is_frame:
            with suppress(ValueError, TypeError):  # the call below then names the absent columns
                filled = source.frame.with_columns(nw.lit(np.nan).alias(names[at]) for at in absent)
                predictor = read(Source(filled.to_native()))
                if predictor.schema.dropped.issuperset(absent):
                    return predictor
        return read(source)

    def _read_model(self, source: Source) -> None:
        self._predictor = self._predictor_for(source)
        reading = self._predictor.reading
        self._fingerprint = fingerprint_of(reading)
        # Rules stored by version 0.1 name the trees as they were read on that table's dtypes.
        if reading.fingerprint and self._stored.fingerprints == [
            as_read := model_fingerprint(reading.own_ensemble)
        ]:
            self._fingerprint = as_read
        classes = self._predictor.classes.tolist()
        self._stated = self._stored.by_class(classes)
        stored_names = [self._stored.class_names.get(label, str(label)) for label in classes]
        shown = stored_names if self._class_names is None else self._class_names
        self._names = checks.names("class_names", shown, len(classes))

    def _positions(self, source: Source, terms: Sequence[Term]) -> list[int]:
        """The column of X that each term reads. The audited model need not read it."""
        schema = self._predictor.schema
        if source.names is None:
            named = schema.keys is not None or self._feature_names is not None
            by_name = named and set(self.features) <= set(schema.names)
            return column_positions(terms, source, schema.names if by_name else None)
        keys = schema.keys or source.names
        key_of = dict(zip(schema.names, keys, strict=False))
        if self._stored.fingerprints == [self._fingerprint]:
            # The rules may have been made under `feature_names`, but they know their columns.
            for term in terms:
                if term.position is not None and term.feature not in source.names:
                    key_of[term.feature] = keys[term.position]
        return source.positions([key_of.get(term.feature, term.feature) for term in terms])

    def result(self) -> Audit:
        """The audit of all the rows so far."""
        if (tally := self._tally) is None:
            raise ValueError("X has no rows; expected the new rows to check the rules on.")
        labels = [*map(plain, self._predictor.classes)]
        p_values, verdicts = judge([*self._stated.values()], tally.n_covered, tally.n_agreeing)
        rules = []
        for at, ((rule, label), then) in enumerate(self._stated.items()):
            now = HoldoutFigures(
                n_rows=tally.n_rows,
                n_covered=int(tally.n_covered[at]),
                n_agreeing=int(tally.n_agreeing[at]),
                n_classes=len(labels),
                n_observed=int(tally.n_observed[at]) if tally.has_outcomes else None,
            )
            decision = labels[label], self._names[label]
            rules.append(AuditedRule(rule, *decision, then, now, float(p_values[at]), verdicts[at]))
        classes = [
            AuditedClass(
                prediction,
                self._names[label],
                int(tally.class_rows[label]),
                int(tally.class_uncovered[label]),
                int(tally.class_observed[label]) if tally.has_outcomes else None,
            )
            for label, prediction in enumerate(labels)
        ]
        return Audit(
            tuple(rules),
            tuple(classes),
            tally.n_rows,
            tally.n_uncovered,
            self._threshold,
            tuple(sorted(self._stored.thresholds, key=lambda cut: cut or 0)),
            self._fingerprint,
            tuple(self._stored.fingerprints),
            tuple(sorted(self._stored.notes)),
        )


class Audit(AuditData):
    """Each stored rule's figures then and now, and whether it holds or has slipped."""

    def __str__(self) -> str:
        return audit_text(self)

    __repr__ = __str__

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """The columns of `to_frame`, as arrays. A figure that rests on no rows is NaN."""
        rules = self.rules
        now, then = [audited.now for audited in rules], [audited.then for audited in rules]
        n_covered = np.array([counts.n_covered for counts in now])
        n_agreeing = np.array([counts.n_agreeing for counts in now])
        low, high = figures.interval(n_agreeing, n_covered)
        return {
            "rule": np.array([str(audited.rule) for audited in rules], dtype=object),
            "prediction": np.array([audited.prediction for audited in rules]),
            "verdict": np.array([audited.verdict.value for audited in rules], dtype=object),
            "n_covered": n_covered,
            "n_agreeing": n_agreeing,
            "precision": figures.share_or_nan(n_agreeing, n_covered),
            "precision_low": low,
            "precision_high": high,
            "coverage": n_covered / self.n_rows,
            "outcome_rate": np.array([counts.outcome_rate for counts in now], dtype=float),
            "then_basis": np.array([stated.basis.value for stated in then], dtype=object),
            "then_n_covered": np.array([stated.counts.n_covered for stated in then]),
            "then_precision": np.array([stated.precision for stated in then], dtype=float),
            "then_coverage": np.array([stated.counts.coverage for stated in then]),
            "then_outcome_rate": np.array(
                [stated.counts.outcome_rate for stated in then], dtype=float
            ),
            "p_value": np.array([audited.p_value for audited in rules]),
        }

    def to_frame(self) -> Any:
        """A pandas frame with a row for each distinct rule and prediction."""
        return require("pandas", "frames").DataFrame(self.to_columns())

    def to_html(self, **options: Any) -> str:
        """One self-contained page. Takes the options of `adawhips.report.audit_html`."""
        return audit_html(self, **options)
