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
from sklearn.pipeline import Pipeline, make_pipeline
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


def test_each_kind_of_change_is_refused():
    X, y = numbers()

    def pipeline():
        front = make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough")
        return Pipeline([("front", front), ("trees", adaboost(4))]).fit(X, y)

    other = adaboost(4).fit(X, 1 - y)
    changes = [
        lambda model: model.set_params(trees=other),
        lambda model: model.steps.insert(0, ("scale", StandardScaler().fit(X))),
        lambda model: model[0].transformers_[0][1].fit(2 * X[:, :2]),
        lambda model: model[0].transformers_[0][1].set_params(with_mean=False),
        lambda model: model[-1].estimators_.append(other.estimators_[0]),
        lambda model: model[-1].estimator_weights_.fill(2),
    ]
    for change in changes:
        explainer = AdaWHIPS(model := pipeline(), search="greedy").fit(X)
        model.version = 2  # a note of the user's own is no change
        explainer.explain_instance(X[0])
        change(model)
        with pytest.raises(ValueError, match="changed after"):
            explainer.explain_instance(X[0])


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_booster_trained_further_or_loaded_anew_is_refused(library):
    X, y = numbers()
    module = pytest.importorskip(library)

    def train(labels):
        if library == "xgboost":
            data = module.DMatrix(X, labels)
            return module.train({"objective": "binary:logistic", "nthread": 1}, data, 3), data
        settings = {"objective": "binary", "num_threads": 1, "verbose": -1}
        return module.train(
            settings, module.Dataset(X, labels), 3, keep_training_booster=True
        ), None

    other = train(1 - y)[0]
    changes = {
        "xgboost": [lambda b, data: b.update(data, 3), lambda b, _: b.load_model(other.save_raw())],
        "lightgbm": [
            lambda b, _: b.update(),
            lambda b, _: b.model_from_string(other.model_to_string()),
        ],
    }
    for change in changes[library]:
        booster, data = train(y)
        explainer = AdaWHIPS(booster, search="greedy").fit(X)
        explainer.explain(X)
        change(booster, data)
        with pytest.raises(ValueError, match="changed after"):
            explainer.explain(X)
