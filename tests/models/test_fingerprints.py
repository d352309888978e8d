"""A fingerprint names one model, however it is explained and however often it is saved."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from small_models import FAMILIES, numbers

import adawhips
from adawhips import AdaWHIPS
from adawhips._models.fingerprints import state_fingerprint

X, y = numbers()


def fingerprint(model, rows=X, **options):
    explainer = AdaWHIPS(model, search="greedy", **options).fit(rows)
    return explainer.explain(rows[:1]).provenance.model_fingerprint


def test_no_option_changes_it():
    model = clone(FAMILIES["gradient"]).fit(X, y)
    own = fingerprint(model)
    assert fingerprint(model, X[:50], threshold=0.2) == fingerprint(model, stand_in=True) == own
    assert fingerprint(clone(model).fit(X[1:], y[1:])) != own


def assert_names_the_model(pattern, rows):
    model = clone(pattern).fit(rows, y)
    own = state_fingerprint(model)
    model.predict(rows)
    assert state_fingerprint(model) == state_fingerprint(pickle.loads(pickle.dumps(model))) == own
    assert state_fingerprint(clone(pattern).fit(rows[1:], y[1:])) != own


@pytest.mark.parametrize(
    "pattern",
    [
        KNeighborsClassifier(),
        make_pipeline(FunctionTransformer(np.tanh), PCA(2), FAMILIES["lightgbm"]),
        VotingClassifier([(name, FAMILIES[name]) for name in ("forest", "histogram", "xgboost")]),
    ],
    ids=["neighbours", "pipeline", "voting"],
)
def test_a_model_without_readable_trees_keeps_it_through_use_and_saving(pattern):
    assert_names_the_model(pattern, X)


def test_so_does_catboost_with_target_statistics():
    catboost = pytest.importorskip("catboost")
    rows = pd.DataFrame({"a": X[:, 0], "code": X[:, 2].astype(str)})
    options = {"cat_features": ("code",), "verbose": 0, "allow_writing_files": False}
    assert_names_the_model(catboost.CatBoostClassifier(3, thread_count=1, **options), rows)


def test_an_audit_knows_the_model_behind_a_stand_in():
    model = LogisticRegression().fit(X, y)
    batch = AdaWHIPS(model, search="greedy").fit(X[:200]).explain(X[:5])
    assert adawhips.audit(batch, pickle.loads(pickle.dumps(model)), X[200:]).same_model
    assert adawhips.audit(batch, clone(model).fit(X[1:], y[1:]), X[200:]).same_model is False


def test_a_model_that_runs_the_users_own_code_has_none():
    model = make_pipeline(FunctionTransformer(lambda rows: rows + 1), LogisticRegression())
    assert state_fingerprint(model.fit(X, y)) == ""
