"""A fingerprint names one model, however it is explained and however often it is saved."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from small_models import FAMILIES, numbers

import adawhips
from adawhips import AdaWHIPS
from adawhips._models.fingerprints import model_fingerprint, state_fingerprint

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


def test_so_does_a_model_of_text():
    notes = np.where(y, "chest pain", "no pain")
    model = make_pipeline(TfidfVectorizer(stop_words=["no"]), LogisticRegression()).fit(notes, y)
    loaded = pickle.loads(pickle.dumps(model))
    loaded.predict(notes)
    assert state_fingerprint(loaded) == state_fingerprint(model)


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


SHIFT = 1


def shifted(rows):
    return rows + SHIFT


class Shifter(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        self.mean_ = rows.mean()
        return self

    def transform(self, rows):
        return shifted(rows) - self.mean_


def test_the_users_own_code_is_part_of_it(monkeypatch):
    assert_names_the_model(make_pipeline(Shifter(), LogisticRegression()), X)
    model = make_pipeline(Shifter(), LogisticRegression()).fit(X, y)
    found = [state_fingerprint(model)]
    monkeypatch.setitem(globals(), "SHIFT", 2)
    found.append(state_fingerprint(model))
    monkeypatch.setattr(Shifter, "transform", lambda self, rows: rows)
    found.append(state_fingerprint(model))

    def times(factor):
        return lambda rows: rows * factor

    for function in (times(2), times(3), lambda rows: rows + 1, lambda rows: rows - 1):
        model.steps[0] = ("own", FunctionTransformer(function))
        found.append(state_fingerprint(model))
    assert all(found)
    assert len(set(found)) == len(found)


class Connection:
    def __getstate__(self):
        raise NotImplementedError


def test_a_model_that_cannot_be_saved_has_none():
    model = LogisticRegression().fit(X, y)
    for model.held in (threading.Lock(), Connection()):
        assert state_fingerprint(model) == ""


def test_the_tables_dtypes_do_not_change_it():
    pl = pytest.importorskip("polars")
    rows = pd.DataFrame({"a": X[:, 0], "b": (X[:, 1] * 10).astype(int), "c": X[:, 2] > 0})
    model = make_pipeline(StandardScaler(), clone(FAMILIES["gradient"])).fit(rows, y)
    narrow = rows.astype({"a": "float32", "b": "int16"})
    batch = AdaWHIPS(model, search="greedy").fit(narrow).explain(narrow[:5])
    assert batch.provenance.model_fingerprint == fingerprint(model, narrow, stand_in=True)
    for table in (rows, rows.convert_dtypes(), pl.from_pandas(narrow)):
        assert adawhips.audit(batch, model, table).same_model
    assert adawhips.audit(batch, clone(model).fit(rows[1:], y[1:]), narrow).same_model is False


@pytest.mark.parametrize("family", ["xgboost", "gradient"])
def test_nor_does_a_sparse_or_narrow_matrix(family):
    model = make_pipeline(StandardScaler(with_mean=False), clone(FAMILIES[family])).fit(X, y)
    narrow = X.astype(np.float32)
    assert fingerprint(model) == fingerprint(model, narrow)
    assert fingerprint(model[-1]) == fingerprint(model[-1], sparse.csr_matrix(X))
    # Version 0.1 stored the fingerprint of the trees as it had read them.
    explainer = AdaWHIPS(model, search="greedy").fit(narrow)
    old = model_fingerprint(explainer._fitted.predictor.reading.ensemble)
    stored = explainer.explain(narrow[:5]).to_frame().assign(model_fingerprint=old)
    assert adawhips.audit(stored, model, narrow).same_model


def test_nor_do_the_levels_that_catboost_meets():
    catboost = pytest.importorskip("catboost")
    rows = pd.DataFrame({"a": X[:, 0], "ward": np.where(y, "ICU", "day")})
    options = {"cat_features": ["ward"], "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(3, thread_count=1, **options).fit(rows, y)
    batch = AdaWHIPS(model, search="greedy").fit(rows).explain(rows[:5])
    assert adawhips.audit(batch, model, rows[rows.ward == "day"]).same_model
