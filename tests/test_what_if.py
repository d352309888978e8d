import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS, SAMMERClassifier

# Two whole numbers, a decimal, and a one-hot code of three levels: 504 possible rows.
GRID = np.array(
    [
        (a, b, c / 10, *np.eye(3)[level])
        for a, b, c, level in itertools.product(range(7), range(4), range(6), range(3))
    ]
)
SMALL_MODELS = [
    lambda: DecisionTreeClassifier(max_depth=6),
    lambda: RandomForestClassifier(6, max_depth=5),
    lambda: RandomForestClassifier(4),  # its votes often tie
    lambda: GradientBoostingClassifier(n_estimators=8, learning_rate=0.5),
    lambda: SAMMERClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8),
]


def random_limits(rng, n_classes):
    """Limits, and a test of which rows of the grid they allow as answers for a row."""
    fixed, rising, falling = (f"x{at}" for at in rng.permutation(6)[:3])
    drawn = {
        "to": int(rng.integers(n_classes)),
        "fixed": [fixed],
        "only_increase": [rising],
        "only_decrease": [falling],
        "ranges": {"x0": (1.5, 5), "x2": (None, 0.3)},
        "max_changes": int(rng.integers(1, 4)),
    }
    limits = {name: value for name, value in drawn.items() if rng.random() < 0.4}
    if "fixed" in limits:
        drawn["ranges"].pop(fixed, None)

    def allowed(row):
        moved = row != GRID
        fine = moved.sum(axis=1) <= limits.get("max_changes", 6)
        for name, test in [
            ("fixed", np.equal),
            ("only_increase", np.greater_equal),
            ("only_decrease", np.less_equal),
        ]:
            for column in limits.get(name, ()):
                fine &= test(GRID[:, int(column[1])], row[int(column[1])])
        for column, (low, high) in limits.get("ranges", {}).items():
            values = GRID[:, int(column[1])]
            fine &= ~moved[:, int(column[1])] | ((values >= (low or 0)) & (values <= high))
        return fine

    return limits, allowed


@pytest.mark.parametrize(
    ("seed", "make"),
    [
        *((seed, SMALL_MODELS[seed % 5]) for seed in range(20)),
        (20, LogisticRegression),  # through a stand-in
        (21, RidgeClassifier),  # and with no probabilities
    ],
)
def test_answers_against_brute_force(seed, make):
    rng, n_classes = np.random.default_rng(seed), 2 + seed % 2
    X = GRID[rng.permutation(len(GRID))[:250]]
    signal = (X / X.std(axis=0)) @ rng.normal(size=6) + rng.normal(size=len(X))
    y = np.searchsorted(np.quantile(signal, [0.7, 0.85][: n_classes - 1]), signal)
    model = make().set_params(random_state=seed).fit(X, y)
    threshold = 0.25 if seed % 4 == 2 else None
    labels = model.predict(GRID) if threshold is None else model.predict_proba(GRID)[:, 1] >= 0.25
    label_of = dict(zip(map(tuple, GRID), labels, strict=True))
    explainer = AdaWHIPS(model, threshold=threshold, search="greedy").fit(X)
    ratios = []
    for _ in range(4):
        limits, allowed = random_limits(rng, n_classes)
        answers = explainer.what_if(X[:25], **limits)
        for row, new, answer in zip(X, answers.rows, answers, strict=False):
            wanted = labels == limits["to"] if "to" in limits else labels != label_of[tuple(row)]
            valid = allowed(row) & wanted
            assert answer.found == valid.any()
            assert answer.n_changes == (new != row).sum()
            if not answer.found:
                assert (new == row).all()
                continue
            distances = (np.abs(GRID - row) / np.ptp(X, axis=0)).sum(axis=1)
            (at,) = np.flatnonzero((new == GRID).all(axis=1))
            assert valid[at]
            assert answer.distance == pytest.approx(distances[at])
            # No other answer makes only some of these changes.
            assert (wanted & ((row == GRID) | (new == GRID)).all(axis=1)).sum() == 1
            ratios.append((distances[at] + 1e-9) / (distances[valid].min() + 1e-9))
    assert np.mean(np.array(ratios) < 1.0001) >= 0.97


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.integers(20_000, 90_000, 400),
            "debt": rng.integers(0, 100, 400) / 100,
            "home": rng.choice(["own", "rent", "other"], 400),
            "guarantor": rng.random(400) < 0.3,
        },
        index=np.arange(400) + 1000,
    )
    risk = X.debt - X.income / 70_000 + 0.5 * (X.home == "rent") - 0.4 * X.guarantor
    X.loc[X.index[::9], "debt"] = np.nan
    return X, np.where(risk > 0.1, "decline", "approve")


