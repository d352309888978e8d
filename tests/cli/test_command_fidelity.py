"""From a file, the command's predictions are the model's own on the frame that was saved."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from command_case import Command, clinic, rules_of
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS

pytest.importorskip("pyarrow")

X, Y = clinic()
X = X.drop(columns="daily dose")
CODES = ["region", "ward", "grade"]


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(capfd, "model.joblib", "in.csv", "--trust")


def tree():
    return DecisionTreeClassifier(random_state=0)


def encoded(*last, columns=CODES, steps=()):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore", sparse_output=False))
    front = make_column_transformer((encoder, columns), remainder="passthrough")
    return make_pipeline(front, *last)


def saved(rows, kind, **how):
    if kind == "jsonl":
        rows.to_json("in.jsonl", orient="records", lines=True, date_format="iso")
    else:
        getattr(rows, f"to_{kind}")(f"in.{kind}", index=False, **how)
    return f"in.{kind}"


def check(command, model, rows, y, kind, *options, **how):
    joblib.dump(model.fit(rows, y), "model.joblib")
    found = command.output(*options, reference=saved(rows, kind, **how))
    assert found.prediction.tolist() == [*map(str, np.ravel(model.predict(rows)))]
    assert found.prediction.nunique() > 1
    assert command.said == ""
    return found


LEVELS = {
    "bands": pd.cut(X.age, [0, 40, 65, 120]),
    "dates": pd.to_datetime(X.grade, unit="D").astype("category"),
    "plain dates": pd.to_datetime(X.grade, unit="D").dt.date,
    "durations": pd.to_timedelta(X.grade, unit="D"),
    "large integers": X.grade + 2**60,
    "a question mark": X.region.replace("EU", "?"),
}


def encoder_takes(column):
    """Under NumPy 2.6, scikit-learn's encoders take durations only as objects."""
    try:
        return bool(OneHotEncoder().fit(column))
    except TypeError:
        return False


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("name", LEVELS)
def test_levels_of_any_type(command, name, kind):
    rows = pd.DataFrame({"level": LEVELS[name], "age": X.age % 7})
    if name == "durations" and not encoder_takes(rows[["level"]]):
        rows = rows.astype({"level": object})
    if kind == "parquet" and name == "bands":  # which Parquet holds only as text
        joblib.dump(
            model := encoded(tree(), columns=["level"]).fit(rows, X.age > 65), "model.joblib"
        )
        found = command.output(reference=saved(rows.astype({"level": str}), kind))
        assert found.prediction.tolist() == [str(v).lower() for v in model.predict(rows)]
    else:
        check(
            command, encoded(tree(), columns=["level"]), rows, rows.level.factorize()[0] % 2, kind
        )


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_parquet_keeps_its_float_width(command, dtype):
    xgboost = pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(5, 2, (400, 2)).round(1), columns=["a", "b"]).astype(dtype)
    model = make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=15, n_jobs=1))
    found = check(command, model, rows, rng.integers(2, size=400), "parquet")
    assert found.rule.tolist() == rules_of(model, rows)


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("steps", [[], [SimpleImputer(missing_values=None, strategy="constant")]])
def test_a_gap_is_spelled_as_in_training(command, steps, kind):
    rows = X.assign(region=pd.Series([None if r == "EU" else r for r in X.region], dtype=object))
    check(
        command, encoded(tree(), columns=CODES[:2], steps=steps), rows, rows.region.isna() * 1, kind
    )


def test_two_kinds_of_gap_cannot_be_told_apart(command):
    rows = X.assign(region=pd.Series([None, np.nan, "EU"] * 80, dtype=object))
    joblib.dump(encoded(tree()).fit(rows, Y), "model.joblib")
    assert "tells None from nan" in command.error(reference=saved(rows, "csv"))


@pytest.mark.parametrize(("marker", "options"), [("?", []), (" . ", ["--missing=.,-9"])])
def test_markers_of_a_missing_value(command, marker, options):
    rows = X.assign(age=X.age.mask(X.age > 70), region=X.region.mask(X.region == "EU"))
    y = (rows.age.isna() | rows.region.isna()) * 1
    check(command, encoded(tree()), rows, y, "csv", *options, na_rep=marker)
    if options:
        assert "--missing" in command.error()
        for kind in "csv", "parquet":
            found = command.output(*options, data=saved(rows.fillna({"age": -9}), kind))
            assert found.prediction.tolist() == [*map(str, y)]


