"""A compiled pipeline, walked on raw rows, ends in the leaves that its own transform leads to."""

import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import walking
from pipelines import (
    FLAGGED,
    MEAN,
    MEDIAN,
    NUMBER_STEPS,
    NUMBERS,
    TEXT_STEPS,
    TEXTS,
    adaboost,
    as_polars,
    bins,
    histogram,
    on_the_cuts,
    one_hot,
    patients,
    pipeline,
    require_polars,
)
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

from adawhips._data.source import Source
from adawhips._ensemble import DROPPED
from adawhips._models.pipeline import chains, fitted_names, read_model
from adawhips._models.readers import read_trees
from adawhips._models.refusals import Unreadable

pytestmark = pytest.mark.filterwarnings("ignore")


def read(model, X):
    return read_model(model, Source(X))


def transformed(model, X):
    for step in model[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X
    return X


def assert_same_leaves(model, ensemble, X, sure=0.5):
    """Leaves are told apart by their values, as the rewrite of bins renumbers them."""
    features = transformed(model, X)
    bare = read_trees(model[-1], sparse=sparse.issparse(features), rows=features).ensemble
    usual = ~walking.unusual(ensemble, X)
    assert usual.mean() >= sure
    ours = ensemble.values[walking.leaves(ensemble, X)]
    np.testing.assert_array_equal(ours[usual], bare.values[walking.leaves(bare, features)][usual])
    clear = ~walking.doubtful(ensemble, X)
    np.testing.assert_array_equal(walking.labels(ensemble, X)[clear], model.predict(X)[clear])


def check(model, X, y, convert=lambda rows: rows, sure=0.8):
    model = clone(model).fit(convert(X), y)
    ensemble = read(model, convert(X)).ensemble
    assert_same_leaves(model, ensemble, convert(X), sure)
    assert_same_leaves(model, ensemble, convert(on_the_cuts(ensemble, X)), sure=0.2)
    return model, dict(zip(X, ensemble.columns, strict=True))


@pytest.mark.parametrize("name", NUMBER_STEPS)
@pytest.mark.parametrize(
    ("trees", "dtype"),
    [
        (adaboost(10), "float64"),
        pytest.param(histogram(), "float64", marks=pytest.mark.slow),
        pytest.param(adaboost(8), "f4", marks=pytest.mark.slow),
    ],
)
def test_numbers_go_the_same_way_on_and_beside_every_cut(name, trees, dtype):
    X, y = patients(scale=10.0 ** (len(name) % 13 - 6) if dtype == "float64" else 1)
    X = X.astype({"age": dtype, "dose": dtype, "visits": dtype})
    check(pipeline(NUMBER_STEPS[name], trees=trees, sparse_threshold=0), X, y)


@pytest.mark.parametrize("name", TEXT_STEPS)
@pytest.mark.parametrize(
    "kind",
    ["str", *(pytest.param(k, marks=pytest.mark.slow) for k in ("object", "category", "polars"))],
)
def test_levels_gaps_and_unseen_levels_go_the_same_way(name, kind):
    def convert(rows):
        if kind == "polars":
            return as_polars(rows)
        return rows if kind == "str" else rows.astype(dict.fromkeys(TEXTS, kind))

    X, y = patients()
    # scikit-learn 1.4 cannot pass Polars columns through beside sparse ones.
    model = pipeline(texts=TEXT_STEPS[name], trees=adaboost(8), flag=pre.Binarizer())
    model, columns = check(model, X, y, convert)
    assert {"ICU", "ER", "day", "eye", "rare"} <= set(columns["ward"].levels)
    assert columns["ward"].unseen_ok == (name not in ("strict", "ordinal, imputed"))
    if columns["ward"].unseen_ok:
        assert_same_leaves(model, read(model, convert(X)).ensemble, convert(X.assign(ward="new")))


def test_columns_say_what_the_pipeline_does_with_them():
    X, y = patients()
    _, columns = check(pipeline([MEDIAN, pre.StandardScaler()]), X, y)
    assert columns["id"] == DROPPED
    assert columns["smoker"].levels == (False, True)
    assert columns["age"].fill == X.age.median()
    assert columns["age"].missing_ok
    assert columns["ward"].fill == X.ward.mode()[0]
    _, columns = check(pipeline([pre.StandardScaler(), MEDIAN]), X, y)
    assert columns["age"].fill == X.age.median()


def test_a_cut_worked_on_paper():
    # Scaled to -1 and 1, so the stump cuts at 0, which is 15 in raw units.
    X = np.array([[10.0], [20.0]])
    model = make_pipeline(pre.StandardScaler(), adaboost(1, 1)).fit(X, [0, 1])
    reading = read(model, X)
    assert reading.ensemble.cut[0] == 15.0
    assert reading.dtype_bound
    assert not reading.ensemble.columns[0].missing_ok


@pytest.mark.parametrize("weight", [-2.5, 0.0, 1e-3])
def test_weights_can_turn_a_column_round(weight):
    check(pipeline(transformer_weights={"num": weight, "cat": -1, "flag": -3}), *patients())


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_nested_transformers_with_frames_between_the_steps(output):
    if output == "polars":
        require_polars()
    X, y = patients()
    inner = make_column_transformer((pre.RobustScaler(), [1]), remainder="passthrough")
    front = ColumnTransformer(
        [
            ("num", make_pipeline(FLAGGED, inner), make_column_selector(dtype_include="number")),
            ("cat", one_hot(sparse_output=False), TEXTS),
            ("none", PCA(), []),
            ("id", "drop", ["id"]),
        ],
        remainder="passthrough",
    )
    model = Pipeline([("front", front), ("idle", "passthrough"), ("trees", adaboost())])
    check(model.set_output(transform=output), X, y)


@pytest.mark.parametrize(
    "dtypes",
    [
        {"age": "Int64", "dose": "Float64", "smoker": "boolean"},
        {"age": "Int8", "dose": "Float32", "visits": "UInt8"},
        {"age": "float32", "dose": "float32", "visits": "int8"},
        {"age": "int64[pyarrow]", "dose": "double[pyarrow]", "smoker": "bool[pyarrow]"},
    ],
)
def test_nullable_and_narrow_columns(dtypes):
    X, y = patients(gaps=0 if "pyarrow" in dtypes["age"] else 0.1)
    check(pipeline(), X.astype(dtypes), y)


def test_numbers_as_categories_keep_the_spelling_of_their_column():
    X, y = patients()
    front = make_column_transformer(
        (make_pipeline(MEDIAN, one_hot()), ["visits"]), (one_hot(), ["smoker", "age"])
    )
    for convert in (pd.DataFrame, as_polars):
        model, columns = check(make_pipeline(front, adaboost()), X, y, convert)
        assert repr(columns["visits"].levels) == repr(tuple(range(9)))
        assert repr(columns["smoker"].levels) == "(False, True)"
        new = convert(X.assign(visits=50, age=0.5))
        assert_same_leaves(model, read(model, convert(X)).ensemble, new, sure=1)


def test_a_column_read_as_both_level_and_number_is_sure_only_of_known_values():
    X, y = patients(gaps=0)
    front = make_column_transformer(
        (one_hot(), ["visits"]),
        ("passthrough", ["visits"]),
        (make_pipeline(pre.StandardScaler(), one_hot()), ["age"]),
    )
    _, columns = check(make_pipeline(front, adaboost()), X, y, sure=1)
    assert not columns["visits"].unseen_ok
    assert not columns["age"].unseen_ok


def test_none_and_nan_as_separate_categories_are_doubtful():
    X, y = patients()
    X["ward"] = X.ward.astype(object)
    X.loc[y == 0, "ward"] = [None if i % 3 == 0 else w for i, w in enumerate(X.ward[y == 0])]
    _, columns = check(pipeline(texts=[one_hot()]), X, y, sure=0.6)
    assert not columns["ward"].missing_ok


def test_text_that_is_only_flagged_as_missing():
    X, y = patients()
    front = make_column_transformer((MissingIndicator(), ["ward"]), (MEAN, NUMBERS))
    _, columns = check(make_pipeline(front, adaboost()), X, y)
    assert columns["ward"].unseen_ok
    assert columns["ward"] != DROPPED


@pytest.mark.parametrize("imputer", [KNNImputer, IterativeImputer])
def test_imputers_that_look_at_other_columns_leave_only_gaps_to_the_model(imputer):
    X, y = patients()
    steps = [pre.StandardScaler(), imputer(add_indicator=True), pre.MinMaxScaler()]
    codes = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    for rows in (X, X.assign(age=np.nan)):  # an empty column is dropped
        model, columns = check(pipeline(steps, [codes, imputer()]), rows, y, sure=0.6)
        assert not columns["ward"].unseen_ok
        assert columns["dose"].fill is None
        unusual = walking.unusual(read(model, rows).ensemble, rows)
        np.testing.assert_array_equal(unusual, rows.dropna(axis=1, how="all").isna().any(axis=1))
    X = X.fillna({"age": 0, "dose": 0, "ward": "ER"})
    model, _ = check(pipeline([imputer(missing_values=0)]), X, y, sure=0.6)
    unusual = walking.unusual(read(model, X).ensemble, X)
    np.testing.assert_array_equal(unusual, (X[NUMBERS] == 0).any(axis=1))


def test_a_scaler_is_undone_once_however_many_columns_it_has():
    X = np.random.default_rng(0).normal(5, 2, (40, 50))
    model = clone(make_pipeline(pre.StandardScaler(), MEDIAN, bins(), adaboost(2)))
    model.fit(X, X[:, 0] > 5)
    with patch.object(model[0], "inverse_transform", wraps=model[0].inverse_transform) as undo:
        columns = read(model, X).ensemble.columns
    assert undo.call_count == 2  # for the fills, and for the edges of the bins
    np.testing.assert_allclose([column.fill for column in columns], np.median(X, axis=0))


def test_an_empty_column_shifts_nothing():
    X, y = patients()
    check(pipeline([FLAGGED, pre.StandardScaler()]), X.assign(age=np.nan), y)


def test_values_that_a_step_refuses_or_overflows_on_are_doubtful():
    X, y = patients(scale=1e-6)
    X["visits"] += 1
    model, columns = check(pipeline([MEAN, pre.PowerTransformer("box-cox")]), X, y)
    assert 0 < columns["dose"].lowest <= X.dose.min()
    model, columns = check(pipeline(), X, y)
    with pytest.raises(ValueError, match="too large"):
        model.predict(X.assign(dose=1e35))
    assert X.dose.max() < columns["dose"].highest < 1e35
    model.predict(X.assign(dose=columns["dose"].highest))
    for dtype in ("float64", "Float64"):
        _, columns = check(
            pipeline(NUMBER_STEPS["log1p, then impute"]), X.astype({"dose": dtype}), y
        )
        assert -1 < columns["dose"].lowest <= 0


def test_limits_hold_every_reference_row_when_far_values_overflow():
    rng = np.random.default_rng(0)
    X = np.append(rng.uniform(-3, -1, 150), rng.lognormal(0, 3, 5))[:, None]
    model = make_pipeline(pre.PowerTransformer(), adaboost(5)).fit(X, X[:, 0] < -2)
    model[0].lambdas_[:] = -3  # so that -1e12 maps to -1e60
    model[-1].fit(model[0].transform(X), X[:, 0] < -2)
    assert_same_leaves(model, read(model, X).ensemble, X, sure=1)


def test_numbers_round_a_cut_that_rounding_crosses_twice_are_doubtful():
    X = np.array([[1.0], [2.0]]).repeat(20, axis=0)
    curve = pre.FunctionTransformer(np.cbrt)
    curve.transform = lambda X: X + np.spacing(X) * (X.view(np.int64) % 2 * 6 - 3)
    model = make_pipeline(curve, histogram()).fit(X, X[:, 0] > 1)
    ensemble = read(model, X).ensemble
    ((low, high),) = ensemble.columns[0].doubt
    assert 1.5 - 1e-13 < low < high < 1.5 + 1e-13
    assert_same_leaves(model, ensemble, 1.5 + np.spacing(1.5) * np.arange(-300.0, 300)[:, None])


def test_dates_and_categories_of_any_type():
    X, y = patients()
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.visits, "D")
    X = pd.DataFrame(
        {"day": day, "date": day.dt.date, "band": pd.cut(X.visits, 3), "flag": X.smoker}
    )
    X["flag"] = X.flag.astype("category")
    front = make_column_transformer(*((one_hot(), [name]) for name in X))
    _, columns = check(make_pipeline(front, adaboost()), X, y, sure=1)
    assert repr(columns["flag"].levels) == "(False, True)"


