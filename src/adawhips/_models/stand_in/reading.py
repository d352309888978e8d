"""All that can be learnt of a model from its `predict` alone, before any tree is trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..._data.errors import Refusal, first_line
from ..._data.schema import match_columns
from ..._data.source import Source
from ..._ensemble import UNREAD, Column, Ensemble, ModelTrees, Tree
from ..fingerprints import fingerprint_of, state_fingerprint
from ..pipeline import fitted_names, read_model
from ..pipeline.wrappers import members
from ..probability import has_probabilities, own_probabilities
from ..readers.inputs import LibraryPredict
from ..refusals import Unreadable, check_classifier, multi_output, not_a_classifier, unfitted
from .columns import columns_of
from .unread import unread_columns

SAMPLE_ROWS = 1024


def read_or_stand_in(model: Any, reference: Source, force: bool = False) -> ModelTrees:
    """The model's own trees if they can be read, or else a stand-in that has none yet."""
    last = members(model)[0].trees
    check_classifier(last)
    known: ModelTrees | Unreadable
    try:
        known = read_model(model, reference)
        if not force:
            return known
    except Unreadable as unreadable:
        known = unreadable
    names, predict = (known.names, known.predict) if last is model else (None, None)
    names = fitted_names(model) or names
    reference = reference.take(columns=match_columns(reference, names, None))
    reading = _untrained(model, predict or model.predict, reference, names or reference.names)
    if isinstance(known, Unreadable):
        return replace(reading, fingerprint=state_fingerprint(model))
    return replace(reading, fingerprint=fingerprint_of(known))


def _untrained(
    model: Any, predict: Callable[[Any], Any], reference: Source, names: tuple[str, ...] | None
) -> ModelTrees:
    rows = np.unique(np.linspace(0, reference.n_rows - 1, SAMPLE_ROWS).astype(np.intp))
    sample = reference.take(rows)
    labels = _labels(model, predict, sample)
    classes = getattr(model, "classes_", None)
    if classes is None and isinstance(predict, LibraryPredict):
        classes = np.arange(predict.probabilities(sample.native).shape[1])
    elif classes is None:  # any object may have a predict, and only its answers tell its classes
        classes = np.unique(_labels(model, predict, reference))
    columns = columns_of(model, reference)
    reading = ModelTrees(_no_trees(classes, columns), predict, names, False, stand_in=True)
    output = partial(own_probabilities, reading) if has_probabilities(reading) else predict
    for position in unread_columns(output, sample, labels, columns):
        columns[position] = UNREAD
    return replace(reading, ensemble=_no_trees(classes, columns))


def _labels(model: Any, predict: Callable[[Any], Any], rows: Source) -> NDArray[Any]:
    """The model's answers, once they are known to be one class for each row."""
    try:
        labels = np.asarray(predict(rows.take(np.arange(rows.n_rows)).native))  # on a copy
    except MemoryError:
        raise
    except Exception as error:  # libraries refuse rows with errors of many kinds
        if isinstance(error, NotFittedError) or _is_unfitted(members(model)[0].trees):
            raise unfitted(model) from error
        raise Refusal(
            "The model refuses {table}. It says: {cause}\nPass rows that model.predict accepts, "
            "in the kind of table that it was fitted on.",
            rows.what,
            cause=first_line(error),
        ) from error
    if labels.ndim > 1 and labels.size > rows.n_rows:
        raise multi_output(model, labels.size // rows.n_rows)
    if labels.size != rows.n_rows:
        raise not_a_classifier(model, f"giving {labels.size} answers for {rows.n_rows} rows")
    if labels.dtype.kind == "f" and not hasattr(model, "classes_") and (labels % 1 != 0).any():
        raise not_a_classifier(model, "a regressor, as it predicts fractions")
    return labels.ravel()


def _is_unfitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError, AttributeError) as error:  # the others: it cannot tell
        return isinstance(error, NotFittedError)
    return False


def _no_trees(classes: Any, columns: list[Column]) -> Ensemble:
    """One tree of one leaf, as an ensemble cannot be empty."""
    left, right, feature = np.full((3, 1), -1)
    leaf = Tree(left, right, feature, np.zeros(1), np.zeros(1), np.zeros((1, 1)))
    return Ensemble.from_trees([leaf], classes=np.asarray(classes), columns=columns)
