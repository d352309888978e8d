"""What a user does to the model or the rows after a call must not spoil its results."""

import copy
import pickle

import numpy as np
import pytest
from pipelines import adaboost, as_polars, patients
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from small_models import FAMILIES, histogram, numbers

from adawhips import AdaWHIPS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = FAMILIES | {
    "pipeline": make_pipeline(StandardScaler(), adaboost()),
    "search": GridSearchCV(histogram(), {"max_depth": [2]}, cv=2),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_fitted_again_is_refused(name):
    X, y = numbers()
    model = clone(MODELS[name]).fit(X, y)
    explainer = AdaWHIPS(model).fit(X)
    batch, apart = explainer.explain(X), copy.deepcopy(explainer)
    model.fit(X, 1 - y)
    for call in (explainer.explain, batch.evaluate, pickle.loads(pickle.dumps(explainer)).explain):
        with pytest.raises(ValueError, match="fitted again"):
            call(X)
    assert pickle.loads(pickle.dumps(batch)).rule_texts() == apart.explain(X).rule_texts()
    np.testing.assert_array_equal(explainer.fit(X).explain(X).predictions, model.predict(X))


def test_a_warm_start_is_noticed():
    X, y = numbers()
    model = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    explainer = AdaWHIPS(model).fit(X)
    before = explainer.explain_instance(X[0])
    model.set_params(n_jobs=1, n_estimators=9)
    assert explainer.explain_instance(X[0]) == before
    model.fit(X, y)
    with pytest.raises(ValueError, match="fitted again"):
        explainer.explain_instance(X[0])


def test_a_shared_step_is_refused_only_if_it_changed():
    X, y = patients(300, 0, gaps=0)
    front = make_column_transformer((StandardScaler(), ["age"]), (OrdinalEncoder(), ["ward"]))
    explainer = AdaWHIPS(make_pipeline(front, adaboost()).fit(X, y)).fit(X)
    before = explainer.explain(X).rule_texts()
    make_pipeline(front, histogram()).fit(X, y)
    assert explainer.explain(X).rule_texts() == before
    make_pipeline(front, histogram()).fit(X[:200], y[:200])
    with pytest.raises(ValueError, match="fitted again"):
        explainer.explain(X)


@pytest.mark.parametrize("convert", [copy.deepcopy, as_polars])
def test_a_batch_keeps_its_own_copy_of_the_frame(convert):
    X, y = patients(300, 0, gaps=0)
    rows = convert(X[["age", "ward"]])
    batch = AdaWHIPS(adaboost().fit(X[["age"]], y)).fit(X).explain(rows)
    before = str(batch.summary(by="ward"))
    if convert is as_polars:
        rows.drop_in_place("ward")
    else:
        rows.loc[:, "ward"] = X["ward"].iloc[0]
    assert str(batch.summary(by="ward")) == before