def test_steps_that_work_in_place_leave_the_reference_rows_alone():
    X, y = patients()
    rows = X[NUMBERS].to_numpy(copy=True)
    model = make_pipeline(SimpleImputer(copy=False), pre.StandardScaler(copy=False), adaboost(3))
    read(model.fit(rows.copy(), y), rows)
    np.testing.assert_array_equal(rows, X[NUMBERS])


def test_arrays_and_sparse_matrices():
    X, y = patients()
    mixed = X[NUMBERS + TEXTS].to_numpy()
    front = make_column_transformer((MEAN, [0, 1, 2]), (one_hot(), [3, 4]))
    numbers = X[NUMBERS].to_numpy()
    for model, rows in [
        (make_pipeline(front, adaboost()), mixed),
        (make_pipeline(MEAN, pre.StandardScaler(), adaboost()), numbers.astype(np.float32)),
        (make_pipeline(MEAN, pre.MaxAbsScaler(), adaboost()), sparse.csr_matrix(numbers)),
        (make_pipeline(one_hot(), adaboost()), X[["sex", "id"]].to_numpy().astype(str)),
    ]:
        model.fit(rows, y)
        assert fitted_names(model) is None
        assert_same_leaves(model, read(model, rows).ensemble, rows, sure=0.8)


def boosters():
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    small = {"n_estimators": 10, "max_depth": 3, "n_jobs": 1}
    return {
        "xgboost": xgboost.XGBClassifier(enable_categorical=True, **small),
        "xgboost marker": xgboost.XGBClassifier(missing=4.0, **small),
        "lightgbm": lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=5, **small),
        "lightgbm zero": lightgbm.LGBMClassifier(verbose=-1, zero_as_missing=True, **small),
        "histogram": histogram(categorical_features="from_dtype"),
    }


