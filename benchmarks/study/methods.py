"""Each method's rules for a case, scored. Ours are never cached, so they cannot go stale."""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from time import process_time

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS

from ..cases import Case
from . import anchors
from .scoring import Found, from_terms, leave_one_out


def timed(function, *args):
    """The result, and the CPU seconds it took."""
    start = process_time()
    return function(*args), process_time() - start


def ours(case: Case, n_rows: int, **settings) -> tuple[list[Found], float]:
    """The rules of one batch, and the time of `fit`."""
    explainer, fit = timed(AdaWHIPS(case.model, n_jobs=1, **settings).fit, case.X_train)
    batch, seconds = timed(explainer.explain, case.X_test[:n_rows])
    covers = cache(lambda rule: rule.covers(case.X_test))
    each = seconds / len(batch)
    return [Found(i, covers(e.rule), len(e.rule.terms), each) for i, e in enumerate(batch)], fit


def surrogate(case: Case, n_rows: int) -> list[Found]:
    """The row's path in one depth-4 tree that was fitted to the model's predictions."""
    tree = DecisionTreeClassifier(max_depth=4, random_state=case.seed)
    nodes = tree.fit(case.X_train, case.model.predict(case.X_train)).tree_
    paths, seconds = timed(tree.decision_path, case.X_test[:n_rows])
    rules = []
    for row, path in enumerate(np.split(paths.indices, paths.indptr[1:-1])):
        terms = [
            (nodes.feature[a], "<=" if b == nodes.children_left[a] else ">", nodes.threshold[a])
            for a, b in pairwise(path)
        ]
        rules.append(from_terms(row, terms, case.X_test, seconds / paths.shape[0]))
    return rules


def evaluate(case: Case, n_rows: int, anchors_rows: int) -> tuple[dict, pd.DataFrame]:
    """Facts about the case, and a table with a line for each method and explained row."""
    labels = case.model.predict(case.X_test)
    default, fit = ours(case, n_rows)
    answers = anchors.answers(case, anchors_rows)
    answers = {row: answer for row, answer in answers.items() if row < n_rows}
    rules = {
        "default": default,
        "greedy": ours(case, n_rows, search="greedy")[0],
        "surrogate": surrogate(case, n_rows),
        "Anchors": anchors.finished(answers, anchors.Coded(case.train, case.test)),
    }
    facts = {
        "data": case.name,
        "trees": len(case.model.estimators_),
        "accuracy": accuracy_score(case.y_test, labels),
        "fit": fit,
        "statuses": [answer["status"] for answer in answers.values()],
    }
    scores = [
        leave_one_out(found, labels, len(case.model.classes_)).assign(method=method, data=case.name)
        for method, found in rules.items()
        if found
    ]
    return facts, pd.concat(scores, ignore_index=True)
