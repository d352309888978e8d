"""The explainer."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from ._data.rows import one_row
from ._data.source import Source
from ._data.table import Table
from ._method.explaining import explain_row, explain_rows
from ._method.fitted import Fitted, Sample
from ._method.memory import DEFAULT_LIMIT, check_memory, fit_bytes
from ._method.options import COVERAGE_WEIGHT, Options
from ._method.samples import misuses
from ._method.scoring import score_rule
from ._models.imitation import with_trained_stand_in
from ._models.predictor import Predictor
from ._runtime import checks
from ._runtime.chunks import n_threads
from .examples import Examples, find_examples
from .explanation import Explanation
from .explanations import Explanations
from .rule import Rule
from .whatif import Answer, Answers, answer_table


class AdaWHIPS:
    """Explains single predictions of a classifier with short rules.

    Options are read in `fit`, but for `n_jobs`, which is read at each call.

    Args:
        model: A fitted classifier, or a Pipeline or wrapper around one.
        threshold: For two classes: decide the second where its probability is at least this.
        stand_in: Take terms from trees that imitate the model, even if its own can be read.
        target_stability: The precision that the search aims for, and that `status` is judged by.
        top_fraction: The share of a row's ranked terms that the search may use.
        tolerance: A term is pruned if reversing it lowers precision by no more than this.
        max_terms: The most terms in a rule.
        n_bootstraps: If above 0, a term must also raise stability in 95% of this many resamples.
        random_state: The seed of the resamples, and of the simulated rows.
        search: "beam", or "greedy" for the paper's merge, whose rules are narrower.
        coverage_weight: For the beam: how much stability it gives up for a unit of coverage.
        exclude_features: Names of features that no rule may mention.
        feature_names: Names for the model's columns, in its order.
        class_names: Names for the model's classes, in its order.
        n_jobs: The number of threads. None uses all the cores that this process may use.
        memory_limit: `fit` refuses at once if it would need more than this many bytes.
    """

    def __init__(
        self,
        model: Any,
        *,
        threshold: float | None = None,
        stand_in: bool = False,
        target_stability: float = 0.95,
        top_fraction: float = 0.2,
        tolerance: float = 0.1,
        max_terms: int | None = None,
        n_bootstraps: int = 0,
        random_state: int = 0,
        search: str = "beam",
        coverage_weight: float = COVERAGE_WEIGHT,
        exclude_features: Sequence[str] = (),
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        n_jobs: int | None = None,
        memory_limit: int = DEFAULT_LIMIT,
    ) -> None:
        self.model = model
        self.threshold = threshold
        self.stand_in = stand_in
        self.target_stability = target_stability
        self.top_fraction = top_fraction
        self.tolerance = tolerance
        self.max_terms = max_terms
        self.n_bootstraps = n_bootstraps
        self.random_state = random_state
        self.search = search
        self.coverage_weight = coverage_weight
        self.exclude_features = exclude_features
        self.feature_names = feature_names
        self.class_names = class_names
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self._state: Fitted | None = None

    def fit(
        self, X: Any, y: Any = None, *, X_holdout: Any = None, y_holdout: Any = None
    ) -> AdaWHIPS:
        """Take X, usually the training data, as the reference rows that rules are chosen on.

        Rows are labelled by the model. `y`, the true outcomes, only adds the observed outcome
        rate. Holdout rows play no part in the choice, and give each rule a confidence interval.
        """
        options, threads = Options.of(self), n_threads(self.n_jobs)
        if X_holdout is None and y_holdout is not None:
            raise ValueError("y_holdout was given without X_holdout; pass both or neither.")
        sources = [Source(X)] + ([] if X_holdout is None else [Source(X_holdout, "X_holdout")])
        if not isinstance(self.stand_in, bool | np.bool_):
            raise checks.fault("stand_in", self.stand_in, "True or False")
        predictor = Predictor.of(
            self.model, sources[0], self.feature_names, options.threshold, self.stand_in
        )
        classes = predictor.classes
        shown = classes if self.class_names is None else self.class_names
        class_names = checks.names("class_names", shown, len(classes))
        check_memory(fit_bytes(predictor.reading.ensemble, sources, options), self.memory_limit)

        def sample(source: Source, y: Any, what: str) -> Sample:
            if source.n_rows == 0:
                raise source.refusal("has no rows; pass some, or leave it out.")
            outcomes = None if y is None else predictor.indices(y, what)
            if outcomes is not None and len(outcomes) != source.n_rows:
                raise ValueError(
                    f"{what} has {len(outcomes):,} labels; expected one for each of the "
                    f"{source.n_rows:,} rows of {source.what}."
                )
            table = predictor.schema.encode(source, with_unused=True)
            labels = predictor.label(source, table, threads, check=source is sources[0])
            return Sample(
                table, labels, outcomes, source.native.index if source.is_pandas else None
            )

        reference = sample(sources[0], y, "y")
        holdout = None if X_holdout is None else sample(sources[1], y_holdout, "y_holdout")
        for text in misuses(reference, holdout):
            warnings.warn(text, stacklevel=2)
        if predictor.reading.stand_in:
            predictor = with_trained_stand_in(
                predictor, reference.table, reference.labels, options.random_state, threads
            )
        self._state = Fitted(predictor, reference, holdout, options, class_names, threads)
        return self

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("This AdaWHIPS is not fitted. Call fit with the reference rows.")
        return self._state

    @property
    def classes_(self) -> NDArray[Any]:
        return self._fitted.predictor.classes

    @property
    def feature_names_(self) -> tuple[str, ...]:
        return self._fitted.predictor.schema.names

    def explain(self, X: Any, *, progress: bool | None = None) -> Explanations:
        """Explain every row of X. A Dask DataFrame gives a lazy frame, like `to_frame`'s.

        By default a long call shows a progress bar on a terminal or in a notebook.
        """
        fitted = self._fitted
        if dependencies.is_dask_dataframe(X):
            return import_module("adawhips._dask").explain_lazily(self, X)
        source = Source(X)
        table = fitted.predictor.schema.encode(source)
        rows = explain_rows(fitted, source, table, n_threads(self.n_jobs), progress)
        return Explanations(rows, fitted.context, self.n_jobs)

    def explain_instance(self, x: Any) -> Explanation:
        """Explain one row: an array, a list, a Series, a dict, or a table of one row."""
        return self._explain_row(x)[0]

    def _explain_row(self, x: Any) -> tuple[Explanation, Table]:
        fitted = self._fitted
        source = one_row(x, fitted.predictor.schema.keys)
        table = fitted.predictor.schema.encode(source)
        if source.is_pandas and x is source.native:
            index = x.index.tolist()[0]
        else:
            index = x.name if dependencies.is_pandas_series(x) else None
        return explain_row(fitted, Explanation, source, table, index), table

    def what_if(
        self,
        X: Any,
        *,
        to: Any = None,
        fixed: Sequence[str] = (),
        only_increase: Sequence[str] = (),
        only_decrease: Sequence[str] = (),
        ranges: Mapping[str, Any] | None = None,
        max_changes: int | None = None,
    ) -> Answers:
        """For every row of X, find a small change after which the model decides otherwise.

        An answer tells what would alter the model's decision, not the real outcome.

        Args:
            to: The decision sought, as a label or a class name. None takes any other.
            fixed: Names of columns that must not change.
            only_increase: Names of columns that must not fall.
            only_decrease: Names of columns that must not rise.
            ranges: By column name, the new values allowed: `(low, high)`, with None for an open
                end, or a list of categories.
            max_changes: The most columns that an answer may change.
        """
        return answer_table(
            self._fitted,
            X,
            n_threads(self.n_jobs),
            to=to,
            fixed=fixed,
            only_increase=only_increase,
            only_decrease=only_decrease,
            ranges=ranges,
            max_changes=max_changes,
        )

    def what_if_instance(self, x: Any, **limits: Any) -> Answer:
        """The answer for one row, given as to `explain_instance`. The limits are `what_if`'s."""
        fitted = self._fitted
        return Answers(fitted, one_row(x, fitted.predictor.schema.keys), 1, **limits)[0]

    def score_rule(self, rule: Rule | str, prediction: Any) -> Explanation:
        """The figures and contrasts of any rule, or its text, as a rule for that prediction."""
        parts = score_rule(self._fitted, rule, prediction)
        return self._fitted.context.explanation(Explanation, parts)

    def examples(self, x: Any, n: int = 3) -> Examples:
        """Explain one row, and find reference rows inside its rule and just across each term."""
        return find_examples(self._fitted, *self._explain_row(x), checks.whole("n", n, 0))