def test_an_index_that_the_model_was_trained_on(command):
    rows = X[["age"]].assign(**{"Unnamed: 0": X.index})
    joblib.dump(tree().fit(rows, X.index // 100), "model.joblib")
    X.to_csv("in.csv")
    assert command.output().prediction.tolist() == [*map(str, X.index // 100)]


def test_ordered_levels_keep_their_order(command):
    xgboost = pytest.importorskip("xgboost")
    dtype = pd.CategoricalDtype(["NA", "unused", "EU", "AS"], ordered=True)
    rows = X[["age"]].assign(region=X.region.replace("Côte", "AS").astype(dtype))
    model = xgboost.XGBClassifier(n_estimators=4, enable_categorical=True, n_jobs=1)
    expected = check(command, model, rows, (X.region == "NA") * 1, "parquet").prediction

    # As XGBoost saved it before version 3.1, which stored no levels.
    stored = json.loads(model.get_booster().save_raw("json"))
    stored["learner"]["gradient_booster"]["model"].pop("cats", None)
    Path("old.json").write_text(json.dumps(stored))
    found = command.output(model="old.json", reference="in.parquet", data=saved(rows, "csv"))
    assert found.prediction.equals(expected)
    assert "Parquet --reference" in command.error(model="old.json")
    codes = rows.assign(region=rows.region.cat.codes)
    found = command.output(model="old.json", reference=saved(codes, "parquet"))
    assert found.prediction.equals(expected)
    unordered = saved(codes.astype({"region": "category"}), "parquet")  # read back as numbers
    assert "Parquet --reference" in command.error(model="old.json", reference=unordered)


def test_lightgbm_s_ordered_numbers_are_found_by_their_levels(command):
    lightgbm = pytest.importorskip("lightgbm")
    rows = X[["age", "grade"]].astype({"grade": pd.CategoricalDtype([3, 1, 2], ordered=True)})
    model = lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1)
    check(command, model, rows, (X.grade == 2) * 1, "csv")


@pytest.mark.parametrize("as_booster", [False, True])
def test_an_early_stopped_file_predicts_as_what_saved_it(command, as_booster):
    xgboost = pytest.importorskip("xgboost")
    rows, y = X[["age", "grade"]], np.random.default_rng(1).integers(2, size=len(X))
    model = xgboost.XGBClassifier(early_stopping_rounds=20, n_jobs=1)
    model.fit(rows[:150], y[:150], eval_set=[(rows[150:], y[150:])], verbose=False)
    labels = [model.predict(rows), (model.get_booster().inplace_predict(rows) > 0.5) * 1]
    assert (labels[0] != labels[1]).any()
    (model.get_booster() if as_booster else model).save_model("model.json")
    found = command.output(model="model.json", reference=saved(rows, "csv"))
    assert found.prediction.tolist() == [*map(str, labels[as_booster])]


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_catboost_s_own_files(command, form):
    catboost = pytest.importorskip("catboost")
    settings = {"one_hot_max_size": 5, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(15, cat_features=CODES, thread_count=1, **settings)
    model.fit(X, Y).save_model("model", format=form)
    found = command.output(model="model", reference=saved(X, "csv"))
    assert found.prediction.tolist() == model.predict(X).tolist()


class Recode(TransformerMixin, BaseEstimator):
    """A user's own step, which tells nothing of what it takes."""

    def fit(self, X, y=None):
        self.feature_names_in_ = np.array(X.columns)
        return self

    def transform(self, X):
        known = [X.region == "NA", X.ward == "01", X.grade == 2, X.smoker, X.age + X.age > 120]
        return np.column_stack(known)


def add_ratio(rows):
    return rows.assign(ratio=rows.age / rows.grade)


def year_of_times(rows):
    return rows[["age"]].assign(year=rows.seen.dt.year)


def year_of_dates(rows):
    return rows[["age"]].assign(year=[day.year for day in rows.seen])


def year_of_text(rows):
    return rows[["age"]].assign(year=rows.seen.str[:4].astype(int))


SEEN = pd.to_datetime(X.index * 9, unit="D")
WITH_TEXT = X.assign(
    note=np.where(X.age > 70, "chest pain, at rest", np.where(X.smoker, "", "none"))
)
STAND_INS = {
    "PCA": (encoded(PCA(8), tree()), X, Y),
    "voting": (VotingClassifier([("a", encoded(tree())), ("b", encoded(tree()))]), X, Y),
    "own step": (make_pipeline(Recode(), tree()), X, Y),
    "encoder after a function": (
        make_pipeline(FunctionTransformer(add_ratio), encoded(tree())),
        X,
        Y,
    ),
    "dates": (
        make_pipeline(FunctionTransformer(year_of_times), tree()),
        X.assign(seen=SEEN),
        SEEN.year % 2,
    ),
    "plain dates": (
        make_pipeline(FunctionTransformer(year_of_dates), tree()),
        X.assign(seen=SEEN.date),
        SEEN.year % 2,
    ),
    "dates as text": (
        make_pipeline(FunctionTransformer(year_of_text), tree()),
        X.assign(seen=SEEN.astype(str)),
        SEEN.year % 2,
    ),
    "free text": (
        make_pipeline(
            make_column_transformer((CountVectorizer(), "note"), ("passthrough", ["grade"])), tree()
        ),
        WITH_TEXT,
        (WITH_TEXT.note == "none") * 1,
    ),
}


@pytest.mark.parametrize(
    "name",
    [n if n == "own step" else pytest.param(n, marks=pytest.mark.slow) for n in STAND_INS],
)
def test_models_that_need_a_stand_in(command, name):
    model, rows, y = STAND_INS[name]
    expected = check(command, model, rows, y, "csv").prediction
    assert check(command, model, rows, y, "parquet").prediction.equals(expected)
    joblib.dump(AdaWHIPS(model).fit(rows), "explainer.joblib")
    found = command.output(model="explainer.joblib", reference=None, data="in.csv")
    assert found.prediction.equals(expected)
