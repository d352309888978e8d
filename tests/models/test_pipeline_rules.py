"""Rules through pipelines, end to end: one meaning in every form, and figures that recount."""

import operator
import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pipelines import (
    MEDIAN,
    NUMBER_STEPS,
    TEXT_STEPS,
    adaboost,
    as_polars,
    histogram,
    on_the_cuts,
    one_hot,
    patients,
    pipeline,
    require_polars,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from adawhips import AdaWHIPS, Explanation, Explanations, Rule
from adawhips._data.source import Source
from adawhips._models.pipeline import read_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AWKWARD = [
    'a "b"',
    "it's",
    "x <= 1",
    "and",
    "é血压",
    " ",
    "1e3",
    "{a, b}",
    "x0",
    "a\nb",
    "NULL",
]
COMPARE = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


def passes(term, value):
    """What a term means, written apart from the package's own code."""
    if pd.isna(value):
        return term.missing
    if term.op in COMPARE:
        result = COMPARE[term.op](value, term.value)
    elif term.op in ("in", "not in"):
        result = (value in term.value) == (term.op == "in")
    else:
        result = term.op == "is not missing"
    return result != (term.exception is not None and value == term.exception)


def masks(rule, frame):
    found = [[passes(term, v) for v in frame[term.feature].tolist()] for term in rule.terms]
    return np.array(found, dtype=bool).reshape(len(rule.terms), len(frame))


def selected_by_sql(rules, frame):
    cells = [[None if pd.isna(v) else v for v in frame[name].tolist()] for name in frame]
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in frame)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        marks = ", ".join("?" * len(cells))
        database.executemany(f"INSERT INTO t VALUES ({marks})", zip(*cells, strict=True))
        for rule in rules:
            query = f"SELECT {rule.to_sql()} FROM t ORDER BY rowid"
            yield np.array([row[0] for row in database.execute(query)], dtype=bool)


def assert_promises(model, train, holdout, test, convert=lambda rows: rows, n_checked=12):
    """Fit on `train`, explain `test` with its columns reversed, and recount some of the rules."""
    explainer = AdaWHIPS(model).fit(convert(train), X_holdout=convert(holdout))
    batch = explainer.explain(convert(test[test.columns[::-1]]))
    np.testing.assert_array_equal(batch.predictions, model.predict(convert(test)))
    for i, text in enumerate(batch.rule_texts()):
        assert all(passes(term, test[term.feature].iloc[i]) for term in Rule.parse(text).terms)

    checked = [batch[int(i)] for i in np.linspace(0, len(test) - 1, n_checked)]
    rules = [explanation.rule for explanation in checked]
    for explanation, by_sql in zip(checked, selected_by_sql(rules, test), strict=True):
        rule = Rule.parse(str(explanation.rule))
        covered = masks(rule, test).all(axis=0)
        np.testing.assert_array_equal(by_sql, covered)
        for form in (explanation.rule, rule, Explanation.from_json(explanation.to_json()).rule):
            np.testing.assert_array_equal(form.covers(convert(test)), covered)

    n_classes = len(model.classes_)
    for rows, field in ((holdout, "holdout"), (train, "reference")):
        labels = model.predict(convert(rows))
        for explanation in checked:
            figures, agrees = getattr(explanation, field), labels == explanation.prediction
            covered = masks(Rule.parse(str(explanation.rule)), rows).all(axis=0)
            m, n = covered.sum(), (covered & agrees).sum()
            assert (figures.n_covered, figures.n_agreeing) == (m, n)
            assert figures.precision == pytest.approx(n / m if m else 0)
            assert figures.coverage == pytest.approx(m / len(rows))
            assert figures.stability == pytest.approx(n / (m + n_classes))
    for explanation in checked:
        terms, agrees = masks(explanation.rule, train), labels == explanation.prediction
        assert explanation.prior == pytest.approx(agrees.mean())
        for i, contrast in enumerate(explanation.contrasts):
            space = np.delete(terms, i, axis=0).all(axis=0) & ~terms[i]
            expected = agrees[space].mean() - explanation.precision if space.any() else None
            assert contrast == pytest.approx(expected)
    return explainer, batch


