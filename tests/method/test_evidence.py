"""The estimate, the status, and the rows that they rest on."""

import numpy as np
import pandas as pd
import pytest
from core_cases import boosted, data
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from small_models import xgboost

from adawhips import AdaWHIPS, Rule
from adawhips._data.simulation import Neighbourhoods
from adawhips._data.table import Table
from adawhips._results.status import Cause, Evidence, cause_of, statuses_of


def test_the_estimate_is_nearer_the_truth_than_the_reference_rows_are():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6500, 8)).round(1)
    y = X[:, :4].sum(axis=1) + 2 * rng.normal(size=len(X)) > 1.5
    model = RandomForestClassifier(30, random_state=0).fit(X[:500], y[:500])
    batch = AdaWHIPS(model, search="greedy").fit(X[:500]).explain(X[500:])
    batch = batch[batch.predictions]
    truth = batch.evaluate(X[500:], leave_one_out=True).precision.mean()
    assert batch.precision.mean() - truth > 0.1
    assert abs(np.nanmean(batch.expected_precision) - truth) < 0.05


def test_the_estimate_of_a_wrapper_follows_the_wrapper():
    X, y = data(600)
    model = CalibratedClassifierCV(boosted(X, y, n_estimators=5), cv=2).fit(X, y)
    explainer = AdaWHIPS(model).fit(X)
    one, (rows,) = explainer.explain_instance(X[0]), explainer._fitted.simulated.parts
    made_up = rows.take(slice(None)).matrix
    agrees = model.predict(made_up[one.rule.covers(made_up)]) == one.prediction
    assert (one.estimate.n_covered, one.estimate.n_agreeing) == (len(agrees), agrees.sum())
    assert explainer.score_rule(one.rule, one.prediction).estimate == one.estimate


def test_simulated_rows_are_seeded_made_of_real_cells_and_one_hot():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(300, 3)), np.eye(4)[rng.integers(4, size=300)]])

    def simulated(seed):
        near = Neighbourhoods(Table(X, {}), range(3), np.random.default_rng(seed))
        return near.blended(2000, 10)

    rows = simulated(1).take(slice(None)).matrix
    assert (rows == simulated(1).take(slice(None)).matrix).all()
    assert (rows != simulated(2).take(slice(None)).matrix).any()
    assert all((simulated(1).column(j) == rows[:, j]).all() for j in range(7))
    assert all(np.isin(rows[:, j], X[:, j]).all() for j in range(7))
    assert (rows[:, 3:].sum(axis=1) == 1).all()
    assert len(np.unique(rows, axis=0)) > 1800


GOOD = Evidence(0.95, 2, 0.2, 2, False, 100, 99, 0, 0, 0.97)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, Cause.REACHED),
        ({"n_terms": 0}, Cause.NO_TERMS),
        ({"n_covered": 0, "n_agreeing": 0}, Cause.NO_COVERAGE),
        ({"is_unfamiliar": True}, Cause.UNFAMILIAR),
        ({"n_agreeing": 100, "expected_precision": 0.9}, Cause.IMPRECISE),
        ({"holdout_n_covered": 40, "holdout_n_agreeing": 36}, Cause.IMPRECISE),
        ({"holdout_n_covered": 5, "holdout_n_agreeing": 4}, Cause.REACHED),
        ({"holdout_n_covered": 15, "holdout_n_agreeing": 10}, Cause.CONTRADICTED),
        (
            {"holdout_n_covered": 20, "holdout_n_agreeing": 19, "expected_precision": 0.8},
            Cause.CONTRADICTED,
        ),
        (
            {"holdout_n_covered": 300, "holdout_n_agreeing": 295, "expected_precision": 0.8},
            Cause.REACHED,
        ),
        ({"n_agreeing": 85}, Cause.CONTRADICTED),
        ({"n_covered": 9, "n_agreeing": 9}, Cause.FEW_ROWS),
        ({"prior": 0.97, "expected_precision": 0.975}, Cause.LIKE_THE_PRIOR),
        (
            {"prior": 0.97, "n_covered": 30, "n_agreeing": 30, "expected_precision": 1},
            Cause.LIKE_THE_PRIOR,
        ),
        (
            {"prior": 0.97, "n_covered": 900, "n_agreeing": 900, "expected_precision": 1},
            Cause.REACHED,
        ),
    ],
)
def test_status_for_one_rule_and_in_arrays(changes, cause):
    evidence = GOOD._replace(**changes)
    assert cause_of(evidence) is cause
    arrays = Evidence(*evidence[:2], *(np.array([value]) for value in evidence[2:]))
    assert statuses_of(arrays).tolist() == [cause.status]


