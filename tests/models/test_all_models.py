"""One suite over every family of models, binary and multi-class, against the real libraries."""

import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from small_models import (
    FAMILIES,
    beside_cuts,
    categories,
    lightgbm,
    numbers,
)

from adawhips import AdaWHIPS, Explanation, Explanations, Rule
from adawhips._models.readers import read_trees
from adawhips.reference import ReferenceAdaWHIPS

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names.*LGBM")

BOOSTERS = ["xgboost", "lightgbm"]
SETUPS = [
    *((family, "array") for family in FAMILIES),
    *((family, "pipeline") for family in FAMILIES),
    *((family, "gaps") for family in ("histogram", "forest", *BOOSTERS)),
    *((family, "categories") for family in ("histogram", *BOOSTERS)),
    *((family, "sparse") for family in ("samme", "forest", *BOOSTERS)),
    *((family, kind) for family in BOOSTERS for kind in ("marker", "booster")),
]
N_TRAIN, N_HOLDOUT = 260, 100


def table_and_model(family, kind, n_classes):
    model = clone(FAMILIES[family])
    if kind == "pipeline":
        steps = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), ["blood pressure", "age"]),
            (OneHotEncoder(sparse_output=False), ["town", "ward", "grade"]),
        )
        X, y = categories(n_classes)
        return X.assign(age=X.age.mask(X.index % 9 == 0)), y, make_pipeline(steps, model)
    if kind in ("categories", "booster"):
        return *categories(n_classes), model
    X, y = numbers(n_classes, gaps=kind in ("gaps", "marker"))
    if kind == "marker" and family == "xgboost":
        return np.nan_to_num(X, nan=-999), y, model.set_params(missing=-999)
    if kind == "marker":
        return X, y, model.set_params(zero_as_missing=True)
    return sparse.csr_matrix(X) if kind == "sparse" else X, y, model


def booster_labels(booster, X):
    X = xgb.DMatrix(X, enable_categorical=True) if isinstance(booster, xgb.Booster) else X
    scores = booster.predict(X)
    return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0.5).astype(int)


@cache
def build(family, kind, n_classes):
    X, y, model = table_and_model(family, kind, n_classes)
    y = y if family == "xgboost" else np.array(["well", "ill", "frail"])[y]
    train, holdout, test = X[:N_TRAIN], X[N_TRAIN:][:N_HOLDOUT], X[N_TRAIN + N_HOLDOUT :]
    predict = model.fit(train, y[:N_TRAIN]).predict
    if kind == "booster":
        model = model.get_booster() if family == "xgboost" else model.booster_

        def predict(rows):
            return booster_labels(model, rows)

    explainer = AdaWHIPS(model).fit(train, X_holdout=holdout)
    return SimpleNamespace(
        model=model,
        predict=predict,
        train=train,
        holdout=holdout,
        test=test,
        explainer=explainer,
        batch=explainer.explain(test),
    )


@pytest.fixture(
    params=[  # the quick tests take two and three classes in turn
        pytest.param((*setup, n_classes), marks=[pytest.mark.slow] * ((at + n_classes) % 2))
        for at, setup in enumerate(SETUPS)
        for n_classes in (2, 3)
    ],
    ids=lambda param: "-".join(map(str, param)),
)
def case(request):
    return build(*request.param)


def row(X, i):
    return X.iloc[i] if isinstance(X, pd.DataFrame) else X[i]


def assert_recounted(case, batch):
    """Each rule, read back from its text, holds for its row and gives its own figures."""
    np.testing.assert_array_equal(batch.predictions, case.predict(case.test))
    tables = [(X, case.predict(X)) for X in (case.train, case.holdout)]
    assert batch.n_terms.mean() >= 1
    for i, explanation in enumerate(batch):
        rule = Rule.parse(str(explanation.rule))
        assert rule.covers(case.test)[i], rule
        for figures, (X, labels) in zip(
            (explanation.reference, explanation.holdout), tables, strict=True
        ):
            covered = labels[rule.covers(X)]
            recount = len(labels), len(covered), (covered == explanation.prediction).sum()
            assert (figures.n_rows, figures.n_covered, figures.n_agreeing) == recount, rule


def test_predictions_rules_and_figures(case):
    assert_recounted(case, case.batch)
    assert case.batch.precision.mean() > np.mean([e.prior for e in case.batch]) + 0.1


def test_greedy_search(case):
    explainer = AdaWHIPS(case.model, search="greedy").fit(case.train, X_holdout=case.holdout)
    assert_recounted(case, explainer.explain(case.test))


def test_leave_one_out_figures(case):
    labels, figures = case.predict(case.test), case.batch.evaluate(case.test, leave_one_out=True)
    for i, explanation in enumerate(case.batch):
        others = np.delete(labels, i)[np.delete(explanation.rule.covers(case.test), i)]
        assert figures.n_covered[i] == len(others)
        assert figures.precision[i] * len(others) == pytest.approx((others == labels[i]).sum())


def test_the_reference_and_a_single_row_give_the_same_rules(case):
    reference = ReferenceAdaWHIPS(case.model).fit(case.train, X_holdout=case.holdout)
    greedy = AdaWHIPS(case.model, search="greedy").fit(case.train, X_holdout=case.holdout)
    for explainer, batch in (reference, greedy.explain(case.test)), (case.explainer, case.batch):
        for i, expected in enumerate(batch[:6]):
            found = explainer.explain_instance(row(case.test, i))
            assert (found.prediction, found.rule) == (expected.prediction, expected.rule)
            assert (found.reference, found.holdout) == (expected.reference, expected.holdout)
            assert found.contrasts == expected.contrasts
            assert (found.estimate, found.unfamiliar) == (expected.estimate, expected.unfamiliar)
            assert found.margin == pytest.approx(expected.margin)


def test_json_and_pickle(case):
    assert Explanation.from_json(case.batch[0].to_json()) == case.batch[0]
    assert list(Explanations.from_json(case.batch.to_json())) == list(case.batch)
    assert list(pickle.loads(pickle.dumps(case.explainer)).explain(case.test)) == list(case.batch)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("family", "kind"), [setup for setup in SETUPS if setup[1] in ("array", "gaps", "marker")]
)
def test_rows_on_and_beside_every_cut(family, kind, n_classes):
    case = build(family, kind, n_classes)
    X = beside_cuts(read_trees(case.model).ensemble, case.train)
    batch = case.explainer.explain(X)
    np.testing.assert_array_equal(batch.predictions, case.predict(X))
    for i in np.random.default_rng(0).choice(len(X), 60):
        rule = Rule.parse(str(batch[i].rule))
        assert rule.covers(X[[i]])[0], rule
        assert rule.covers(case.train).sum() == batch.n_covered[i], rule


def test_lightgbm_casts_an_integer_matrix_to_float32():
    X = 2**26 + np.arange(400)[:, None] % 40
    model = lightgbm().fit(X.astype(float), X[:, 0] % 40 > 13)
    assert (model.predict(X) != model.predict(X.astype(float))).any()
    np.testing.assert_array_equal(AdaWHIPS(model).fit(X).explain(X).predictions, model.predict(X))


def test_xgboost_reads_a_stored_zero_as_a_number():
    case = build("xgboost", "sparse", 3)
    stored = case.test.copy()
    stored.data[::2] = 0
    for X in (stored, case.test.toarray()):
        assert (case.predict(X) != case.predict(sparse.csr_matrix(X + 0 * X))).any()
        np.testing.assert_array_equal(case.explainer.explain(X).predictions, case.predict(X))
