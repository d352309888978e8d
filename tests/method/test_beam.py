"""The default search and its rule book."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from core_cases import assert_recounts, boosted, data
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from small_models import lightgbm, xgboost

from adawhips import AdaWHIPS, algorithms
from adawhips._method import rule_book, simulated_rows


@pytest.fixture(scope="module")
def case():
    X, y = data(3000, n_features=8)
    return boosted(X[:700], y[:700], depth=4, n_estimators=60), X[:700], X[700:]


def beam(case, **options):
    return AdaWHIPS(case[0], **options).fit(case[1]).explain(case[2][:200])


def merit(n, m, n_terms, n_of_class, n_rows):
    """The objective in docs/beam.md, at the default options and for a prior under 0.8."""
    s = n / (m + 0.6)
    width = 0.35 * (n / (n_rows + 1) + n / (n_of_class + 1)) / 3
    doubt = 0.75 * np.sqrt(s * (1 - s) / (m + 2))
    return s - 2 * max(0.95 - s, 0) + width - doubt - 0.007 * n_terms


def terms_on_paths(explainer, x):
    return {term for path in algorithms.extract_paths(explainer, x).paths for term in path.terms}


def pushes(model, x, X, term, label):
    """Whether the model is less sure of the label at the nearest real value across the term."""
    across = X[~term.covers(X), term.position]
    moved = x.copy()
    moved[term.position] = across.max() if term.op == ">" else across.min()
    before, after = model.predict_proba([x, moved])[:, label]
    return after < before


def test_against_exhaustive_search(monkeypatch):
    monkeypatch.setattr(simulated_rows, "GUIDE_ROWS", 0)
    monkeypatch.setattr(rule_book, "MOST_ROUNDS", 0)  # no book, so that every row is searched
    gaps = []
    for seed in range(4):
        X, y = data(400, seed=seed, n_features=4, decimals=1)
        model = boosted(X, y, depth=2, n_estimators=10)
        explainer, labels = AdaWHIPS(model, tolerance=0).fit(X), model.predict(X)
        for x, found in zip(X[:15], explainer.explain(X[:15]), strict=True):
            agrees, label = labels == found.prediction, found.prediction
            terms = [t for t in terms_on_paths(explainer, x) if pushes(model, x, X, t, label)]
            assert set(found.rule.terms) <= set(terms)
            best = max(
                merit(agrees[rows].sum(), rows.sum(), size, agrees.sum(), len(X))
                for size in range(1, 7)
                for rows in map(
                    np.logical_and.reduce, combinations([t.covers(X) for t in terms], size)
                )
            )
            counts = found.n_agreeing, found.n_covered, len(found.rule.terms)
            gaps.append(best - merit(*counts, agrees.sum(), len(X)))
    assert min(gaps) > -1e-12
    assert np.mean(np.array(gaps) < 1e-12) >= 0.95
    assert max(gaps) < 0.02


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_terms": 2},
        {"exclude_features": ["x0", "x1"]},
        {"n_bootstraps": 20, "tolerance": 0.3},
    ],
)
def test_promises_and_options_hold_on_real_rows_only(case, options):
    model, X, rows = case
    labels = model.predict(X)
    for x, one in zip(rows[:30], beam(case, **options)[:30], strict=True):
        assert_recounts(one, x, X, labels)
        assert one.reference.n_rows == len(X)
        assert len(one.rule.terms) <= options.get("max_terms", 8)
        assert not {t.feature for t in one.rule.terms} & {*options.get("exclude_features", ())}
        assert all(contrast < 0 for contrast in one.contrasts)
        assert len(one.contrasts) <= 1 or max(one.contrasts) < -options.get("tolerance", 0.1)


def test_beats_greedy_on_unseen_rows(case):
    greedy = beam(case, search="greedy").evaluate(case[2], leave_one_out=True)
    found = beam(case).evaluate(case[2], leave_one_out=True)
    assert found.coverage.mean() > greedy.coverage.mean()
    assert found.stability.mean() > greedy.stability.mean()


def test_options_move_the_balance(case):
    narrow, wide = beam(case, coverage_weight=0), beam(case, coverage_weight=1)
    assert wide.coverage.mean() > narrow.coverage.mean()
    assert wide.precision.mean() < narrow.precision.mean()
    assert beam(case, target_stability=0.5).precision.mean() < beam(case).precision.mean()
    assert beam(case, n_bootstraps=50).n_terms.mean() < beam(case).n_terms.mean()


def test_an_option_that_greedy_ignores_is_refused(case):
    with pytest.raises(ValueError, match=r"coverage_weight is 0\.1, but search='greedy'"):
        beam(case, search="greedy", coverage_weight=0.1)


@pytest.mark.parametrize("family", ["boosted", "extra"])
def test_most_rows_take_a_book_rule_and_every_term_is_on_their_own_paths(case, family):
    model, X, rows = case
    if family == "extra":  # random cuts, of which many print alike
        X, rows = X.round(), rows.round()
        model = ExtraTreesClassifier(20, random_state=0).fit(X, model.predict(X))
    explainer = AdaWHIPS(model).fit(X)
    fitted = explainer._fitted
    found = fitted.engine.explain(rows, None, fitted.book, 1, 0)[0]
    assert (found["rule"] < len(fitted.listed.rules)).mean() > 0.8
    for x, one in zip(rows[:25], explainer.explain(rows[:25]), strict=True):
        assert set(one.rule.terms) <= terms_on_paths(explainer, x)


def test_a_book_rule_is_made_to_hold_for_a_value_between_the_real_ones():
    X = np.repeat([[0.0], [1000.0]], 30, axis=0)
    explainer = AdaWHIPS(boosted(X, X[:, 0] > 0)).fit(X + [[0], [37]] * 30)
    rows = np.array([[1000.0], [500.1], [499.9], [1000.0]])
    batch = explainer.explain(rows)
    assert all(one.rule.covers(rows[[i]])[0] for i, one in enumerate(batch))
    assert replace(batch[0], index=3) == batch[3]


@pytest.mark.parametrize(
    "model",
    [
        xgboost(n_estimators=30, monotone_constraints=(1, 1, 0)),
        lightgbm(monotone_constraints=[1, 1, 0], monotone_constraints_method="advanced"),
        HistGradientBoostingClassifier(max_iter=30, monotonic_cst=[1, 1, 0]),
    ],
    ids=["xgboost", "lightgbm", "histogram"],
)
def test_no_term_goes_against_a_monotone_constraint(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    X[:, 1] = 0.4 * X[:, 1] - X[:, 0]  # alone, a high x1 goes with class 0
    X = X.round(2)
    model.fit(X, 2 * X[:, 0] + X[:, 1] + 0.3 * X[:, 2] + rng.normal(size=1500) / 3 > 0.8)
    batch = AdaWHIPS(model).fit(X[:1000]).explain(X[1000:])
    seen = {(t.op, one.class_name) for one in batch for t in one.rule.terms if t.position < 2}
    assert seen == {(">", batch.class_names[1]), ("<=", batch.class_names[0])}


def test_noise_alone_gives_the_usual_decision():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5)).round(2)
    y = X[:, 0] > 2
    model = boosted(X, y ^ (rng.random(2000) < 0.005), depth=1)
    batch = AdaWHIPS(model, exclude_features=["x0"]).fit(X).explain(X[X[:, 0] < 1][:200])
    assert set(batch.status) == {"no_terms"}


def test_a_long_list_of_categories_counts_as_a_long_rule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(600, size=4000), "dose": rng.normal(size=4000).round(1)})
    y = X.dose + rng.normal(size=600)[X.code] / 2 > 0.5
    front = make_column_transformer((TargetEncoder(), ["code"]), remainder="passthrough")
    model = make_pipeline(front, xgboost(n_estimators=20)).fit(X, y)

    def long_lists(search):
        batch = AdaWHIPS(model, search=search).fit(X).explain(X[:200])
        return sum(len(term.levels) > 100 for one in batch for term in one.rule.terms)

    assert long_lists("beam") < long_lists("greedy") / 2


@pytest.mark.parametrize("n_classes", [5, 12])
def test_counts_where_classes_share_a_vector(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 4)).round(1)
    y = np.digitize(X[:, 0] + X[:, 1], np.linspace(-1, 3, n_classes - 1))
    model = ExtraTreesClassifier(8, max_depth=7, random_state=0).fit(X, y)
    for x, one in zip(X[:25], AdaWHIPS(model).fit(X).explain(X[:25]), strict=True):
        assert_recounts(one, x, X, model.predict(X))
