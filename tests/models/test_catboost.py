"""CatBoost's trees, walked in plain NumPy, against the library."""

import numpy as np
import pandas as pd
import pytest
import walking
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from small_models import beside_cuts, numbers

from adawhips import AdaWHIPS
from adawhips._data.source import Source
from adawhips._models.predictor import Predictor
from adawhips._models.readers import read_trees
from adawhips._models.refusals import Unreadable

catboost = pytest.importorskip("catboost")
SMALL = {"iterations": 8, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def classifier(**options):
    return catboost.CatBoostClassifier(**SMALL | options)


def wards():
    X, y = numbers(gaps=True)
    ward = np.random.default_rng(1).choice(["ICU", "ER", "día"], len(X))
    X = pd.DataFrame(X, columns=list("abcd"))
    X.insert(1, "ward", ward)
    X["code"] = np.arange(len(X)) % 3 - 1
    return X, np.where(X.code == -1, 0, y | (ward == "día"))


def check(model, X, reference):
    ensemble = read_trees(model, rows=reference).ensemble
    ours, theirs = walking.scores(ensemble, X), model.predict(X, "RawFormulaVal")
    ours = ours[:, 1] - ours[:, 0] if theirs.ndim == 1 else ours
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=ensemble.tie_band / 2)
    sure = ~walking.doubtful(ensemble, X)
    assert sure.mean() > 0.95
    np.testing.assert_array_equal(walking.labels(ensemble, X)[sure], model.predict(X).ravel()[sure])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nan_mode": "Max"},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide", "depth": 6, "max_leaves": 9, "nan_mode": "Max"},
    ],
)
def test_rows_on_and_beside_every_cut(options, n_classes):
    X, y = numbers(n_classes, gaps=True)
    X[:, 0] = np.nan_to_num(X[:, 0])  # one column whose gaps the model has never seen
    model = classifier(**options).fit(X, np.array(["w", "c", "x", "a"])[y])
    model.set_scale_and_bias(1.5, [0.3] if n_classes == 2 else [0.1, 0.2, 0.0, -0.4])
    odd = [np.where(np.isnan(numbers(gaps=True, seed=1)[0]), v, X) for v in (np.nan, np.inf, -1e39)]
    check(model, np.vstack([beside_cuts(read_trees(model).ensemble, X), *odd]), X)


@pytest.mark.parametrize("file", ["cbm", "json"])
def test_one_hot_levels_in_a_saved_file(file, tmp_path):
    X, y = wards()
    model = classifier(cat_features=["ward", "code"], one_hot_max_size=3, iterations=20).fit(X, y)
    model.save_model(tmp_path / "model", file)
    model = catboost.CatBoostClassifier().load_model(tmp_path / "model", file)
    check(model, X, X)
    explainer = AdaWHIPS(model).fit(X.iloc[:, ::-1])
    rows = pd.concat([X, X.assign(ward="new")])
    batch = explainer.explain(rows)
    np.testing.assert_array_equal(batch.predictions, model.predict(rows))
    assert {"ward", "code"} <= {term.feature for e in batch for term in e.rule.terms}


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("Logloss", 2), ("MultiClass", 3), ("MultiClassOneVsAll", 3)]
)
def test_probabilities_are_the_librarys(loss, n_classes):
    X, y = numbers(n_classes)
    model = classifier(loss_function=loss).fit(X, y)
    predictor, source = Predictor.of(model, Source(X), None), Source(X)
    scores = walking.scores(predictor.reading.ensemble, X)
    ours = predictor.probabilities(source, predictor.schema.encode(source), scores)
    np.testing.assert_allclose(ours, model.predict_proba(X), atol=1e-9)


def test_the_models_own_cut_off_decides():
    X, y = numbers()
    model = classifier().fit(X, y)
    usual = model.predict(X)
    model.set_probability_threshold(0.8)
    assert (model.predict(X) != usual).any()
    np.testing.assert_array_equal(AdaWHIPS(model).fit(X).explain(X).predictions, model.predict(X))


