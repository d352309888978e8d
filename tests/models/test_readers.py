"""Each reader's trees, walked in plain NumPy, against the real library."""

import pickle
import subprocess
import sys
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import walking
import xgboost as xgb
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    RUSBoostClassifier,
)
from scipy import sparse
from sklearn import ensemble as sk
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from small_models import (
    HAS_SAMME_R,
    QUIET,
    SAMME,
    SMALL,
    TREE,
    beside_cuts,
    categories,
    histogram,
    lightgbm,
    numbers,
    xgboost,
)

from adawhips._models.readers import read_trees
from adawhips._models.readers.common import float32_cuts
from adawhips._models.refusals import Unreadable
from adawhips.samme_r import SAMMERClassifier

XGBOOST_KEEPS_NAMES = hasattr(xgb.Booster, "get_categories")

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*SAMME.R algorithm", "ignore:X does not have valid feature names.*LGBM"
)


def library_scores(model, X):
    """The library's own sum of the leaves; for a binary model, class 1's lead."""
    if isinstance(model, xgb.Booster):
        return model.predict(xgb.DMatrix(X, enable_categorical=True), output_margin=True)
    if isinstance(model, xgb.XGBClassifier):
        return model.predict(X, output_margin=True)
    if isinstance(model, lgb.Booster | lgb.LGBMClassifier):
        return model.predict(X, raw_score=True)
    if isinstance(model, SAMMERClassifier) or getattr(model, "algorithm", "") == "SAMME.R":
        return model.decision_function(X) * len(model.estimators_)
    if isinstance(model, sk.AdaBoostClassifier):
        total, K = model.estimator_weights_.sum(), model.n_classes_
        return (model.decision_function(X) * (K - 1) + (K > 2)) * total / K
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    sums = model.predict_proba(X) * len(getattr(model, "estimators_", [model]))
    return sums[:, 1] - sums[:, 0] if sums.shape[1] == 2 else sums


def check(model, X, reading=None, trusted=0.8):
    """On every row that the columns vouch for, scores and sure labels are the library's."""
    reading = pickle.loads(pickle.dumps(reading or read_trees(model)))
    ensemble = reading.ensemble
    usual, sure = ~walking.unusual(ensemble, X), ~walking.doubtful(ensemble, X)
    ours, theirs = walking.scores(ensemble, X), library_scores(model, X)
    ours = ours[:, 1] - ours[:, 0] if theirs.ndim == 1 else ours
    np.testing.assert_allclose(ours[usual], theirs[usual], rtol=0, atol=ensemble.tie_band / 2)
    labels = reading.predict(X)
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_array_equal(walking.labels(ensemble, X)[sure], labels[sure])
    assert sure.mean() >= trusted
    return ensemble


WITHOUT_GAPS = {
    "samme": sk.AdaBoostClassifier(TREE, **SMALL, **SAMME),
    "samme-extra": sk.AdaBoostClassifier(ExtraTreeClassifier(max_depth=5), **SMALL, **SAMME),
    "adaboost-default": sk.AdaBoostClassifier(learning_rate=0.5, **SMALL),
    "rusboost": RUSBoostClassifier(TREE, **SMALL, **SAMME),
    "samme.r": SAMMERClassifier(TREE, **SMALL),
    "gradient": sk.GradientBoostingClassifier(**SMALL),
    "gradient-zero": sk.GradientBoostingClassifier(init="zero", subsample=0.5, **SMALL),
    "gradient-stopped": sk.GradientBoostingClassifier(n_iter_no_change=1, tol=0.03, random_state=0),
    "extra": sk.ExtraTreesClassifier(max_depth=5, **SMALL),
    "extra-tree": ExtraTreeClassifier(max_depth=6, random_state=0),
    "balanced-bagging": BalancedBaggingClassifier(TREE, max_features=3, **SMALL),
    "balanced-forest": BalancedRandomForestClassifier(
        max_depth=4, sampling_strategy="all", replacement=True, bootstrap=False, **SMALL
    ),
}
WITH_GAPS = {
    "forest": sk.RandomForestClassifier(min_samples_leaf=3, class_weight="balanced", **SMALL),
    "tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "bagging": sk.BaggingClassifier(TREE, max_features=3, bootstrap_features=True, **SMALL),
    "histogram": histogram(),
    "histogram-stopped": histogram(early_stopping=True, n_iter_no_change=1, tol=0.05),
    "xgboost": xgboost(),
    "xgboost-dart": xgboost(booster="dart", rate_drop=0.5),
    "xgboost-parallel": xgboost(num_parallel_tree=3, subsample=0.6, n_estimators=3),
    "xgboost-pruned": xgboost(tree_method="exact", gamma=4, max_depth=6),
    "xgboost-leafwise": xgboost(grow_policy="lossguide", max_leaves=9, max_depth=0),
    "xgboost-base": xgboost(base_score=0.9999, min_child_weight=0),
    "lightgbm": lightgbm(),
    "lightgbm-dart": lightgbm(boosting_type="dart", drop_rate=0.5, skip_drop=0),
    "lightgbm-rf": lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1),
    "lightgbm-zero": lightgbm(zero_as_missing=True),
    "lightgbm-no-missing": lightgbm(use_missing=False),
}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", WITHOUT_GAPS | WITH_GAPS)
def test_rows_on_and_beside_every_cut(name, n_classes):
    X, y = numbers(n_classes, gaps=name in WITH_GAPS)
    labels = y if name.startswith("xgboost") else np.array(["w", "c", "x", "a"])[y]
    model = clone((WITHOUT_GAPS | WITH_GAPS)[name]).fit(X, labels)
    ensemble = read_trees(model).ensemble
    assert (ensemble.feature >= 0).sum() >= 5
    check(model, beside_cuts(ensemble, X))


