"""What-if answers beside the optimum, and their time beside treecf's genetic search.

The optima take minutes, so they are stored under the cache folder after the first run.
"""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost

from adawhips import AdaWHIPS

from .cases import Case, cached
from .families import fitted
from .what_if_optimum import Program

os.environ["RAYON_NUM_THREADS"] = "1"  # treecf's threads
N_ROWS = 100
MOST_ROWS = 12_000


class Question:
    """A fitted explainer and 100 rows, half of them flagged if there are that many."""

    def __init__(self, name, frame, family="peers"):
        self.case = case = Case(name, frame.sample(min(len(frame), MOST_ROWS), random_state=0))
        if family == "peers":
            y = np.unique(case.y_train, return_inverse=True)[1]
            model = xgboost.XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1)
            path = case.cache / "models" / f"what-if-{case.key}-{xgboost.__version__}.pkl"
            self.model = cached(path, lambda: model.fit(case.X_train, y))
        else:
            self.model = case.model if family == "AdaBoost" else fitted(family, case, case.X_train)
        self.explainer = AdaWHIPS(self.model, search="greedy", n_jobs=1).fit(case.X_train)
        rows = np.vstack([case.X_test, case.X_train])  # training rows only fill up a small set
        labels = self.model.predict(rows)
        is_flagged = labels != pd.Series(labels).mode()[0]
        flagged = np.flatnonzero(is_flagged)[: N_ROWS // 2]
        chosen = [*flagged, *np.flatnonzero(~is_flagged)[: N_ROWS - len(flagged)]]
        self.rows, self.labels, self.is_flagged = rows[chosen], labels[chosen], is_flagged[chosen]

    def answers(self, **limits):
        answers = self.explainer.what_if(self.rows, **limits)
        assert ((self.model.predict(answers.rows) != self.labels) == answers.found).all()
        return answers

    def groups(self):
        """The true one-hot groups. get_dummies puts them last, in the order of their columns."""
        raw = self.case.frame.drop(columns="target")
        sizes = raw.select_dtypes(exclude=["number", "bool"]).nunique().tolist()
        ends = self.rows.shape[1] - sum(sizes) + np.cumsum(sizes, dtype=int)
        return [list(range(end - size, end)) for end, size in zip(ends, sizes, strict=True)]

    def optima(self, known, **limits):
        ensemble = self.explainer._fitted.predictor.reading.ensemble
        program = Program(ensemble, self.case.X_train, self.groups(), **limits)
        folder = self.case.cache / "optima" / joblib.hash((ensemble.values, limits))
        found = [
            cached(folder / joblib.hash(row), lambda a=(row, *rest): program.least_distance(*a))
            for row, *rest in zip(self.rows, self.labels, np.fmin(known, np.inf), strict=True)
        ]
        return np.array(found).T


@pytest.mark.parametrize("limited", [False, True], ids=["free", "limited"])
def test_what_if_distance(report, name, frame, limited):
    """With limits, every third column is fixed and at most three may change."""
    question = Question(name, frame)
    fixed = list(range(0, question.rows.shape[1], 3)) if limited else []
    limits = {"max_changes": 3} if limited else {}
    answers = question.answers(fixed=[f"x{at}" for at in fixed], **limits)
    optima, is_solved = question.optima(answers.distance, fixed=fixed, **limits)
    with np.errstate(divide="ignore"):  # a program that ran out of time may have no bound
        ratios = (answers.distance / np.maximum(optima, 0))[answers.found]
    figures = {
        "% found (> 99)": 100 * answers.found.sum() / np.isfinite(optima).sum(),
        "have one": np.isfinite(optima).sum(),
        "solved": is_solved.sum(),
        "median (< 1.05)": np.median(ratios),
        "9 in 10 (< 1.3)": np.quantile(ratios, 0.9, method="inverted_cdf"),
        "flagged, 9 in 10": np.quantile(
            ratios[question.is_flagged[answers.found]], 0.9, method="inverted_cdf"
        ),
        "changes": answers.n_changes[answers.found].mean(),
    }
    report(f"{name}, limited" if limited else name, figures)


def test_what_if_time(race, report, name, frame):
    treecf = pytest.importorskip("treecf")
    question = Question(name, frame)
    if len(question.explainer.classes_) > 2:
        pytest.skip("treecf refuses more than two classes")
    reference, rows = question.case.X_train.astype(float), question.rows
    spans = np.ptp(reference, axis=0)
    peer = treecf.Explainer(question.model, reference, normalizers=np.where(spans, spans, 1))
    targets = [treecf.Target.probability(range=ends) for ends in [(0.5, 1), (0, 0.5)]]

    def peer_answers():
        for label, target in enumerate(targets):
            peer.explain_batch(rows[question.labels == label].astype(float), target, seed=0)

    question.answers()
    ours, theirs, alone = race(
        lambda: question.explainer.what_if(rows),
        peer_answers,
        lambda: [question.explainer.what_if_instance(row) for row in rows],
        rounds=2,
    )
    figures = {
        "ms a row": ours / len(rows) * 1e3,
        "one row alone": alone / len(rows) * 1e3,
        "treecf": theirs / len(rows) * 1e3,
        "treecf / ours (> 10)": theirs / ours,
    }
    report(name, figures)


@pytest.mark.parametrize("family", ["AdaBoost", "RandomForest", "LightGBM"])
def test_what_if_families(race, report, name, frame, family):
    question = Question(name, frame, family)
    found = question.answers().found
    (ours,) = race(lambda: question.explainer.what_if(question.rows), rounds=1)
    figures = {f"{family} ms": ours / len(found) * 1e3, f"{family} % found": 100 * found.mean()}
    report(name, figures)