def drawn(rng, choices):
    return list(choices)[rng.integers(len(choices))]


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 4))
        for seed in range(int(os.environ.get("ADAWHIPS_DRAWS", 16)))
    ],
)
def test_drawn_pipelines_keep_every_promise(seed):
    rng = np.random.default_rng(seed)
    X, y = patients(360, seed, gaps=drawn(rng, [0.05, 0.2]), scale=10.0 ** rng.integers(-6, 7))
    if rng.random() < 0.3:
        y = y + (X.visits > 6).to_numpy()
    wards = dict(zip(X.ward.dropna().unique(), rng.permutation(AWKWARD).tolist(), strict=False))
    X["ward"] = X.ward.map(wards)
    text = drawn(rng, [X.sex.dtype, object, "category"])
    dtypes = [{}, {"visits": "Int64", "dose": "Float64", "smoker": "boolean"}, {"dose": "float32"}]
    X = X.astype({"ward": text, "sex": text} | drawn(rng, dtypes))
    names = dict(zip(X, rng.permutation(AWKWARD).tolist(), strict=False))
    X = X.rename(columns=names)[rng.permutation(list(names.values()))]
    convert = drawn(rng, [pd.DataFrame, as_polars])

    forest = RandomForestClassifier(6, max_depth=5, random_state=0)
    trees = drawn(rng, [adaboost(20, 1), adaboost(), histogram(), forest])
    open_ended = [name for name in TEXT_STEPS if name not in ("strict", "ordinal, imputed")]
    steps = NUMBER_STEPS[drawn(rng, NUMBER_STEPS)], TEXT_STEPS[drawn(rng, open_ended)]
    model = pipeline(*steps, trees, MaxAbsScaler(), names.get, sparse_threshold=0)
    train, holdout = X.iloc[:240], X.iloc[240:]
    model.fit(convert(train), y[:240])

    test = on_the_cuts(read_model(model, Source(convert(train))).ensemble, X, seed).iloc[:200]
    ward = test[names["ward"]].astype(object).mask(rng.random(len(test)) < 0.05, "never seen")
    test[names["ward"]] = ward.astype(text)
    assert_promises(model, train, holdout, test, convert)


def test_a_rule_speaks_of_raw_columns_in_raw_units():
    X, _ = patients(600, gaps=0)
    X["age"] = 60 + X.age % 12  # so that patients on each ward are 65 and 66
    y = (X.age > 65) & (X.ward == "ICU") & X.smoker
    model = pipeline(trees=adaboost(5, 3)).fit(X, y)
    explanation = AdaWHIPS(model, top_fraction=1).fit(X).explain_instance(X[y].iloc[0])
    assert set(map(str, explanation.rule.terms)) == {"age > 65", "ward = ICU", "smoker = True"}


def test_one_bin_reads_as_an_interval_and_a_gap_as_its_fill():
    X, _ = patients(600)
    X.loc[:1, "age"] = 0, 120  # so that the bins are 20 wide
    y = X.age.between(40, 59) | X.age.isna()
    model = pipeline(NUMBER_STEPS["one-hot bins"], trees=adaboost(1, 1)).fit(X, y)
    explainer = AdaWHIPS(model, top_fraction=1).fit(X)
    explanation = explainer.explain_instance(X[X.age.isna()].iloc[0])
    assert {term.feature for term in explanation.rule.terms} == {"age"}
    np.testing.assert_array_equal(explanation.rule.covers(X), y)
    assert {value.imputed for value in explanation.row_values} == {X.age.median()}


def test_a_calibrated_model_is_explained_by_its_own_labels():
    X, y = patients(400)
    model = CalibratedClassifierCV(pipeline(trees=adaboost(6))).fit(X[:250], y[:250])
    assert_promises(model, X[:250], X[250:], X[250:])


def test_zeros_that_xgboost_reads_as_missing():
    trees = pytest.importorskip("xgboost").XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1)
    X, y = patients(400)
    model = pipeline([MEDIAN, MaxAbsScaler()], trees=trees, sparse_threshold=1).fit(
        X[:250], y[:250]
    )
    assert_promises(model, X[:250], X[250:], X[250:])


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X.astype({"age": "float32", "dose": "float32", "visits": "float32"}),
        lambda X: X.assign(visits=X.visits.mask(X.visits == 3)),
        lambda X: X.assign(ward=pd.Series([w if w == w else None for w in X.ward], dtype=object)),
        as_polars,
    ],
    ids=["float32", "gaps in integers", "None for NaN", "polars"],
)
def test_rows_in_other_dtypes_still_get_the_labels_of_the_pipeline(change):
    X, y = patients()
    model = pipeline(flag=MaxAbsScaler()).fit(X, y)
    explainer = pickle.loads(pickle.dumps(AdaWHIPS(model).fit(X)))
    rows = change(on_the_cuts(read_model(model, Source(X)).ensemble, X))
    np.testing.assert_array_equal(explainer.explain(rows).predictions, model.predict(rows))