@pytest.mark.parametrize("name", WITHOUT_GAPS | WITH_GAPS)
def test_columns_vouch_for_just_the_gaps_and_extremes_that_the_model_takes(name):
    X, y = numbers()
    model = clone((WITHOUT_GAPS | WITH_GAPS)[name]).fit(X, y)
    ensemble = read_trees(model).ensemble
    for value in (np.nan, np.inf, -np.inf, 1e39, -3e38):
        rows = np.where(np.isnan(numbers(gaps=True)[0]), value, X)
        if not walking.unusual(ensemble, rows).any():
            check(model, rows)
        elif value != value:
            with pytest.raises(ValueError, match="NaN"):
                model.predict(rows)


def test_float32_cuts_are_the_last_float64_to_go_left():
    rng = np.random.default_rng(0)
    thresholds = rng.normal(size=5000) * 10.0 ** rng.integers(-50, 38, 5000)
    largest = float(np.finfo(np.float32).max)
    edges = [0, 1e-45, -1e-45, largest, -largest, 1e300, -1e300]
    thresholds = np.concatenate([thresholds, thresholds.astype(np.float32), edges])
    cuts = float32_cuts(thresholds)
    with np.errstate(over="ignore"):
        assert (cuts.astype(np.float32) <= thresholds).all()
        assert (np.nextafter(cuts, np.inf).astype(np.float32) > thresholds).all()
    assert float32_cuts(np.array([0.15000000223517418, np.inf])).tolist() == [
        0.14999999850988385,
        np.inf,
    ]


def test_samme_leaves_hold_the_weight_and_samme_r_leaves_the_fractions():
    X, y = numbers(3)
    model = clone(WITHOUT_GAPS["samme"]).fit(X, y)
    ensemble = read_trees(model).ensemble
    votes = np.eye(3)[model.estimators_[1].predict(X)] * model.estimator_weights_[1]
    np.testing.assert_array_equal(ensemble.values[walking.leaves(ensemble, X)[:, 1]], votes)
    assert ensemble.probabilities is None
    model = clone(WITHOUT_GAPS["samme.r"]).fit(X, y)
    ensemble = read_trees(model).ensemble
    fractions = ensemble.probabilities[walking.leaves(ensemble, X)[:, 1]]
    np.testing.assert_allclose(fractions, model.estimators_[1].predict_proba(X))


@pytest.mark.parametrize("name", ["samme", "samme.r", "gradient", "forest", "xgboost", "lightgbm"])
def test_single_leaves_and_perfect_fits(name):
    X, y = numbers()
    model = clone((WITHOUT_GAPS | WITH_GAPS)[name])
    assert (check(model.fit(np.ones_like(X), y), X, trusted=0).feature == -1).all()
    check(model.fit(X, (X[:, 0] > 0).astype(int)), X)


def test_ties_are_doubtful():
    X, y = numbers()
    model = sk.RandomForestClassifier(2, random_state=0).fit(X, y)
    tied = model.predict_proba(X)[:, 0] == 0.5
    assert tied.any()
    np.testing.assert_array_equal(walking.doubtful(read_trees(model).ensemble, X), tied)
    # Margins this small all round to a probability of 0.5, and so to class 0.
    for model in xgboost(learning_rate=1e-9, base_score=0.5), lightgbm(sigmoid=1e-3):
        check(model.fit(X, y), X, trusted=0)