@pytest.mark.parametrize("trees", ["xgboost", "xgboost marker", "lightgbm zero"])
@pytest.mark.parametrize("numbers", ["passthrough", "robust", "clipped", "max abs", "one-hot bins"])
def test_boosters_that_read_zeros_in_sparse_output_as_missing(trees, numbers):
    model = pipeline(NUMBER_STEPS.get(numbers, []), trees=boosters()[trees], sparse_threshold=1)
    check(model, *patients(), sure=0.7 if trees == "xgboost marker" else 0.85)


@pytest.mark.parametrize("trees", ["xgboost", "lightgbm", "histogram"])
def test_native_categorical_splits_behind_a_pipeline(trees):
    X, y = patients()
    model = pipeline(texts=[], trees=boosters()[trees]).set_output(transform="pandas")
    _, columns = check(model, X.astype(dict.fromkeys(TEXTS, "category")), y, sure=1)
    assert set(columns["ward"].levels) == set(X.ward.dropna())


def test_codes_and_bins_that_the_trees_take_for_categories():
    trees = histogram(categorical_features=[0, 1, 2, 3, 4])
    check(pipeline([MEDIAN, bins(encode="ordinal")], TEXT_STEPS["ordinal"], trees), *patients())


def test_deep_trees_on_one_hot_bins_stay_small_or_are_refused(monkeypatch):
    X, y = patients()
    trees = RandomForestClassifier(5, random_state=0)
    model, _ = check(pipeline([FLAGGED, bins()], trees=trees), X, y)
    assert len(read(model, X).ensemble.feature) < 4 * len(read_trees(model[-1]).ensemble.feature)
    monkeypatch.setattr(chains, "MAX_ADDED_NODES", 10)
    with pytest.raises(Unreadable, match="one-hot bins"):
        read(model, X)


