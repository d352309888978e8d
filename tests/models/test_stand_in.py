"""Models whose trees cannot be read get rules in raw columns, and keep their own labels."""

import json
import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from small_models import QUIET, TREE, lightgbm, numbers, xgboost

from adawhips import AdaWHIPS, Explanations, Rule

NUMBERS = ["age", "bmi", "pulse"]
WORDS = [
    "cough",
    "pain",
    "fever",
    "calm",
    "slept",
    "ate",
    "walked",
    "dizzy",
    "pale",
    "alert",
    "sepsis",
    "rash",
]


def patients(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 95, n),
            "bmi": rng.normal(27, 5, n).round(1),
            "pulse": rng.normal(80, 12, n).round(),
            "ward": rng.choice(["ICU", "ER", "day"], n),
            "site": rng.choice([7, 12, 30], n),
            "admitted": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
            "note": [" ".join(rng.choice(WORDS, 4)) for _ in range(n)],
            "id": [f"patient-{seed}-{i}" for i in range(n)],
        }
    )
    return X, ((X.age > 60) & (X.ward == "ICU") | (X.bmi > 33)).to_numpy(int)


class Protocol:
    """No estimator at all: a hospital's own criteria, with a `predict` and nothing else."""

    def __init__(self):
        self.n_rows = 0

    def predict(self, X):
        self.n_rows += len(X)
        late = pd.to_datetime(pd.Series(X["admitted"].to_list()), utc=True) >= "2024-03-01"
        worrying = np.array(["sepsis sepsis" in note for note in X["note"]])
        return np.where(late & (np.asarray(X["age"]) > 50) | worrying, "review", "routine")


def behind(steps, model):
    columns = (make_pipeline(*steps), NUMBERS), (OneHotEncoder(), ["ward", "site"])
    return make_pipeline(make_column_transformer(*columns), model)


def with_ratio(X):
    return X.assign(ratio=X.bmi / X.pulse)


def voting():
    members = [("trees", xgboost()), ("line", LogisticRegression())]
    return behind([StandardScaler()], sk.VotingClassifier(members, voting="soft"))


def features(batch):
    return {term.feature for explanation in batch for term in explanation.rule.terms}


def check(model, X, new, precision=0.85, **options):
    """Labels are the model's, and each rule holds for its row and survives a recount."""
    explainer = AdaWHIPS(model, **options).fit(X)
    batch, labels = explainer.explain(new), np.ravel(model.predict(X))
    np.testing.assert_array_equal(batch.predictions, np.ravel(model.predict(new)))
    for row, explanation in enumerate(batch[:20]):
        rule = Rule.parse(str(explanation.rule))
        assert rule.covers(new)[row]
        agreeing = labels[rule.covers(X)] == explanation.prediction
        assert (len(agreeing), agreeing.sum()) == (explanation.n_covered, explanation.n_agreeing)
        assert explanation.margin is None
    flagged = batch.class_index != np.bincount(batch.class_index).argmax()
    assert batch.evaluate(new, leave_one_out=True).precision[flagged].mean() > precision
    return explainer, batch


@pytest.mark.parametrize(
    "model",
    [
        voting(),
        behind([StandardScaler(), PCA(3)], xgboost()),
        behind([FunctionTransformer(with_ratio)], TREE),
        behind([StandardScaler()], RidgeClassifier()),
    ],
    ids=["voting", "pca", "derived", "no probabilities"],
)
def test_rules_speak_of_the_raw_columns_that_the_model_reads(model):
    X, y = patients()
    explainer, batch = check(clone(model).fit(X, y), X, patients(seed=1)[0], precision=0.8)
    assert {"age", "bmi", "ward"} <= features(batch) <= {*NUMBERS, "ward", "site"}
    assert all(t.op.endswith("in") for e in batch for t in e.rule.terms if t.feature == "site")
    assert "stand-in" in str(batch[0])
    assert b"patient-0-" not in pickle.dumps(explainer)
    assert None not in explainer.examples(X.iloc[0]).agreeing[0].values.values()


@pytest.mark.parametrize(
    "kind",
    [
        "datetime",
        *(
            pytest.param(kind, marks=pytest.mark.slow)
            for kind in ("zoned", "date", "text", "polars")
        ),
    ],
)
def test_dates_are_bounds_and_free_text_reaches_the_model(kind):
    def convert(X):
        if kind == "polars":
            return pl.DataFrame(X.assign(admitted=X.admitted.dt.date).to_dict("list"))
        when = X.admitted.dt
        forms = {"zoned": when.tz_localize("UTC"), "date": when.date, "text": when.strftime("%F")}
        return X.assign(admitted=forms.get(kind, X.admitted))

    X, new = convert(patients()[0]), convert(patients(seed=1)[0])
    explainer, batch = check(Protocol(), X, new)
    assert not {"note", "id"} & features(batch)
    row = int(np.flatnonzero((batch.predictions == "review") & (batch.n_terms == 2))[0])
    terms = {term.feature: str(term) for term in batch[row].rule.terms}
    assert "admitted > 2024-02-2" < terms["admitted"] < "admitted > 2024-03-04"
    assert len(terms["admitted"]) == len("admitted > 2024-02-29")
    day = str(new["admitted"][row])[:10]
    assert day in str(batch[row])
    assert day in json.dumps(batch[row].to_dict())
    for stored in (Explanations.from_json(batch.to_json()), pickle.loads(pickle.dumps(batch))):
        assert str(stored[row]) == str(batch[row])
    alone = new.row(row, named=True) if kind == "polars" else new.iloc[row]
    assert pickle.loads(pickle.dumps(explainer)).explain_instance(alone).rule == batch[row].rule
    near = explainer.examples(alone).agreeing[0]
    assert str(near.values["admitted"]) == str(X["admitted"][near.position])[:10]
    assert X["note"][0].encode() not in pickle.dumps(batch[row : row + 1])