def test_exponential_loss():
    X, y = numbers()
    check(sk.GradientBoostingClassifier(loss="exponential", **SMALL).fit(X, y), X)


@pytest.mark.parametrize(
    ("objective", "n_classes"),
    [
        ("binary:logistic", 2),
        ("binary:logitraw", 2),
        ("binary:hinge", 2),
        ("multi:softmax", 2),
        ("multi:softmax", 3),
        ("multi:softprob", 3),
    ],
)
def test_xgboost_objectives(objective, n_classes):
    X, y = numbers(n_classes)
    options = {"num_class": n_classes} if objective.startswith("multi") else {}
    model = xgboost(objective=objective, **options).fit(X, y)
    check(model.get_booster(), X)
    np.testing.assert_array_equal(walking.labels(read_trees(model).ensemble, X), model.predict(X))
    np.testing.assert_array_equal(read_trees(model).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("objective", "n_classes"),
    [("binary", 2), ("cross_entropy", 2), ("multiclass", 3), ("multiclassova", 3)],
)
def test_lightgbm_boosters_loaded_from_text(objective, n_classes):
    X, y = numbers(n_classes, gaps=True)
    settings = QUIET | {"objective": objective, "num_class": n_classes if n_classes > 2 else 1}
    booster = lgb.Booster(model_str=lgb.train(settings, lgb.Dataset(X, y), 5).model_to_string())
    assert check(booster, X).classes.tolist() == list(range(n_classes))
    assert read_trees(booster).trees_decide == (objective != "multiclassova")


def test_lightgbm_that_stops_adding_trees_is_asked_for_every_label():
    assert not read_trees(lightgbm(pred_early_stop=True).fit(*numbers())).trees_decide


