"""Anchors (`anchor-exp`) on the raw columns of any model, and a cache of its answers.

An answer is a dict with a `status` and the CPU `seconds`. If the status is "done" it has `terms`,
each a (column, operator, value) over the coded columns.
"""

from __future__ import annotations

import pickle
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from ..cases import Case, cached
from .scoring import Found, flagged, from_terms

TIMEOUT = 30  # CPU seconds for one row


class Coded:
    """Raw frames as Anchors takes them: arrays with one column a feature, categories as codes."""

    def __init__(self, train: pd.DataFrame, test: pd.DataFrame) -> None:
        raw = pd.concat([train, test])
        self.names, self.levels, columns = raw.columns, {}, []
        for j, (_, cells) in enumerate(raw.items()):
            # A 0/1 column counts as categories, as quartiles cannot split one that is mostly 1.
            if pd.api.types.is_numeric_dtype(cells) and not cells.isin([0, 1]).all():
                columns.append(cells.to_numpy(float))
            else:
                codes, self.levels[j] = pd.factorize(cells, sort=True, use_na_sentinel=False)
                columns.append(codes)
        self.train, self.test = np.split(np.column_stack(columns).astype(float), [len(train)])

    def decode(self, rows: np.ndarray) -> pd.DataFrame:
        """Coded rows as a raw frame again."""
        columns = {
            name: self.levels[j].take(rows[:, j].astype(int)) if j in self.levels else rows[:, j]
            for j, name in enumerate(self.names)
        }
        return pd.DataFrame(columns)


def explainer(coded: Coded, predict: Callable) -> Callable[[int], list]:
    """A function from a test row's position to its terms. `predict` takes coded rows."""
    from anchor.anchor_tabular import AnchorTabularExplainer

    class WithExactTerms(AnchorTabularExplainer):
        def add_names_to_exp(self, data_row, found, mapping):
            # Its printed rule rounds the cuts to two decimals, so take the exact ones.
            operators = {"eq": "==", "leq": "<=", "geq": ">"}
            found["terms"] = [
                (int(f), operators[op], float(v if op == "eq" else self.disc.maxs[f][v]))
                for f, op, v in (mapping[i] for i in found["feature"])
            ]

    names = [str(name) for name in coded.names]
    levels = {j: [str(level) for level in found] for j, found in coded.levels.items()}
    anchors = WithExactTerms([], names, coded.train, levels)

    def explain(row: int) -> list:
        np.random.seed(row)  # noqa: NPY002 - Anchors draws from the global generator
        return anchors.explain_instance(coded.test[row], predict, threshold=0.95).exp_map["terms"]

    return explain


class OutOfTime(BaseException):
    """Not an Exception, so that Anchors cannot swallow it."""


def _interrupt(*_):
    raise OutOfTime


def answer(explain: Callable[[int], list], row: int, timeout: float = TIMEOUT) -> dict:
    """The terms for `row`, or why there are none. Both the time and its limit are CPU time."""
    signal.signal(signal.SIGPROF, _interrupt)
    start = process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, timeout)
        result = {"status": "done", "terms": explain(row)}
    except OutOfTime:
        result = {"status": "time-out"}
    except Exception as error:  # a failure on a row is a result of the study
        result = {"status": "error", "error": repr(error)}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return result | {"seconds": process_time() - start}


def finished(answers: dict[int, dict], coded: Coded) -> list[Found]:
    """The rules among the answers for some test rows, ready to be scored."""
    return [
        from_terms(row, found["terms"], coded.test, found["seconds"])
        for row, found in answers.items()
        if found["status"] == "done"
    ]


def rules(
    model, train: pd.DataFrame, test: pd.DataFrame, rows: Iterable[int], timeout: float = TIMEOUT
) -> list[Found]:
    """Anchors' rules for some positions in `test`, for any classifier of raw frames. No cache."""
    coded, classes = Coded(train, test), pd.Index(model.classes_)
    explain = explainer(coded, lambda X: classes.get_indexer(model.predict(coded.decode(X))))
    return finished({row: answer(explain, row, timeout) for row in rows}, coded)


def quick_predict(case: Case, coded: Coded) -> Callable[[np.ndarray], np.ndarray]:
    """The case's SAMME vote on coded rows, as positions in `classes_`.

    Anchors asks about small batches, on which the model's own `predict` spends most of its time
    checking the input again for each tree. Without that, the same budget buys many more rows.
    """
    # The model's column is a raw column itself (level NaN), or whether that has one level.
    origin = {name: (j, np.nan) for j, name in enumerate(coded.names)}
    for j, levels in coded.levels.items():
        origin |= {f"{coded.names[j]}_{level}": (j, code) for code, level in enumerate(levels)}
    source, level = map(np.array, zip(*(origin[name] for name in case.feature_names), strict=True))
    trees = [estimator.tree_ for estimator in case.model.estimators_]
    choices = np.eye(case.model.n_classes_)
    votes = [
        weight * choices[tree.value[:, 0].argmax(axis=1)]
        for tree, weight in zip(trees, case.model.estimator_weights_, strict=False)
    ]

    def predict(rows: np.ndarray) -> np.ndarray:
        cells = rows[:, source]
        X = np.ascontiguousarray(np.where(np.isnan(level), cells, cells == level), np.float32)
        total = sum(vote.take(tree.apply(X), 0) for tree, vote in zip(trees, votes, strict=True))
        return total.argmax(axis=1)

    return predict


def sample(case: Case, n: int) -> list[int]:
    """The first `n` flagged test rows and the first `n` others, one of each in turn."""
    is_flagged = flagged(case.model.predict(case.X_test))
    pairs = zip_longest(np.flatnonzero(is_flagged)[:n], np.flatnonzero(~is_flagged)[:n])
    return [int(row) for pair in pairs for row in pair if row is not None]


def _path(case: Case, row: int) -> Path:
    return case.cache / "anchors" / case.key / f"{row}.pkl"


def answers(case: Case, n: int) -> dict[int, dict]:
    """What the cache holds for the sample."""
    paths = {row: _path(case, row) for row in sample(case, n)}
    return {row: pickle.loads(path.read_bytes()) for row, path in paths.items() if path.exists()}


def fill_cache(cases: Sequence[Case], n: int, budget: float) -> None:
    """Take the cases in turn, a row each, so that a stop at any time leaves an even sample.

    No row starts once the answers, old and new, have cost `budget` CPU seconds in all.
    """
    queues = []
    for case in cases:
        coded = Coded(case.train, case.test)
        explain = explainer(coded, quick_predict(case, coded))
        queues.append([(case, row, explain) for row in sample(case, n)])
    for case, row, explain in (job for turn in zip_longest(*queues) for job in turn if job):
        if budget <= 0:
            break
        found = cached(_path(case, row), partial(answer, explain, row))
        budget -= found["seconds"]
        outcome = f"{found.get('error', found['status'])}, {found['seconds']:.1f} s"
        print(f"Anchors, {case.name}, row {row}: {outcome}", file=sys.stderr)
