"""Tables that differ from the reference's in ways that a model can tell, and ones that leak."""

import contextlib
import json
import pickle
import sqlite3
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from adawhips import AdaWHIPS
from adawhips._data.errors import Refusal

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(5, 2, (400, 3)).round(1), columns=["heart rate", "blood sugar", "c"])
Y = (X["heart rate"] + X["blood sugar"] / 2 + RNG.normal(size=400) > 7.5).astype(int)
WARD = RNG.choice(["ICU", "ER", "day"], 400)


def trees():
    return GradientBoostingClassifier(n_estimators=5, learning_rate=1, random_state=0)


def boosted(**options):
    return xgboost.XGBClassifier(n_estimators=20, n_jobs=1, **options)


def light():
    return lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, min_child_samples=3)


def encoded(*steps):
    steps = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(
        make_column_transformer((steps, ["ward"]), remainder="passthrough"), trees()
    )


def fit(model, rows):
    return AdaWHIPS(model, search="greedy", n_jobs=1).fit(rows)


def singly(explainer, rows):
    return [explainer.explain_instance(row).prediction for row in rows]


def count_calls(monkeypatch, model):
    calls, predict = [], type(model[-1]).predict
    monkeypatch.setattr(
        type(model[-1]), "predict", lambda m, X: calls.append(X.shape[0]) or predict(m, X)
    )
    return calls


@pytest.mark.parametrize(("fitted", "given"), [("float64", "float32"), ("float32", "float64")])
def test_a_series_keeps_its_float_width(fitted, given):
    model = make_pipeline(StandardScaler(), boosted()).fit(X.astype(fitted), Y)
    rows = X.astype(given)
    differing = np.flatnonzero(model.predict(rows) != model.predict(X.astype(fitted)))
    assert len(differing)
    found = singly(fit(model, X.astype(fitted)), (rows.iloc[i] for i in differing))
    assert found == model.predict(rows)[differing].tolist()


def test_the_model_is_asked_once_for_each_form_and_level(monkeypatch):
    frame = X.assign(ward=WARD)
    model = encoded().fit(frame, Y | (frame.ward == "ICU"))
    explainer = fit(model, frame[frame.ward != "day"])
    calls = count_calls(monkeypatch, model)
    seen, day = frame[frame.ward != "day"], frame[frame.ward == "day"]
    explainer.explain(seen)
    singly(explainer, (seen.iloc[0], seen.iloc[0].to_dict()))
    assert calls == []
    for rows in (day[:3], seen.astype({"ward": "category"}), seen[:2].assign(ward="new")):
        explainer.explain(rows)
        assert len(calls) == 1
        explainer.explain(rows)
        assert calls.pop()
        assert calls == []


def test_one_level_that_the_model_reads_otherwise_is_found(monkeypatch):
    frame = X.assign(ward=WARD)
    model = encoded().fit(frame, (frame.ward == "day").astype(int))
    explainer = fit(model, frame[frame.ward != "day"])
    transform = OneHotEncoder.transform  # as if another version of the library read it so
    monkeypatch.setattr(
        OneHotEncoder, "transform", lambda m, X: transform(m, X.replace("day", "ER"))
    )
    rows = frame.assign(ward=np.where(np.arange(400) == 1, "day", "ICU"))
    assert not model.predict(rows).any()
    assert not explainer.explain(rows).predictions.any()


def test_none_in_a_dict_stays_none():
    frame = X.assign(ward=pd.Series(WARD).where(WARD != "day"))
    fill = SimpleImputer(strategy="constant", fill_value="gap")
    model = encoded(fill).fit(frame, frame.ward.isna())
    rows = frame[:2].assign(ward=pd.Series([None, np.nan], dtype=object))
    assert model.predict(rows).tolist() == [False, True]
    explainer = fit(model, frame)
    assert explainer.explain(rows.to_dict("records")).predictions.tolist() == [False, True]
    assert singly(explainer, rows.to_dict("records")) == [False, True]