def pipeline(model):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = [(numbers, ["income", "debt"]), (OneHotEncoder(), ["home", "guarantor"])]
    return make_pipeline(make_column_transformer(*steps), model)


@pytest.fixture(scope="module")
def lender(loans):
    model = pipeline(GradientBoostingClassifier(n_estimators=25, learning_rate=0.4, random_state=0))
    return AdaWHIPS(model.fit(*loans), search="greedy").fit(loans[0])


def assert_sound(model, X, answers):
    """Each answer flips the model, and none does without one of its changes."""
    rows, before = answers.rows, model.predict(X)
    assert rows.dtypes.equals(X.dtypes)
    assert rows.index.equals(X.index)
    assert not (rows.isna() & X.notna()).any(axis=None)
    assert ((model.predict(rows) != before) == answers.found).all()
    moved = (rows != X) & rows.notna()
    assert (moved.sum(axis=1) == answers.n_changes).all()
    for column in X:
        undone = model.predict(rows.assign(**{column: X[column]}))
        assert (undone == before)[moved[column]].all()


def test_a_case_worked_on_paper():
    X = pd.DataFrame(itertools.product(range(30_000, 50_001, 500), range(6)), columns=["pay", "n"])
    y = np.where((X.pay > 40_500) & (X.n <= 2), "approve", "decline")
    explainer = AdaWHIPS(RandomForestClassifier(1, bootstrap=False).fit(X, y)).fit(X)
    answer = explainer.what_if_instance({"pay": 37_500, "n": 4})
    assert str(answer) == (
        "The model would decide approve if pay were 40,751 (now 37,500) and n 2 (now 4)."
    )
    assert json.loads(json.dumps(answer.to_dict())) == {
        "found": True,
        "prediction": "decline",
        "new_prediction": "approve",
        "n_changes": 2,
        "distance": pytest.approx(3251 / 20_000 + 2 / 5),
        "changes": {"pay": {"old": 37_500, "new": 40_751}, "n": {"old": 4, "new": 2}},
    }
    none = explainer.what_if_instance({"pay": 37_500, "n": 4}, max_changes=1)
    assert (none.found, none.changes, none.to_dict()["distance"]) == (False, {}, None)
    assert "may still exist" in str(none)
    already = explainer.what_if_instance({"pay": 37_500, "n": 4}, to="decline")
    assert (already.found, already.distance) == (True, 0)
    assert str(already) == "The model already decides decline."


def test_a_pipeline_is_answered_in_raw_columns(loans, lender):
    X = loans[0].assign(id=range(400)).iloc[:120, ::-1]
    untouched = X.copy()
    answers = lender.what_if(X)
    assert answers.found.all()
    assert_sound(lender.model, X, answers)
    assert X.equals(untouched)
    assert answers.rows.debt.dropna().pipe(lambda debt: debt.round(2) == debt).all()
    assert answers.rows.income.between(loans[0].income.min(), loans[0].income.max()).all()
    assert answers.to_frame().what_if[X.index[3]] == str(answers[3])
    assert str(answers).startswith(f"1000: {answers[0]}\n1001: ")
    assert str(answers).count("real outcome") == 1
    assert pickle.loads(pickle.dumps(answers))[-1] == answers[119]


def test_limits_on_categories_and_gaps(loans, lender):
    X = loans[0]
    answers = lender.what_if(
        X, fixed=["income"], only_decrease=["debt", "guarantor"], ranges={"home": ["own"]}
    )
    assert_sound(lender.model, X, answers)
    assert {a.changes["home"].new for a in answers if "home" in a.changes} == {"own"}
    assert not (answers.rows.guarantor > X.guarantor).any()
    assert answers.rows.debt.isna().equals(X.debt.isna())  # filling a gap is no decrease
    filled = lender.what_if(X[X.debt.isna()], fixed=["income", "home", "guarantor"])
    assert set(filled.distance[filled.found]) == {1.0}
    assert "(now missing)" in str(filled[filled.found.argmax()])


def test_excluded_features_stay_unless_a_limit_names_them(loans, lender):
    X = loans[0]
    explainer = AdaWHIPS(lender.model, exclude_features=["income"], search="greedy").fit(X)
    assert explainer.what_if(X[:50]).rows.income.equals(X.income[:50])
    assert (explainer.what_if(X[:50], only_increase=["income"]).rows.income > X.income[:50]).any()


