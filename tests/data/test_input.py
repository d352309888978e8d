"""What the explainer accepts, and how it refuses the rest."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from core_cases import assert_recounts, boosted, data
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from adawhips import AdaWHIPS

X, Y = data(300, 3, decimals=0)
NAMES = ["age", "bmi", "heart rate", "d", "e", "f"]
FRAME = pd.DataFrame(X, columns=NAMES, index=[f"p{i}" for i in range(len(X))])


@pytest.fixture(scope="module")
def bare():
    return AdaWHIPS(boosted(X, Y)).fit(X)


@pytest.fixture(scope="module")
def named():
    return AdaWHIPS(boosted(FRAME, Y)).fit(FRAME)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        *(sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix),
        *(read_only, unaligned, np.asfortranarray, np.ndarray.tolist, np.ma.array),
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        *(lambda a, t=t: a.astype(t) for t in ("f2", "f4", ">f8", "i1", "i8", object)),
    ],
)
def test_every_form_of_array_gives_the_same_rules(bare, form):
    explainer = AdaWHIPS(bare.model).fit(form(X))
    assert explainer.explain(form(X)).rule_texts() == bare.explain(X).rule_texts()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "form",
    [
        lambda f: f[NAMES[::-1]].assign(id="text"),
        lambda f: f.astype("Int64"),
        lambda f: pl.from_pandas(f[NAMES[::-1]]),
        lambda f: pd.concat([f, f[[]].assign(id=1), f[[]].assign(id=2)], axis=1),
        lambda f: f.to_numpy(),
    ],
)
def test_frames_are_matched_by_name(named, form):
    assert named.explain(form(FRAME)).rule_texts() == named.explain(FRAME).rule_texts()
    assert named.explain_instance(form(FRAME[:1])).rule == named.explain(FRAME)[0].rule


def test_every_form_of_row(named):
    expected, row = named.explain(FRAME)[3], FRAME.iloc[3]
    assert named.explain_instance(row) == named.explain_instance(FRAME[3:4]) == expected
    assert expected.index == "p3"
    for x in (
        row[::-1],
        {**row, "id": "a"},
        [*row],
        (*row,),
        X[3],
        pl.Series(X[3]),
        pd.Series(X[3]),
    ):
        assert named.explain_instance(x).rule == expected.rule
    assert named.explain_instance(sparse.csr_array(X[3:4])).rule == expected.rule


@pytest.mark.parametrize(
    "labels", [["a", "b", "c"], [-1, 5, 7], [0.0, 1.0, 2.0], [False, True, True], ["", "None", "é"]]
)
def test_labels_of_any_type(labels):
    y = np.array(labels)[Y]
    model = boosted(X, y)
    batch = AdaWHIPS(model).fit(X, y).explain(X)
    assert batch.predictions.dtype == model.predict(X).dtype
    assert [one.prediction for one in batch] == model.predict(X).tolist()


def test_zero_rows(named):
    batch = named.explain(FRAME[:0])
    assert (len(batch), list(batch), batch.rule_texts()) == (0, [], [])
    assert list(batch.to_frame()) == list(named.explain(FRAME).to_frame())
    assert len(batch.evaluate(FRAME).precision) == len(type(batch).from_json(batch.to_json())) == 0
    assert named.explain(FRAME).evaluate(FRAME[:0]).coverage.max() == 0


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_single_leaf_trees_give_a_rule_with_no_terms(search):
    constant, y = np.ones((50, 2)), np.arange(50) < 15
    one = AdaWHIPS(boosted(constant, y), search=search).fit(constant).explain_instance([1, 1])
    assert (one.rule.terms, one.status, one.coverage, one.prediction) == ((), "no_terms", 1, False)


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_a_class_that_no_reference_row_gets(bare, search):
    labels = bare.model.predict(X)
    reference, x = X[labels != 2], X[labels == 2][0]
    one = AdaWHIPS(bare.model, search=search).fit(reference).explain_instance(x)
    assert (one.prediction, one.prior, one.precision) == (2, 0, 0)
    assert_recounts(one, x, reference, labels[labels != 2])


def test_early_stop():
    model = boosted(X, X[:, 0] > 0)
    assert len(model.estimators_) == 1
    assert str(AdaWHIPS(model).fit(X).explain_instance(np.ones(6)).rule) == "x0 > 0"


def test_ties_go_as_the_model_has_them():
    model = boosted(X, Y > 0, n_estimators=2)
    model.estimator_weights_[:] = 1
    assert (model.decision_function(X) == 0).any()
    batch = AdaWHIPS(model).fit(X).explain(X)
    assert (batch.predictions == model.predict(X)).all()


def test_fit_refuses_a_model_that_its_trees_do_not_describe():
    model = boosted(X, Y)
    honest = model.predict
    model.predict = lambda rows: (honest(rows) + 1) % 3
    with pytest.raises(ValueError, match="differs from its own trees"):
        AdaWHIPS(model).fit(X)


def test_models_that_cannot_be_explained():
    with pytest.raises(NotFittedError):
        AdaWHIPS(AdaBoostClassifier()).fit(X)
    with pytest.raises(NotFittedError, match="Call fit"):
        AdaWHIPS(boosted(X, Y)).explain(X)
    with pytest.raises(TypeError, match="LinearRegression"):
        AdaWHIPS(LinearRegression().fit(X, Y)).fit(X)


@pytest.mark.parametrize(
    ("value", "shown"), [(np.nan, "a missing value"), (np.inf, "inf"), (-1e39, "-1e.39")]
)
def test_values_that_the_model_refuses_are_located(named, value, shown):
    rows = FRAME.copy()
    rows.iloc[7, 1] = value
    for call in (named.explain, AdaWHIPS(named.model).fit):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            with pytest.raises(ValueError, match=f"row 7 .* has {shown}.* in column 'bmi'"):
                call(rows)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:, :5], "5 columns; expected the 6"),
        (X[0], "explain_instance"),
        (X[None], "expected a table"),
        ([[1, 2], [3]], "differ in length"),
        (X.astype(complex), "should hold numbers"),
        (None, "expected a table"),
        (FRAME.drop(columns="bmi"), "lacks the columns 'bmi'"),
        (FRAME[[*NAMES, "age"]], "more than one column named 'age'"),
        (FRAME.assign(bmi="high"), "'bmi', should hold numbers"),
        (FRAME[:1].assign(bmi="high"), "'bmi', should hold numbers"),
    ],
)
def test_bad_rows(named, rows, message):
    with pytest.raises(ValueError, match=message):
        named.explain(rows)


@pytest.mark.parametrize(
    "options",
    [
        *({"target_stability": v} for v in (0, 1.1, np.nan, "high", None, True)),
        *({"top_fraction": v} for v in (0, 20)),
        *({"max_terms": v} for v in (0, 2.5)),
        *({"n_bootstraps": v} for v in (-1, 10**9)),
        *({"exclude_features": v} for v in ("x0", ["absent"], 3)),
        *({"feature_names": v} for v in (["a"], ["a"] * 6, "abcdef")),
        *({"n_jobs": v} for v in (0, 1.5)),
        {"tolerance": -0.1},
        {"random_state": -1},
        {"search": "best"},
        {"coverage_weight": 2},
        {"class_names": ["a", "b"]},
        {"memory_limit": "1GB"},
    ],
)
def test_options_out_of_range_are_named(bare, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        AdaWHIPS(bare.model, **options).fit(X)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X": X[:0]}, "no rows"),
        ({"X": X, "y": Y[1:]}, "299 labels"),
        ({"X": X, "y": Y.astype(str)}, "not one of the model's classes"),
        ({"X": X, "y_holdout": Y}, "without X_holdout"),
        ({"X": X, "X_holdout": X[:0]}, "X_holdout has no rows"),
        ({"X": X, "X_holdout": X[:, 1:]}, "X_holdout has 5 columns"),
    ],
)
def test_a_failed_fit_loses_nothing(bare, given, message):
    before = bare.explain_instance(X[0])
    with pytest.raises(ValueError, match=message):
        bare.fit(**given)
    assert bare.explain_instance(X[0]) == before


def test_memory_limit(bare):
    with pytest.raises(MemoryError, match=r"memory_limit allows .* sample of the reference"):
        AdaWHIPS(bare.model, memory_limit=2**20).fit(np.tile(X, (100, 1)))


def test_names_for_features_and_classes(bare, named):
    explainer = AdaWHIPS(bare.model, feature_names=NAMES, class_names=["lo", "mid", "hi"]).fit(X)
    batch = explainer.explain(FRAME[NAMES[::-1]])
    assert batch.rule_texts() == named.explain(FRAME).rule_texts()
    assert batch[0].class_name == ["lo", "mid", "hi"][batch[0].prediction]
    assert batch[0].rule.covers(X).sum() == batch[0].n_covered