@pytest.mark.parametrize("native", [False, True])
def test_bands_are_named_in_rules_and_their_text_is_not_a_band(native):
    age = np.where(np.arange(400) % 9 == 0, np.nan, RNG.integers(1, 100, 400))
    frame = X.assign(ward=pd.cut(age, [0, 65, 120]))
    histogram = HistGradientBoostingClassifier(max_iter=9, categorical_features=["ward"])
    model = (histogram if native else encoded()).fit(frame, age > 65)
    explainer = fit(model, frame)
    old = frame[age > 65]
    assert explainer.explain(old)[0].rule.covers(frame).tolist() == (age > 65).tolist()
    as_text = old.astype({"ward": str})
    assert (explainer.explain(as_text).predictions == model.predict(as_text)).all()


@pytest.mark.parametrize("make", [light, lambda: boosted(enable_categorical=True)])
def test_a_matrix_holds_codes_and_the_rule_names_their_levels(make):
    frame = X.assign(ward=pd.Categorical(WARD, ["day", "ICU", "ER"]))
    model = make().fit(frame, (frame.ward == "ICU").astype(int))
    explainer = fit(model, frame)
    matrix = frame.assign(ward=frame.ward.cat.codes).to_numpy(float)
    assert explainer.explain(matrix).rule_texts() == explainer.explain(frame).rule_texts()
    named = pd.DataFrame(matrix, columns=list(frame))
    for rows in (named, named.to_dict("records")):
        assert explainer.explain(rows).rule_texts() == explainer.explain(frame).rule_texts()
    matrix[:3, 3] = 1.5, -1, 7
    assert (explainer.explain(matrix).predictions == model.predict(matrix)).all()


def test_xgboost_that_keeps_no_names_reads_each_frames_own_codes():
    frame = X.assign(ward=pd.Categorical(WARD))
    booster = boosted(enable_categorical=True).fit(frame, frame.ward == "ICU").get_booster()
    saved = json.loads(booster.save_raw("json"))
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)  # as before version 3.1
    booster = xgboost.Booster(model_file=bytearray(json.dumps(saved), "ascii"))
    rows = frame.assign(ward=frame.ward.cat.reorder_categories(["ICU", "ER", "day"]))
    with pytest.warns(UserWarning, match="reads only their codes"):
        batch = fit(booster, frame).explain(rows)
    assert (batch.predictions == (booster.inplace_predict(rows) > 0.5)).all()
    assert (batch.predictions != (frame.ward == "ICU")).any()