def test_refusals(tmp_path):
    X, y = wards()
    with pytest.raises(Unreadable, match="target statistics"):
        read_trees(classifier(cat_features=["ward"]).fit(X, y), rows=X)
    X, y = numbers()
    with pytest.raises(NotFittedError, match=r"catboost\.CatBoostClassifier"):
        read_trees(classifier())
    with pytest.raises(ValueError, match="multi-output, with 2 targets"):
        read_trees(classifier(loss_function="MultiLogloss").fit(X, np.column_stack([y, 1 - y])))
    regressor = catboost.CatBoostRegressor(**SMALL).fit(X, y)
    regressor.save_model(tmp_path / "model")
    for model in (regressor, catboost.CatBoostClassifier().load_model(tmp_path / "model")):
        with pytest.raises(TypeError, match="regressor"):
            read_trees(model)
    plain = catboost.CatBoost(SMALL | {"loss_function": "Logloss"}).fit(X, y)
    with pytest.raises(TypeError, match=r"catboost\.to_classifier\(model\)"):
        read_trees(plain)
    check(catboost.to_classifier(plain), X, X)


@pytest.mark.parametrize("one_hot_max_size", [1, 9], ids=["stand-in", "trees"])
def test_polars_categories_reach_it_as_text(one_hot_max_size):
    pl = pytest.importorskip("polars")
    X, y = wards()
    model = classifier(cat_features=["ward"], one_hot_max_size=one_hot_max_size).fit(X, y)
    text = pl.DataFrame(X.to_dict("list"))
    try:
        model.predict(text)
    except catboost.CatBoostError:
        pytest.skip("This CatBoost takes no Polars frame.")
    rows = text.cast({"ward": pl.Categorical})
    batch = AdaWHIPS(model, search="greedy").fit(rows).explain(rows)
    np.testing.assert_array_equal(batch.predictions, model.predict(X))


def as_renamed(X):
    return X.rename({"ward": "unit"})


@pytest.mark.parametrize("around", ["step", "renaming step", "vote"])
def test_polars_categories_reach_it_as_text_inside_another_model(around):
    pl = pytest.importorskip("polars", minversion="2")
    X, y = wards()
    text = pl.DataFrame(X.to_dict("list"))
    step = FunctionTransformer(as_renamed if around == "renaming step" else None)
    model = make_pipeline(step, classifier(cat_features=(1,)))
    if around == "vote":
        model = VotingClassifier([("one", model), ("other", "drop")], voting="soft")
    try:
        model.fit(text, y)
    except catboost.CatBoostError:
        pytest.skip("This CatBoost takes no Polars frame.")
    rows = text.cast({"ward": pl.Categorical})
    batch = AdaWHIPS(model, search="greedy").fit(rows).explain(rows)
    np.testing.assert_array_equal(batch.predictions, model.predict(text))


def test_a_step_that_uses_up_a_polars_category_still_gets_it():
    pl = pytest.importorskip("polars", minversion="2")
    X, y = wards()
    rows = pl.DataFrame(X.to_dict("list")).cast({"ward": pl.Categorical})
    is_day = FunctionTransformer(
        lambda X: X.select(pl.col("a"), (pl.col(pl.Categorical) == "día").cast(float)).to_numpy()
    )
    model = make_pipeline(is_day, classifier()).fit(rows, y)
    batch = AdaWHIPS(model, search="greedy").fit(rows).explain(rows)
    np.testing.assert_array_equal(batch.predictions, model.predict(rows))


def test_a_row_of_floats_may_hold_a_new_integer_level():
    X, y = wards()
    X = X.drop(columns="ward").astype({"code": "category"})
    model = classifier(cat_features=["code"], one_hot_max_size=9).fit(X, y)
    new = X[:1].assign(code=7)
    found = AdaWHIPS(model, search="greedy").fit(X).explain_instance(new.iloc[0])
    np.testing.assert_allclose(found.probabilities, model.predict_proba(new)[0])