def test_one_row_in_any_form_gets_the_rule_that_it_gets_in_a_batch():
    X, y = patients()
    explainer = AdaWHIPS(pipeline().fit(X, y)).fit(X)
    batch = explainer.explain(X)
    for i in [*range(5), *np.flatnonzero(X.isna().any(axis=1))[:15].tolist()]:
        for row in (X.iloc[i], X.iloc[[i]], X.iloc[i].to_dict()):
            alone = explainer.explain_instance(row)
            assert (alone.prediction, alone.rule) == (batch[i].prediction, batch[i].rule)


def test_what_the_pipeline_refuses_is_refused():
    X, y = patients(gaps=0)
    model = pipeline([StandardScaler()], TEXT_STEPS["strict"]).fit(X, y)
    explainer = AdaWHIPS(model).fit(X)
    for rows, message in ((X.assign(ward="new"), "new"), (X.assign(age=np.nan), "NaN|missing")):
        with pytest.raises(ValueError, match=message):
            explainer.explain(rows)


@pytest.mark.parametrize(
    "name",
    ["breast", "cardio", "heart", "mental14", "mental16", "readmit", "retinopathy", "thyroid"],
)
def test_the_papers_raw_data_sets_with_gaps(name):
    if "ADAWHIPS_DATA" not in os.environ:
        pytest.skip("set ADAWHIPS_DATA to the folder of the paper's data sets")
    X = pd.read_csv(Path(os.environ["ADAWHIPS_DATA"]) / f"{name}.csv.gz")
    X = X.sample(frac=1, random_state=0)
    y = X.pop("target")
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    front = make_column_transformer(
        (make_pipeline(MEDIAN, StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()),
    )
    n = len(X) * 7 // 10
    model = make_pipeline(front, adaboost(30)).fit(X[:n], y[:n])
    _, batch = assert_promises(model, X[:n], X[n:], X[n:])
    named = {term.feature for explanation in batch for term in explanation.rule.terms}
    assert named
    assert named <= set(X)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("asks_model", [False, True])
def test_dropped_columns_may_hold_anything_or_be_left_out(convert, asks_model):
    if convert is not pd.DataFrame:
        require_polars()
    used, y = patients(300, 0, gaps=0)
    used = used[["ward", "age"]]
    X = used.assign(id=np.arange(300), tags=[[1, 2]] * 300, visit=[{"a": 1, "b": 2}] * 300)
    front = make_column_transformer((StandardScaler(), ["age"]), (one_hot(), ["ward"]))
    trees = CalibratedClassifierCV(adaboost(), cv=2) if asks_model else adaboost()
    model = make_pipeline(front, trees).fit(convert(X), y)
    explainer = AdaWHIPS(model).fit(convert(X))
    batch = explainer.explain(convert(used))
    np.testing.assert_array_equal(batch.predictions, model.predict(convert(X)))
    assert batch.rule_texts() == explainer.explain(convert(X)).rule_texts()
    np.testing.assert_array_equal(batch.evaluate(convert(used)).n_covered, batch.n_covered)
    for row in (convert(used[:1]), used.iloc[0], used.iloc[0].to_dict()):
        assert explainer.explain_instance(row).rule == batch[0].rule
    assert list(used) == ["ward", "age"]
    with pytest.raises(ValueError, match="lacks the columns 'age';"):
        explainer.explain(convert(used[["ward"]]))


def test_a_named_tuple_is_read_by_name():
    X, y = patients(300, 0, gaps=0)
    X = X.select_dtypes("float")
    explainer = AdaWHIPS(adaboost().fit(X, y)).fit(X)
    found = [explainer.explain_instance(row) for row in X[X.columns[::-1]][:20].itertuples()]
    assert [(one.rule, one.row_values) for one in found] == [
        (one.rule, one.row_values) for one in explainer.explain(X[:20])
    ]
    assert len({*found, *found}) == len(found)


def test_joined_batches_keep_their_categories():
    X, y = patients(300, 0)
    explainer = AdaWHIPS(pipeline().fit(X, y)).fit(X)
    ends = [(0, 0), (0, 100), (100, 100), (100, 101), (101, 300), (300, 300)]
    joined = Explanations.concat([explainer.explain(X[a:b]) for a, b in ends])
    assert list(joined) == list(explainer.explain(X))
    assert any("ward" in text for text in joined.rule_texts()[101:])