def test_text_features_in_a_pipeline():
    X, _ = patients()
    front = make_column_transformer((CountVectorizer(), "note"), ("passthrough", NUMBERS))
    model = make_pipeline(front, xgboost()).fit(X, (X.bmi > 30) | X.note.str.startswith("rash"))
    _, batch = check(model, X, patients(seed=1)[0])
    assert "bmi" in features(batch) <= set(NUMBERS)


def test_catboost_with_target_statistics():
    catboost = pytest.importorskip("catboost")
    X, y = patients()
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostClassifier(15, 0.5, 3, cat_features=["ward", "site"], **options)
    model.fit(X[[*NUMBERS, "ward", "site"]], y)
    batch = AdaWHIPS(model).fit(X.iloc[:, ::-1]).explain(X)
    np.testing.assert_array_equal(batch.predictions, model.predict(X[model.feature_names_]))
    assert "ward" in features(batch)


@pytest.mark.parametrize(
    "model",
    [
        sk.AdaBoostClassifier(LogisticRegression(), n_estimators=2),
        sk.GradientBoostingClassifier(init=LogisticRegression(), n_estimators=3),
        xgboost(booster="gblinear", max_depth=None),
        xgboost(multi_strategy="multi_output_tree"),
        lightgbm(linear_tree=True),
        CalibratedClassifierCV(RidgeClassifier(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:.*SAMME.R algorithm")
@pytest.mark.slow
def test_boosters_whose_trees_cannot_be_read(model):
    X, y = numbers(3)
    model = clone(model).fit(X, y)
    check(model, X, numbers(seed=1)[0], precision=0.75)
    if isinstance(model, xgb.XGBClassifier | lgb.LGBMClassifier):
        booster = model.get_booster() if hasattr(model, "get_booster") else model.booster_
        bare = pickle.loads(pickle.dumps(AdaWHIPS(booster).fit(X))).explain(X)
        np.testing.assert_array_equal(bare.predictions, model.predict(X))
        np.testing.assert_allclose(bare.probabilities, model.predict_proba(X), atol=1e-6)


def test_a_stand_in_can_be_forced_and_is_the_same_every_time():
    X, y = numbers(gaps=True)
    model = xgboost().fit(X, y)
    _, batch = check(model, X, X, stand_in=True, n_jobs=1)
    again = AdaWHIPS(model, stand_in=True, n_jobs=2).fit(X).explain(X)
    assert [e.rule for e in again] == [e.rule for e in batch]
    assert AdaWHIPS(model).fit(X).explain(X)[0].margin is not None


def test_a_threshold_applies_to_the_models_own_probability():
    X, y = numbers()
    model = LogisticRegression().fit(X, y)
    batch = AdaWHIPS(model, threshold=0.8).fit(X).explain(X)
    np.testing.assert_array_equal(batch.probabilities, model.predict_proba(X))
    np.testing.assert_array_equal(batch.predictions, model.predict_proba(X)[:, 1] >= 0.8)


@pytest.mark.slow
def test_a_wide_sparse_matrix():
    X = sparse.random(300, 600, density=0.02, random_state=0, format="lil")
    X[::3, 450] = 1.0
    model = LogisticRegression().fit(X := X.tocsr(), X[:, [450]].toarray().ravel() == 1)
    assert "x450" in features(check(model, X, X)[1])


def test_a_model_that_decides_one_way_has_no_terms_to_offer():
    X, y = numbers()
    with pytest.warns(UserWarning, match="the same decision"):
        batch = AdaWHIPS(DummyClassifier().fit(X, y)).fit(X).explain(X[:3])
    assert not features(batch)


@pytest.mark.slow
def test_the_model_is_asked_about_a_bounded_number_of_rows():
    extra = []
    for n in (2_000, 20_000):
        model, X = Protocol(), pd.concat([patients(1000)[0]] * (n // 1000))
        model.classes_ = np.array(["review", "routine"])
        explainer = AdaWHIPS(model).fit(X)
        extra.append(model.n_rows - n)
        model.n_rows = 0
        explainer.explain(X[:500])
        assert model.n_rows == 500
    assert extra[1] <= extra[0] <= 60_000


def test_a_sharp_cut_is_found_among_many_values():
    X = np.random.default_rng(0).integers(0, 2000, (4000, 2)).astype(float)
    batch = AdaWHIPS(Limit()).fit(X).explain(np.array([[1900.0, 5.0]]))
    assert str(batch[0].rule) == f"x0 > {X[X[:, 0] <= 1237, 0].max():.0f}"


def test_a_subclass_that_decides_in_its_own_way_is_asked_itself():
    X, y = numbers()
    model = Cautious(5, random_state=0).fit(X, y)
    rows = np.vstack([X, X + np.array([9, 0, 0, 0])])
    np.testing.assert_array_equal(
        AdaWHIPS(model).fit(X).explain(rows).predictions, model.predict(rows)
    )


def test_what_rules_cannot_speak_of():
    X = patients()[0].assign(codes=lambda X: X.note.str.split())
    model = Protocol()
    explainer = AdaWHIPS(model).fit(X)
    batch = explainer.explain(X.drop(columns=["id", "codes"]))
    np.testing.assert_array_equal(batch.predictions, model.predict(X))
    assert explainer.explain_instance(X.iloc[0].drop("id").to_dict()).rule == batch[0].rule
    assert "also uses note" in str(batch[0])
    terms = batch.to_term_frame().query("feature == 'admitted'")
    assert terms.value.tolist() == X.admitted[terms.row].dt.strftime("%F").tolist()
    for rule in ("admitted > 5", "age > 2024-01-01", "id is missing"):
        with pytest.raises(ValueError, match="The rule"):
            explainer.score_rule(rule, "review")
    with pytest.raises(ValueError, match="only free text"):
        AdaWHIPS(Listed()).fit(X[["codes"]])
    listed = AdaWHIPS(Listed()).fit(X[["codes", "age"]]).score_rule("age > 0", True)
    assert listed.expected_precision == pytest.approx(listed.precision, abs=0.05)


class Limit:
    def predict(self, X):
        return X[:, 0] > 1237


class Listed:
    def predict(self, X):
        return np.array([codes[0] in WORDS[:6] for codes in X["codes"]]) & (X.get("age", 99) > 30)


class Cautious(sk.RandomForestClassifier):
    def predict(self, X):
        return np.where(X[:, 0] > 6, 0, super().predict(X))


def test_simulated_rows_that_the_model_refuses_are_left_out():
    def stay(X):
        if (X[:, 1] < X[:, 0]).any():
            raise ValueError("discharged before admission")
        return X[:, 1:] - X[:, :1]

    rng = np.random.default_rng(0)
    X = np.cumsum(rng.exponential([30, 10], (800, 2)), axis=1)
    model = make_pipeline(FunctionTransformer(stay), clone(TREE)).fit(X, stay(X)[:, 0] > 15)
    check(model, X[:500], X[500:], precision=0.5)


class Untrained(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.weights_ = np.ones(X.shape[1])
        return self

    def predict(self, X):
        return X @ self.weights_ > 0


class Risk:
    def predict(self, X):
        return X[:, 0] / 7


def test_what_is_no_fitted_classifier_is_named_with_its_package():
    X, y = numbers()
    both = np.column_stack([y, 1 - y])
    regression = make_pipeline(PCA(2), LinearRegression()).fit(X, y)
    for model, error, words in [
        (regression, TypeError, "sklearn.linear_model.LinearRegression, which is a regressor"),
        (KMeans(2, n_init=1).fit(X), TypeError, "sklearn.cluster.KMeans, which is a clusterer"),
        (Risk(), TypeError, "test_stand_in.Risk, which is a regressor"),
        ("model.pkl", TypeError, "str, which is an object with no predict"),
        (KNeighborsClassifier().fit(X, both), ValueError, "sklearn.neighbors.* is multi-output"),
        (xgboost().fit(X, both), ValueError, "xgboost.XGBClassifier is multi-output"),
        (LogisticRegression(), NotFittedError, "sklearn.linear_model.LogisticRegression is not"),
        (make_pipeline(PCA(2), TREE), NotFittedError, "is not fitted"),
        (Untrained(), NotFittedError, "test_stand_in.Untrained is not fitted"),
        (lgb.LGBMClassifier(**QUIET), NotFittedError, "lightgbm.LGBMClassifier is not fitted"),
    ]:
        with pytest.raises(error, match=words):
            AdaWHIPS(model).fit(X)
    with pytest.raises(ValueError, match=r"refuses X.*NaN"):
        AdaWHIPS(LogisticRegression().fit(X, y)).fit(numbers(gaps=True)[0])


def test_a_refusal_does_not_blame_free_text():
    class Strict(Protocol):
        def predict(self, X):
            if X["admitted"].isna().any():
                raise ValueError("No date.")
            return super().predict(X)

    X, new = patients()[0], patients(5, seed=1)[0]
    new.loc[3, "admitted"] = pd.NaT
    with pytest.raises(ValueError, match=r"^The model refuses X. It says: No date"):
        AdaWHIPS(Strict(), search="greedy").fit(X).explain(new)
