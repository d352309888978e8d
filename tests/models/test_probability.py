"""Cut-offs and probabilities, against the model's own predict and predict_proba."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from adawhips import AdaWHIPS, SAMMERClassifier
from adawhips._data.source import Source

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)).round(1)
SIGNAL = X[:, 0] + X[:, 1] / 2 + RNG.normal(size=300)
Y = (SIGNAL > 0.5).astype(int)


def lgbm(**options):
    return lightgbm.LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1, **options)


MODELS = {
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=8, random_state=0),
    "samme_r": lambda: SAMMERClassifier(n_estimators=8, random_state=0),
    "gradient": lambda: ensemble.GradientBoostingClassifier(n_estimators=8),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=8),
    "forest": lambda: ensemble.RandomForestClassifier(10, random_state=0),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=8, n_jobs=1),
    "lightgbm": lgbm,
    "lightgbm forest": lambda: lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
}
BINARY = MODELS | {
    "exponential": lambda: ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=8),
    "slope": lambda: lgbm(sigmoid=0.5),
}


def fit(model, rows=X, **options):
    return AdaWHIPS(model, search="greedy", **options).fit(rows)


def walked(explainer, rows):
    """The labels and probabilities, once the walk is known to stand for the model."""
    predictor, source = explainer._fitted.predictor, Source(rows)
    table = predictor.schema.encode(source)
    assert predictor.walk_decides(source)
    labels, flagged, scores, _ = predictor.forest.walk(table.matrix, 1)
    assert flagged.mean() < 0.3
    return labels[~flagged], ~flagged, predictor.probabilities(source, table, scores, flagged)


@pytest.mark.filterwarnings("ignore:The SAMME.R algorithm", "ignore:X does not have valid")
@pytest.mark.parametrize("name", BINARY)
def test_threshold_decides_as_predict_proba_does(name):
    model = BINARY[name]().fit(X, Y)
    own = model.predict_proba(X)
    threshold = float(np.sort(own[:, 1])[200])  # a probability that occurs, so a tie
    explainer = fit(model, threshold=threshold)
    batch = explainer.explain(X)
    assert (batch.predictions == (own[:, 1] >= threshold)).all()
    assert batch[0].provenance.options["threshold"] == threshold
    np.testing.assert_allclose(walked(explainer, X)[2], own, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The SAMME.R algorithm", "ignore:X does not have valid")
@pytest.mark.parametrize("name", MODELS)
def test_probabilities_of_three_classes(name):
    model = MODELS[name]().fit(X, np.digitize(SIGNAL, [-0.5, 0.7]))
    np.testing.assert_allclose(walked(fit(model), X)[2], model.predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match="3 classes; expected two"):
        fit(model, threshold=0.3)


@pytest.mark.filterwarnings("ignore:X does not have valid")
@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_threshold_on_a_bare_booster(name):
    model = MODELS[name]().fit(X, Y)
    booster = model.get_booster() if name == "xgboost" else model.booster_
    batch = fit(booster, threshold=0.3).explain(X)
    assert (batch.predictions == (model.predict_proba(X)[:, 1] >= 0.3)).all()


@pytest.mark.filterwarnings("ignore:X does not have valid")
def test_a_rate_is_explained_but_is_no_probability():
    model = lgbm(objective="cross_entropy_lambda").fit(X, Y)
    labels, sure, probabilities = walked(fit(model), X)
    assert (labels == model.predict(X)[sure]).all()
    assert probabilities is None
    with pytest.raises(ValueError, match="no probabilities"):
        fit(model, threshold=0.3)


@pytest.mark.parametrize("value", [0, 1, -0.1, "0.3", True, float("nan")])
def test_a_threshold_that_is_no_probability_is_refused(value):
    with pytest.raises(ValueError, match="threshold is"):
        AdaWHIPS(None, threshold=value).fit(X)


@pytest.mark.skipif(not hasattr(model_selection, "FixedThresholdClassifier"), reason="needs 1.5")
@pytest.mark.parametrize("positive", [None, "no"])
@pytest.mark.parametrize("method", ["auto", "decision_function"])
@pytest.mark.parametrize("name", ["adaboost", "exponential"])
def test_threshold_wrappers_are_walked(name, method, positive):
    model = model_selection.FixedThresholdClassifier(
        BINARY[name](), threshold=0.45, pos_label=positive, response_method=method
    ).fit(X, np.array(["no", "yes"])[Y])
    labels, sure, probabilities = walked(fit(model), X)
    assert (model.classes_[labels] == model.predict(X)[sure]).all()
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)


def test_simulated_rows_of_a_calibrated_pipeline_get_its_labels():
    frame = pd.DataFrame({"a": (10 * X[:, 0]).astype(int), "band": pd.cut(X[:, 1], [-9, 0, 9])})
    frame["ward"] = pd.Series(np.where(X[:, 2] > 0, "ICU", None), dtype=object)
    front = make_column_transformer((OneHotEncoder(), ["band", "ward"]), remainder="passthrough")
    model = CalibratedClassifierCV(make_pipeline(front, MODELS["gradient"]()), cv=2).fit(frame, Y)
    predictor = AdaWHIPS(model, threshold=0.3).fit(frame)._fitted.predictor
    table = predictor.schema.encode(Source(frame))
    pd.testing.assert_frame_equal(predictor.schema.decode(table), frame)
    expected = model.predict_proba(frame)[:, 1] >= 0.3
    assert (predictor.label_simulated(table, 1) == expected).all()