@pytest.mark.parametrize("n_classes", [2, 3])
def test_early_stopping(n_classes):
    (X, y), held_out = numbers(n_classes), numbers(n_classes, seed=1)
    model = xgboost(n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    model.fit(X, y, eval_set=[held_out], verbose=False)
    assert len(check(model, X).starts) < len(check(model.get_booster(), X).starts)
    settings = QUIET | {"objective": "multiclass", "num_class": n_classes, "learning_rate": 0.8}
    booster = lgb.train(
        settings | {"early_stopping_round": 3},
        lgb.Dataset(X, y),
        valid_sets=lgb.Dataset(*held_out),
        keep_training_booster=True,
    )
    assert len(check(booster, X).tree_class) < booster.num_trees()


@pytest.mark.parametrize("marker", [-999, 0, 0.1])
def test_xgboost_missing_marker(marker):
    X, y = numbers(gaps=True)
    marked = np.where(np.isnan(X), marker, X)
    model = xgboost(missing=marker).fit(marked, y)
    near = np.where(np.isnan(X), np.nextafter(marker, 1), X)
    ensemble = check(model, np.vstack([marked, X, near]))
    assert ensemble.columns[0].marker == marker
    assert not walking.unusual(ensemble, marked).any()


@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize("table", [np.asarray, sparse.csr_matrix])
def test_lightgbm_numbers_near_zero(zero_as_missing, table):
    X, y = numbers(gaps=True)
    model = lightgbm(zero_as_missing=zero_as_missing).fit(X, y)
    reading, edge = read_trees(model, sparse=table is not np.asarray), float(np.float32(1e-35))
    for value in (0, 1e-40, -1e-40, edge, -edge, np.nextafter(edge, 1), np.nextafter(-edge, -1)):
        check(model, table(np.where(X == 0, value, X)), reading, trusted=0.5)


@pytest.mark.parametrize("name", ["samme", "samme.r", "gradient", "forest", "xgboost", "lightgbm"])
def test_sparse_rows(name):
    X, y = numbers(3)
    X = sparse.csr_matrix(np.where(np.abs(X) < 0.5, 0, X))
    model = clone((WITHOUT_GAPS | WITH_GAPS)[name]).fit(X, y)
    reading = read_trees(model, sparse=True)
    check(model, X, reading)
    assert reading.absent_is_missing == (name == "xgboost")
    if name == "xgboost":
        assert (model.predict(X) != model.predict(X.toarray())).any()
        check(model, X.toarray())


CATEGORICAL = {
    "histogram": histogram(categorical_features="from_dtype"),
    "xgboost": xgboost(enable_categorical=True, max_cat_to_onehot=1),
    "xgboost-one-hot": xgboost(enable_categorical=True, max_cat_to_onehot=9),
    "xgboost-zero": xgboost(enable_categorical=True, missing=0),
    "lightgbm": lightgbm(max_cat_to_onehot=1, cat_smooth=1),
    "lightgbm-zero": lightgbm(zero_as_missing=True),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", CATEGORICAL)
def test_categories_by_name(name, n_classes):
    X, y = categories(n_classes)
    model = clone(CATEGORICAL[name]).fit(X, y)
    reading = read_trees(model, rows=X)
    ensemble = check(model, X, reading, trusted=0.95)
    assert set(ensemble.columns[1].levels) == {"Ayr", "Bath", "Cork", "Diss", "Ely"}
    assert ensemble.columns[3].levels == (2, 5, 10, 300)
    assert {1, 3, 4} <= set(ensemble.feature)
    assert reading.names[1:] == tuple(X.columns[1:])
    renamed = X.assign(
        town=X.town.cat.rename_categories({"Bath": "Hull"}),
        grade=X.grade.cat.rename_categories({"lo": "nil"}),
    )
    if name.startswith("xgboost"):
        assert walking.unusual(ensemble, renamed)[renamed.town == "Hull"].all()
    else:
        check(model, renamed, reading, trusted=0.95)


@pytest.mark.parametrize("name", CATEGORICAL)
def test_categories_as_codes(name):
    frame, y = categories(3)
    X = np.column_stack([frame.age, frame.town.cat.codes.replace(-1, np.nan), frame.ward])
    model = clone(CATEGORICAL[name])
    if name == "histogram":
        model.set_params(categorical_features=[1, 2])
    elif name.startswith("xgboost"):
        model.set_params(feature_types=["q", "c", "c"])
    model.fit(X, y, **{"categorical_feature": [1, 2]} if name.startswith("lightgbm") else {})
    reading = read_trees(model, rows=X)
    assert check(model, X, reading, trusted=0.95).columns[2].levels == (2, 5, 10, 300)
    for odd in (7, 10.5, -1, -0.5, np.nan):
        check(model, np.where(X == 10, odd, X), reading, trusted=0.5)
    check(model, X, trusted=0)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_model_fitted_on_names_can_be_fed_their_codes(name):
    frame, y = categories()
    model = clone(CATEGORICAL[name]).fit(frame, y)
    X = frame.apply(lambda c: c.cat.codes.replace(-1, np.nan) if c.dtype == "category" else c)
    check(model, X.to_numpy(), read_trees(model, rows=X.to_numpy()))


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("numeric", [False, True])
def test_boosters_label_any_kind_of_frame_without_warnings(name, bare, numeric):
    X, y = categories(3)
    X = X[["blood pressure", "age"]] if numeric else X
    model = clone(CATEGORICAL[name]).fit(X, y)
    booster = model.get_booster() if name == "xgboost" else model.booster_
    predict = read_trees(booster if bare else model, rows=X).predict
    polars = pl.DataFrame({c: [None if pd.isna(v) else v for v in X[c].tolist()] for c in X})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for table in (X, X.astype(object), polars):
            np.testing.assert_array_equal(predict(table), model.predict(X))


def test_lightgbm_finds_its_categorical_columns():
    X, y = categories()
    model = lightgbm().fit(X, y)
    with pytest.raises(ValueError, match="3 categorical columns"):
        read_trees(model)  # nothing records where the ordered one was
    check(model, X, read_trees(model, rows=X.iloc[:0, ::-1]))
    plain = X.astype({"town": object, "ward": int, "grade": object})
    check(model, X, read_trees(model, rows=plain))
    X = X.drop(columns="grade")
    booster = lgb.Booster(model_str=lightgbm().fit(X, y).booster_.model_to_string())
    for rows in (None, X.astype({"town": object, "ward": int})):
        check(booster, X, read_trees(booster, rows=rows))


@pytest.mark.skipif(not XGBOOST_KEEPS_NAMES, reason="XGBoost stores names from 3.1")
def test_xgboost_keeps_category_names_but_garbles_accents():
    X, y = categories()
    check(clone(CATEGORICAL["xgboost"]).fit(X, y), X)
    X, y = categories(towns=("Ayr", "Bath", "Cork", "Diss", "Umeå"))
    model = clone(CATEGORICAL["xgboost"]).fit(X, y)
    assert check(model, X, read_trees(model, rows=X)).columns[1].levels[0] == "Umeå"


def test_histogram_boosting_may_tell_none_from_nan():
    X, y = categories()
    X = X.assign(town=pd.Series([None if pd.isna(t) else t for t in X.town], dtype=object))
    model = histogram(categorical_features=["town", "ward", "grade"]).fit(X, y)
    ensemble = check(model, X, trusted=0.7)
    np.testing.assert_array_equal(walking.unusual(ensemble, X), X.town.isna())
    np.testing.assert_array_equal(walking.labels(ensemble, X), model.predict(X))


@pytest.mark.parametrize("name", ["samme", "samme.r", "histogram", "forest", "xgboost", "lightgbm"])
def test_names(name):
    X, y = numbers()
    model = (WITHOUT_GAPS | WITH_GAPS)[name]
    assert read_trees(clone(model).fit(X, y)).names is None
    frame = pd.DataFrame(X, columns=["a", "b", "c", "d e"])
    last = "d_e" if name == "lightgbm" else "d e"
    assert read_trees(clone(model).fit(frame, y)).names == ("a", "b", "c", last)


@pytest.mark.parametrize("model", [*WITHOUT_GAPS.values(), *WITH_GAPS.values(), xgb.Booster()])
def test_unfitted(model):
    with pytest.raises(NotFittedError):
        read_trees(model)


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (LogisticRegression(), TypeError, "sklearn.linear_model.LogisticRegression, which has no"),
        (sk.BaggingClassifier(LogisticRegression(), 1), Unreadable, "bags a sklearn.linear_model"),
        (sk.AdaBoostRegressor(n_estimators=2), TypeError, "AdaBoostRegressor, which is a regr"),
        (xgb.XGBRegressor(n_estimators=1), TypeError, "XGBRegressor, which is a regressor"),
        (lgb.LGBMRegressor(n_estimators=1, **QUIET), TypeError, "which is a regressor"),
        (SAMMERClassifier(LogisticRegression(), n_estimators=1), Unreadable, "boosts a sklearn"),
        (sk.AdaBoostClassifier(WITH_GAPS["forest"], n_estimators=1), Unreadable, "boosts a skl"),
        (sk.GradientBoostingClassifier(init=DummyClassifier(), **SMALL), Unreadable, "custom init"),
        (xgboost(booster="gblinear", max_depth=None), Unreadable, "gblinear"),
        (xgboost(multi_strategy="multi_output_tree"), Unreadable, "vector leaves"),
        (lightgbm(linear_tree=True), Unreadable, "linear trees"),
        (lightgbm(objective=lambda y, raw: (raw - 1, raw * 0 + 1)), ValueError, "custom objective"),
    ],
)
def test_refusals(model, error, words):
    with pytest.raises(error, match=words):
        read_trees(clone(model).fit(*numbers(3)))