def test_samplers_are_skipped():
    imblearn = pytest.importorskip("imblearn")
    X, y = patients()
    front, trees = pipeline()
    under = imblearn.under_sampling.RandomUnderSampler(random_state=0)
    smote = imblearn.over_sampling.SMOTE(random_state=0)
    model, _ = check(
        imblearn.pipeline.make_pipeline(under, front, smote, trees), X, y | (X.age > 80)
    )
    assert fitted_names(model) == tuple(X)


def test_a_bare_model_keeps_its_reading_but_for_booleans():
    X, y = patients(gaps=0)
    X = X[[*NUMBERS, "smoker"]]
    model = adaboost().fit(X, y)
    assert fitted_names(model) == tuple(X)
    for rows in (X, X.astype({"smoker": "boolean"}), as_polars(X)):
        ensemble = read(model, rows).ensemble
        assert [column.levels for column in ensemble.columns] == [None] * 3 + [(False, True)]
        np.testing.assert_array_equal(walking.labels(ensemble, rows), model.predict(X))
    assert read(model, X.astype(float)).ensemble.columns == read_trees(model).ensemble.columns


def test_searches_and_frozen_models_are_seen_through():
    X, y = patients()
    search = GridSearchCV(pipeline(), {"adaboostclassifier__n_estimators": [2, 9]}, cv=2).fit(X, y)
    reading = pickle.loads(pickle.dumps(read(search, X)))
    assert reading.trees_decide
    assert reading.names == fitted_names(search) == tuple(X)
    assert_same_leaves(search.best_estimator_, reading.ensemble, X)
    np.testing.assert_array_equal(reading.predict(X), search.predict(X))
    freeze = pytest.importorskip("sklearn.frozen").FrozenEstimator
    frozen = freeze(make_pipeline(*map(freeze, search.best_estimator_)))
    assert_same_leaves(search.best_estimator_, read(frozen, X).ensemble, X)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("name", ["FixedThresholdClassifier", "TunedThresholdClassifierCV"])
