"""Each method's rules for a case, scored. Ours are never cached, so they cannot go stale."""

from __future__ import annotations

from collections import Counter
from functools import cache
from itertools import pairwise
from time import process_time

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, cohen_kappa_score
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS
from adawhips.reference import ReferenceAdaWHIPS

from ..cases import Case
from . import peers
from .scoring import Found, from_terms, leave_one_out


def timed(function, *args):
    """The result, and the CPU seconds it took."""
    start = process_time()
    return function(*args), process_time() - start


def compiled(case: Case, n_rows: int, search: str) -> tuple[list[Found], float]:
    """The rules of one batch, and the time of `fit`."""
    explainer, fit = timed(AdaWHIPS(case.model, search=search, n_jobs=1).fit, case.X_train)
    batch, seconds = timed(explainer.explain, case.X_test[:n_rows])
    covers = cache(lambda rule: rule.covers(case.X_test))
    each = seconds / len(batch)
    return [Found(i, covers(e.rule), len(e.rule.terms), each) for i, e in enumerate(batch)], fit


def reference(case: Case, n_rows: int) -> list[Found]:
    if not n_rows:
        return []
    explainer = ReferenceAdaWHIPS(case.model).fit(case.X_train)
    results = (timed(explainer.explain_instance, x) for x in case.X_test[:n_rows])
    return [
        Found(i, e.rule.covers(case.X_test), len(e.rule.terms), seconds)
        for i, (e, seconds) in enumerate(results)
    ]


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


def evaluate(case: Case, n_rows: int, reference_rows: int) -> tuple[dict, pd.DataFrame]:
    """Facts about the case, and a table with a line for each method and explained row."""
    labels = case.model.predict(case.X_test)
    names = {"algorithm": case.algorithm, "data": case.name}
    facts = names | {
        "trees": len(case.model.estimators_),
        "accuracy": accuracy_score(case.y_test, labels),
        "kappa": cohen_kappa_score(case.y_test, labels),
    }
    rules = {}
    for search in ("greedy", "beam"):
        rules[search], facts[f"{search} fit"] = compiled(case, n_rows, search)
    rules["reference"] = reference(case, min(n_rows, reference_rows))
    rules["surrogate"] = surrogate(case, n_rows)
    coded = peers.code(case).test
    for peer in peers.PEERS:
        answers = peers.answers(peer, case)[:n_rows]
        facts[peer] = Counter(answer["status"] for answer in answers)
        rules[peer] = [
            from_terms(row, answer["terms"], coded, answer["seconds"])
            for row, answer in enumerate(answers)
            if answer["status"] == "done"
        ]
    scores = [
        leave_one_out(found, labels, len(case.model.classes_)).assign(method=method, **names)
        for method, found in rules.items()
        if found
    ]
    return facts, pd.concat(scores, ignore_index=True)