def test_a_row_gets_one_answer_however_it_is_asked(loans, lender):
    X = loans[0][:40]
    lender.n_jobs = 1
    expected = list(lender.what_if(X))
    lender.n_jobs = 3
    assert list(lender.what_if(X[::-1]))[::-1] == expected
    records = lender.what_if(X.to_dict("records"))
    assert list(records) == expected
    assert records.rows[1] == lender.what_if(X).rows.iloc[1].to_dict()
    for x in (X.iloc[9], X.iloc[9].to_dict(), X.iloc[[9]], X.iloc[9].tolist()):
        assert lender.what_if_instance(x) == expected[9]
    assert len(lender.what_if(X[:0])) == 0


def test_polars_rows_come_back_as_polars(loans, lender):
    pl = pytest.importorskip("polars")
    X = loans[0][:60]
    frame = pl.DataFrame(X.to_dict("list")).with_columns(pl.col("home").cast(pl.Categorical))
    answers = lender.what_if(frame, fixed=["debt"])
    assert answers.rows.schema == frame.schema
    expected = lender.what_if(X, fixed=["debt"]).rows
    for column in ("income", "home", "guarantor"):
        assert answers.rows[column].to_list() == expected[column].tolist()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"fixed": ["wage"]}, "fixed names 'wage', which is not one of"),
        ({"fixed": "income"}, "a list of names"),
        ({"fixed": ["debt"], "only_increase": ["debt"]}, "both fixed and only_increase"),
        ({"fixed": ["debt"], "ranges": {"debt": (0, 1)}}, "both fixed and ranges"),
        ({"only_increase": ["debt"], "only_decrease": ["debt"]}, "contradict"),
        ({"only_increase": ["home"]}, "no order"),
        ({"ranges": [("debt", 0, 1)]}, "expected a dict"),
        ({"ranges": {"debt": (0.5, 0.2)}}, "the lower first"),
        ({"ranges": {"debt": ("0", "1")}}, "two numbers"),
        ({"ranges": {"debt": (np.nan, 1)}}, "two numbers"),
        ({"ranges": {"debt": (2, None)}}, "meets the reference rows', 0 to 0.99"),
        ({"ranges": {"debt": (0.501, 0.502)}}, "multiple of 0.01"),
        ({"ranges": {"home": ["boat"]}}, "some of its categories"),
        ({"max_changes": 0}, "at least 1"),
        ({"to": "refer"}, "one of the model's classes"),
    ],
)
def test_bad_limits_are_refused(loans, lender, limits, message):
    with pytest.raises(ValueError, match=message):
        lender.what_if(loans[0][:0], **limits)


def test_a_calibrated_model_confirms_its_own_answers(loans):
    trees = GradientBoostingClassifier(n_estimators=10, max_depth=2, random_state=0)
    model = pipeline(CalibratedClassifierCV(trees, cv=2, method="isotonic")).fit(*loans)
    X = loans[0][:40]
    answers = AdaWHIPS(model, search="greedy").fit(loans[0]).what_if(X, only_increase=["guarantor"])
    assert answers.found.all()
    assert_sound(model, X, answers)
    assert (answers.rows.guarantor >= X.guarantor).all()


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "sklearn"])
def test_native_categories(library):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"ward": pd.Categorical(rng.choice([*"abcdefghij"], 600))})
    X["dose"] = rng.normal(size=600).astype("f4")
    y = (X.ward.isin([*"acfgj"]) ^ (X.dose > 1)).astype(int)
    if library == "xgboost":
        model = pytest.importorskip(library).XGBClassifier(n_estimators=5, enable_categorical=True)
    elif library == "lightgbm":
        model = pytest.importorskip(library).LGBMClassifier(
            n_estimators=15, verbose=-1, min_data_per_group=5
        )
    else:
        model = HistGradientBoostingClassifier(max_iter=15, categorical_features="from_dtype")
    explainer = AdaWHIPS(model.fit(X, y), search="greedy").fit(X)
    for fixed in (["dose"], ["ward"]):
        answers = explainer.what_if(X[:60], fixed=fixed)
        assert answers.found.all()
        assert_sound(model, X[:60], answers)


def test_a_sparse_zero_is_a_value_but_a_marker_is_not():
    xgboost = pytest.importorskip("xgboost")
    rng = np.random.default_rng(2)
    counts = rng.integers(1, 4, (400, 30)) * (rng.random((400, 30)) < 0.2)
    X, y = sparse.csc_matrix(counts.astype("f4")), counts[:, 3] > 0
    model = xgboost.XGBClassifier(n_estimators=5).fit(X, y)
    answers = AdaWHIPS(model, search="greedy").fit(X).what_if(X)
    assert type(answers.rows) is type(X)
    assert (answers.rows[:, 3].toarray().ravel() == ~y).all()
    assert (model.predict(answers.rows) != y).all()

    marked = np.where(counts == 0, -999, counts)
    model = xgboost.XGBClassifier(n_estimators=5, missing=-999).fit(marked, y)
    answers = AdaWHIPS(model, search="greedy").fit(marked).what_if(marked)
    assert (answers.found == ~y).all()