def test_more_refusals():
    X, y = numbers()
    for model in (clone(WITH_GAPS["forest"]), xgboost()):
        with pytest.raises(ValueError, match="multi-output, with 2 targets"):
            read_trees(model.fit(X, np.column_stack([y, 1 - y])))
    for ranker in (xgb.XGBRanker(n_estimators=1), lgb.LGBMRanker(n_estimators=1, **QUIET)):
        ranker.fit(X, y, group=[200, 200])
        for model in (ranker, getattr(ranker, "booster_", None) or ranker.get_booster()):
            with pytest.raises(TypeError, match="is a ranker"):
                read_trees(model)
    for booster in (xgb.train({}, xgb.DMatrix(X, y), 1), lgb.train(QUIET, lgb.Dataset(X, y), 1)):
        with pytest.raises(TypeError, match="is a regressor"):
            read_trees(booster)
    with pytest.raises(TypeError, match="AdaBoostClassifier, which is the class itself"):
        read_trees(sk.AdaBoostClassifier)
    with pytest.raises(ValueError, match="two classes or more"):
        read_trees(lightgbm().fit(X, 0 * y))


@pytest.mark.skipif(HAS_SAMME_R, reason="this scikit-learn still honours SAMME.R")
def test_an_old_samme_r_pickle_is_refused():
    model = sk.AdaBoostClassifier(**SMALL).fit(*numbers())
    model.algorithm = "SAMME.R"  # all that is left of it after loading
    with pytest.raises(ValueError, match="now predicts as SAMME"):
        read_trees(model)


def test_readers_import_no_optional_library():
    code = "import sys, adawhips._models; sys.exit(bool({'xgboost', 'lightgbm'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