def test_lightgbm_rounds_a_matrix_of_large_integers():
    stamps = 1_700_000_000 + RNG.integers(0, 4000, (3000, 1))
    model = light().fit(stamps[:400].astype(float), stamps[:400, 0] // 500 % 2)
    assert (model.predict(stamps) != model.predict(stamps.astype(float))).any()
    explainer = fit(model, stamps[:400].astype(float))
    explainer.explain(stamps[:1])  # so that the form is no longer new
    assert (explainer.explain(stamps).predictions == model.predict(stamps)).all()


def test_integer_labels_and_named_tuples_are_read_by_name():
    numbered = X.set_axis([0, 1, 2], axis=1)
    expected = trees().fit(X, Y).predict(X[:30]).tolist()
    explainer, rows = fit(trees().fit(numbered, Y), numbered), numbered[[2, 1, 0]][:30]
    assert explainer.explain(rows).predictions.tolist() == expected
    assert singly(explainer, (row for _, row in rows.iterrows())) == expected
    explainer = fit(trees().fit(X, Y), X)
    assert singly(explainer, X[:30].itertuples()) == expected
    assert explainer.explain([*X[:30].itertuples()]).predictions.tolist() == expected
    series = [row for _, row in X.iloc[:30, ::-1].iterrows()]
    assert explainer.explain(series).predictions.tolist() == expected
    bare = fit(trees().fit(X.to_numpy(), Y), X.to_numpy())
    assert singly(bare, X[:30].itertuples()) == expected
    with pytest.raises(ValueError, match="lost some of its column names"):
        explainer.explain_instance(next(X.iloc[:, ::-1].itertuples(index=False)))
    renamed = X.rename(columns={"blood sugar": "b"})
    explainer = fit(trees().fit(renamed, Y), renamed)
    assert singly(explainer, renamed.iloc[:30, ::-1].itertuples(index=False)) == expected
    with pytest.raises(ValueError, match="lacks the columns"):
        explainer.explain_instance(namedtuple("Row", "a b c")(1, 2, 3))


@pytest.mark.parametrize("make", [trees, boosted])
def test_multiindex_columns_and_nullable_floats(make):
    labels = pd.MultiIndex.from_tuples([("vital", "rate"), ("lab", "sugar"), ("lab", "c")])
    for frame in (X.set_axis(labels, axis=1), X.astype("Float64")):
        model = make().fit(frame, Y)
        explainer = fit(model, frame)
        assert (explainer.explain(frame.iloc[:, ::-1]).predictions == model.predict(frame)).all()
        assert singly(explainer, (frame.iloc[i] for i in range(9))) == [*model.predict(frame[:9])]


def test_a_database_row_is_read_by_name():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        X.iloc[:30, ::-1].to_sql("patients", database)
        rows = database.execute("SELECT * FROM patients").fetchall()
    model = trees().fit(X, Y)
    explainer, expected = fit(model, X), model.predict(X[:30]).tolist()
    assert singly(explainer, rows) == explainer.explain(rows).predictions.tolist() == expected


def test_a_step_that_works_in_place_gets_a_copy():
    model = make_pipeline(StandardScaler(copy=False), trees()).fit(X.to_numpy(copy=True), Y)
    rows = X.to_numpy("float32", copy=True)
    batch = fit(model, X.to_numpy(copy=True)).explain(rows)
    np.testing.assert_array_equal(rows, X.to_numpy("float32"))
    np.testing.assert_allclose(batch.probabilities, model.predict_proba(rows))


def test_dicts_as_reference_rows():
    frame = X.assign(ward=WARD)
    model = encoded().fit(frame, Y | (frame.ward == "ICU"))
    batch = fit(model, frame.to_dict("records")).explain(frame.to_dict("records"))
    assert batch.rule_texts() == fit(model, frame).explain(frame).rule_texts()
    assert len(batch.to_frame()) == 400


def test_a_polars_row_with_a_null():
    frame = pl.DataFrame({"a": [None, *X.c[1:]], "ward": [None if w == "day" else w for w in WARD]})
    front = make_column_transformer((OneHotEncoder(), ["ward"]), (SimpleImputer(), ["a"]))
    model = make_pipeline(front, trees()).fit(frame, (WARD == "day") | (X.c > 6))
    explainer, expected = fit(model, frame), model.predict(frame[:12]).tolist()
    for rows in (frame[:12].rows(), frame[:12].rows(named=True), frame[:12].iter_slices(1)):
        assert singly(explainer, rows) == expected


@pytest.mark.parametrize("value", [np.nan, "high"])
def test_a_refusal_carries_the_table_and_the_row(value):
    rows = X.astype(object)
    rows.iloc[7, 2] = value
    with pytest.raises(Refusal) as caught:
        AdaWHIPS(trees().fit(X, Y), search="greedy").fit(X, X_holdout=rows)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.what, error.row) == ("X_holdout", 7)
    assert all(part in error.reworded("a.csv", "line 9") for part in ("a.csv", "line 9", "'c'"))


def test_a_loaded_explainer_refuses_a_rule_on_a_column_that_was_not_saved():
    frame = X.assign(ward=WARD)
    front = make_column_transformer(("passthrough", list(X)))
    explainer = fit(make_pipeline(front, trees()).fit(frame, Y), frame)
    assert explainer.score_rule("ward = ICU", 1).n_covered == (WARD == "ICU").sum()
    with pytest.raises(ValueError, match="'ward', which the model never reads"):
        pickle.loads(pickle.dumps(explainer)).score_rule("ward = ICU", 1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_ask_a_model_that_used_threads_in_its_parent():
    script = """if True:
        import os, signal, numpy as np, xgboost, adawhips
        X = np.random.default_rng(0).normal(size=(300, 4))
        model = xgboost.XGBClassifier(n_estimators=9, n_jobs=2).fit(X, X[:, 0] > 0)
        explainer = adawhips.AdaWHIPS(model, search="greedy").fit(X)
        if not os.fork():
            signal.alarm(30)
            explainer.explain(X.astype("float32"))
        else:
            assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", script], check=True)