@pytest.mark.parametrize(("share_of_zeros", "is_a_level"), [(0.05, False), (0.3, True)])
def test_a_row_of_zeros_is_offered_only_if_it_is_as_common_as_a_level(share_of_zeros, is_a_level):
    shares = [share_of_zeros, *[(1 - share_of_zeros) / 3] * 3]
    level = np.random.default_rng(3).choice(4, 400, p=shares)
    X = pd.get_dummies(level, prefix="ward", drop_first=True)
    model = RandomForestClassifier(3, random_state=0).fit(X, level == 1)
    answers = AdaWHIPS(model, search="greedy").fit(X).what_if(X[level == 1])
    assert answers.rows.dtypes.equals(X.dtypes)
    assert set(answers.rows.sum(axis=1)) == {0 if is_a_level else 1}


class Protocol:
    """A hospital's criteria, with a `predict` and nothing else."""

    def predict(self, X):
        is_late = pd.to_datetime(X.admitted) >= "2024-03-01"
        return np.where(is_late & (X.age > 50), "review", "routine")


@pytest.mark.parametrize("spell", [lambda days: days, lambda days: days.date], ids=["time", "date"])
def test_a_date_moves_to_the_very_day_that_the_model_asks(spell):
    rng = np.random.default_rng(4)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, 300), "D")
    X = pd.DataFrame({"age": rng.integers(18, 95, 300), "admitted": spell(days)})
    explainer, rows = AdaWHIPS(Protocol()).fit(X), X[(days < "2024") & (X.age > 50)][1:9]
    answers = explainer.what_if(rows, ranges={"admitted": ("2023-06-01", None)})
    assert_sound(Protocol(), rows, answers)
    assert {answer.to_dict()["changes"]["admitted"]["new"] for answer in answers} == {"2024-03-01"}
    assert type(answers.rows.admitted.iloc[0]) is type(X.admitted[0])


class ZonedProtocol:
    def predict(self, X):
        return np.asarray(pd.to_datetime(X.admitted, utc=True) >= "2024-03-01", dtype=int)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_time_keeps_its_zone_and_layout_alone_and_in_a_batch(as_text):
    times = pd.date_range("2023-06-01 07:30", periods=150, freq="3D", tz="UTC")
    times = times.tz_convert("Asia/Tokyo")
    X = pd.DataFrame({"admitted": [time.isoformat() for time in times] if as_text else times})
    X["age"] = 50
    explainer, rows = AdaWHIPS(ZonedProtocol(), search="greedy").fit(X), X.iloc[[3, 140]]
    answers = explainer.what_if(rows, to=1)
    assert answers.found.all()
    assert ZonedProtocol().predict(answers.rows).all()
    assert str(explainer.what_if_instance(X.iloc[3], to=1)) == str(answers[0])


def test_a_model_with_one_decision_has_no_answer():
    model = DecisionTreeClassifier(min_samples_leaf=500).fit(GRID, GRID[:, 0] > 4)
    answers = AdaWHIPS(model, search="greedy").fit(GRID).what_if(GRID[:3])
    assert not answers.found.any()
    assert np.isnan(answers.distance).all()
    assert (answers.rows == GRID[:3]).all()


def test_an_infinite_value_can_change_and_counts_one():
    X = np.random.default_rng(5).normal(size=(200, 1))
    model = HistGradientBoostingClassifier(max_iter=3, learning_rate=1).fit(X, X[:, 0] > 0.5)
    explainer = AdaWHIPS(model, search="greedy").fit(X)
    answer = explainer.what_if_instance([np.inf])
    assert (answer.distance, answer.to_dict()["changes"]["x0"]["old"]) == (1, "inf")
    assert not model.predict([[answer.changes["x0"].new]])[0]
    assert str(explainer.what_if_instance([2 / 3])).endswith("(now 0.666667).")


def test_rows_of_another_dtype_get_answers_as_near(loans):
    """After a scaler, a float32 can fall just short of a cut that XGBoost put on its float64."""
    X, y = loans[0], loans[1] == "approve"
    model = pipeline(pytest.importorskip("xgboost").XGBClassifier(n_estimators=10)).fit(X, y)
    explainer, rows = AdaWHIPS(model, search="greedy").fit(X), X.dropna()[:30]
    singles = rows.astype({"income": "f4", "debt": "f4"})
    answers = explainer.what_if(singles)
    assert_sound(model, singles, answers)
    assert np.quantile(answers.distance - explainer.what_if(rows).distance, 0.9) < 0.03
