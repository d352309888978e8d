"""A stand-in for a voting ensemble and a PCA pipeline: its cost, and its rules beside Anchors'.

What a stand-in loses against a model's own trees is measured by `python -m benchmarks.flagged`,
once with `--options "{'stand_in': True}"` and once without.
"""

from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from adawhips import AdaWHIPS

from .cases import Case, bulk_rows, cached
from .study import anchors, scoring
from .test_pipelines import pipeline_around

N_ROWS = 10_000
N_ANCHORS = 10  # flagged rows for each data set and model
BOOSTED = XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1)
MEMBERS = {
    "boosted": BOOSTED,
    "forest": RandomForestClassifier(random_state=0),
    "linear": LogisticRegression(max_iter=1000),
}
MODELS = {
    "voting": VotingClassifier([*MEMBERS.items()], voting="soft"),
    "PCA": make_pipeline(PCA(0.9), BOOSTED),
}


def fitted(case, kind):
    model = pipeline_around(clone(MODELS[kind]))
    model[0].set_params(sparse_threshold=0)
    y = np.unique(case.y_train, return_inverse=True)[1]
    return cached(
        case.cache / "models" / f"{kind}-{case.key}.pkl", lambda: model.fit(case.train, y)
    )


def anchors_rules(case, kind, model):
    """Anchors' rules for the first flagged test rows. A row that it gives up on has none."""
    rows = np.flatnonzero(scoring.flagged(model.predict(case.test)))[:N_ANCHORS]
    folder = case.cache / "anchors" / f"{kind}-{case.key}"
    find = partial(anchors.rules, model, case.train, case.test)
    return [rule for row in rows for rule in cached(folder / f"{row}.pkl", partial(find, [row]))]


@pytest.mark.parametrize("kind", MODELS)
def test_stand_in_cost(race, report, name, frame, kind):
    case = Case(name, frame)
    model, rows = fitted(case, kind), bulk_rows(case.test, N_ROWS)
    explainer = AdaWHIPS(model, n_jobs=1).fit(case.train)
    assert (explainer.explain(rows).predictions == model.predict(rows)).all()
    ours, predict = race(lambda: explainer.explain(rows), lambda: model.predict(rows), rounds=3)
    figures = {
        "predict, us a row": predict / N_ROWS * 1e6,
        "explain, us a row": ours / N_ROWS * 1e6,
        "explain / (predict + 10 us) (< 1)": ours / (predict + 10e-6 * N_ROWS),
    }
    report(f"{name}, {kind}", figures)


@pytest.mark.parametrize("kind", MODELS)
def test_stand_in_beside_anchors(race, report, name, frame, kind):
    pytest.importorskip("anchor")
    case = Case(name, frame)
    model, rows = fitted(case, kind), bulk_rows(case.test, 1000)
    theirs, labels = anchors_rules(case, kind, model), model.predict(case.test)
    batch = AdaWHIPS(model).fit(case.train).explain(case.test)
    (seconds,) = race(lambda: AdaWHIPS(model, n_jobs=1).fit(case.train).explain(rows), rounds=2)
    ours = [
        scoring.Found(row, batch[row].rule.covers(case.test), batch.n_terms[row], seconds / 1000)
        for row in (int(rule.row) for rule in theirs)
    ]
    ours, theirs = (
        scoring.leave_one_out(rules, labels, len(model.classes_)).mean(numeric_only=True)
        for rules in (ours, theirs)
    )
    figures = {
        "precision": ours.precision,
        "Anchors' precision": theirs.precision,
        "coverage": ours.coverage,
        "Anchors' coverage": theirs.coverage,
        "coverage ratio (> 2)": ours.coverage / theirs.coverage,
        "seconds for fit and 1,000 rows": seconds,
        "times faster (> 1,000)": theirs.seconds / ours.seconds,
    }
    report(f"{name}, {kind}", figures)