@pytest.fixture(scope="module")
def loans():
    """Scores have no gaps. Incomes have some, but none among the high scores."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"score": rng.integers(300, 850, 1500), "income": rng.integers(9, 99, 1500)})
    X = X.astype(float).assign(kind=pd.Categorical(rng.choice(list("ab"), 1500), list("abc")))
    X.loc[(X.score < 500) & (rng.random(1500) < 0.2), "income"] = np.nan
    y = (X.score > 700) & (X.income > 40) | (X.kind == "b") & (X.score < 350)
    return AdaWHIPS(xgboost(enable_categorical=True).fit(X, y)).fit(X), X


@pytest.mark.parametrize(
    ("changes", "feature", "missing"),
    [
        ({"score": np.nan}, "score", True),
        ({"score": 9999.0}, "score", False),
        ({"income": -60.0}, "income", False),
        ({"kind": pd.Categorical(["c"], list("abc"))}, "kind", False),
    ],
)
def test_a_row_unlike_the_reference_rows_borrows_no_evidence(loans, changes, feature, missing):
    explainer, X = loans
    row = X[(X.score > 750) & (X.income > 60)][:1]
    assert explainer.explain(row).status[0] == "reached"
    (one,) = batch = explainer.explain(row.assign(**changes))
    assert (one.unfamiliar.feature, one.unfamiliar.missing) == (feature, missing)
    assert one.status == batch.status[0] != "reached"
    assert one.rule.covers(row.assign(**changes))[0]


def test_a_gap_is_familiar_only_where_the_covered_rows_have_it(loans):
    explainer, X = loans
    rows = X[:300].assign(income=np.nan)
    batch = explainer.explain(rows)
    for one in batch:
        if "income" in {term.feature for term in one.rule.terms} and one.status == "reached":
            assert X.income[one.rule.covers(X)].isna().sum() >= 5
    assert (batch.status[(rows.score < 500).to_numpy()] != "unfamiliar").all()


def test_a_rule_that_covers_nothing_has_no_figures(loans):
    one = loans[0].score_rule("score > 2000 and income > 40", 1)
    assert (one.status, one.expected_precision, one.contrasts) == (
        "no_coverage",
        None,
        (None, None),
    )


@pytest.mark.parametrize("threshold", [None, 0.1])
def test_margin_counts_the_intercept(threshold):
    X, y = data(600)
    model = xgboost(learning_rate=0.05).fit(X, y & (X[:, 0] > 0.5))
    assert AdaWHIPS(model, threshold=threshold).fit(X).explain(X).margin.min() >= 0


def test_ranked_reasons_and_probabilities(loans):
    explainer, X = loans
    rows = X[X.score > 690].iloc[:40]
    batch, expected = explainer.explain(rows), []
    for one, (index, row) in zip(batch, rows.iterrows(), strict=True):
        ranked = sorted(zip(one.contrasts, range(9), one.rule.terms, strict=False))
        expected += [
            (index, rank, str(term), row[term.feature], contrast)
            for rank, (contrast, _, term) in enumerate(ranked, 1)
        ]
    frame = batch.to_term_frame()
    assert list(frame[["rank", "term", "value", "contrast"]].itertuples(name=None)) == expected
    assert frame["rank"].max() > 1
    np.testing.assert_allclose(batch.probabilities, explainer.model.predict_proba(rows), atol=1e-6)
    assert batch[3].probabilities == tuple(batch.probabilities[3])


def test_rules_in_another_order_are_one_rule():
    rules = {Rule.parse(text) for text in ("a > 1 AND b = x", "b = x AND a > 1", "a > 1")}
    assert len(rules) == 2