def test_threshold_wrappers_keep_their_own_labels(name, inside):
    wrapper = getattr(pytest.importorskip("sklearn.model_selection"), name, None)
    if wrapper is None:
        pytest.skip("needs scikit-learn 1.5")
    options = {"threshold": 0.6} if name.startswith("Fixed") else {"cv": 2, "scoring": "recall"}
    X, y = patients()
    model = pipeline(trees=wrapper(adaboost(8), **options))
    model = (model if inside else wrapper(pipeline(trees=adaboost(8)), **options)).fit(X, y)
    reading = read(model, X)
    assert reading.trees_decide
    assert (walking.labels(reading.own_ensemble, X) != model.predict(X)).any()
    np.testing.assert_array_equal(reading.predict(X), model.predict(X))


def test_the_folds_of_a_calibrated_model_are_joined():
    X, y = patients()
    X.loc[0, "ward"] = "A level that one fold never sees"
    model = CalibratedClassifierCV(pipeline(trees=adaboost(8))).fit(X, y)
    reading = read(model, X)
    folds = [read(fold.estimator, X).ensemble for fold in model.calibrated_classifiers_]
    assert len({fold.columns[4].levels for fold in folds}) == 2
    assert not reading.trees_decide
    for rows in (X, X.assign(ward="new")):
        expected = np.hstack([fold.values[walking.leaves(fold, rows)] for fold in folds])
        ours = reading.ensemble.values[walking.leaves(reading.ensemble, rows)]
        np.testing.assert_array_equal(ours, expected)


class StandardScaler(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X) ** 2


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (PCA(2), "PCA"),
        (pre.Normalizer(), "Normalizer"),
        (StandardScaler(), "StandardScaler"),
        (pre.FunctionTransformer(np.sin), r"FunctionTransformer\(sin\)"),
        (make_pipeline(pre.MinMaxScaler(), SimpleImputer(missing_values=0)), "SimpleImputer"),
    ],
)
def test_a_step_that_cannot_be_mapped_back_is_named(step, named):
    X, y = patients()
    with pytest.raises(Unreadable, match=named):
        read(pipeline([MEAN, step], trees=adaboost(2)).fit(X, y), X)


def test_other_faults_get_clear_errors():
    class Contrary(Pipeline):
        def predict(self, X):
            return 1 - super().predict(X)

    X, y = patients()
    model = pipeline(trees=adaboost(2)).fit(X, y)
    search = GridSearchCV(model, {}, cv=2, refit=False).fit(X, y)
    for broken, rows, error, message in [
        (pipeline(), X, NotFittedError, "ColumnTransformer is not fitted"),
        (GridSearchCV(model, {}), X, NotFittedError, "GridSearchCV is not fitted"),
        (CalibratedClassifierCV(model), X, NotFittedError, "is not fitted"),
        (search, X, ValueError, "refit=True"),
        (Contrary(model.steps), X, TypeError, "Contrary"),
        (pipeline(trees=LogisticRegression()).fit(X, y), X, TypeError, "LogisticRegression"),
        (model, X.iloc[:, :3], ValueError, "fitted on 7 columns, but would get 3"),
        (model, X.assign(age="old"), ValueError, "refuse rows of X"),
    ]:
        with pytest.raises(error, match=message):
            read(broken, rows)
