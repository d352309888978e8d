"""SAMMERClassifier against a round worked on paper, scikit-learn's checks and its own SAMME.R."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from adawhips.samme_r import SAMMERClassifier


@parametrize_with_checks([SAMMERClassifier(n_estimators=10)])
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in getattr(check, "func", check).__name__:
        pytest.xfail("rounding picks among equal splits on its 15 rows, as in AdaBoostClassifier")
    check(estimator)


def test_whole_weights_are_repeated_rows_where_no_splits_tie():
    rng = np.random.default_rng(0)
    X, y, counts = rng.normal(size=(300, 3)), rng.integers(0, 3, 300), rng.integers(0, 4, 300)
    model = SAMMERClassifier(n_estimators=10, random_state=0)
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-9)


def test_two_rounds_worked_on_paper():
    X, y = np.repeat([[0], [1]], 4, axis=0), [0, 0, 0, 1, 1, 1, 1, 0]
    model = SAMMERClassifier(n_estimators=2, learning_rate=0.5).fit(X, y)
    # The first stump's odds are 3. Right rows then weigh 3**-0.25 and wrong ones 3**0.25,
    # so the second's odds are sqrt(3), and the score is the mean of the two log odds.
    score = (np.log(3) + np.log(3) / 2) / 2
    np.testing.assert_allclose(model.decision_function([[0], [1]]), [-score, score])
    np.testing.assert_allclose(model.predict_proba([[1]])[0, 1], 1 / (1 + np.exp(-score)))
    np.testing.assert_allclose(model.estimator_errors_, [1 / 4, 1 / (1 + np.sqrt(3))])


@pytest.mark.skipif(not hasattr(AdaBoostClassifier, "_boost_real"), reason="needs scikit-learn<1.6")
@pytest.mark.filterwarnings("ignore:.*SAMME.R algorithm")
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
@pytest.mark.parametrize(
    ("tree", "rate", "weighted", "table"),
    [
        (None, 1.0, False, np.asarray),
        (DecisionTreeClassifier(max_depth=4), 1.0, False, np.asarray),
        (DecisionTreeClassifier(max_depth=2), 0.3, True, np.asarray),
        (ExtraTreeClassifier(max_depth=3), 1.5, True, sparse.csr_matrix),
    ],
)
def test_same_as_scikit_learns_own(load, tree, rate, weighted, table):
    X, y = load(return_X_y=True)
    train, test, y = table(X[::3]), table(X), y[::3]
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if weighted else None
    options = {"n_estimators": 40, "learning_rate": rate, "random_state": 7}
    ours = SAMMERClassifier(tree, **options).fit(train, y, weights)
    theirs = AdaBoostClassifier(tree, algorithm="SAMME.R", **options).fit(train, y, weights)
    np.testing.assert_array_equal(ours.decision_function(test), theirs.decision_function(test))
    np.testing.assert_array_equal([*ours.staged_predict(test)], [*theirs.staged_predict(test)])
    np.testing.assert_allclose(ours.predict_proba(test), theirs.predict_proba(test), atol=1e-12)


def test_stages_are_the_shorter_models():
    X, y = load_wine(return_X_y=True)
    stages = list(SAMMERClassifier(n_estimators=6, random_state=0).fit(X, y).staged_predict(X))
    assert len(stages) == 6
    for rounds, labels in enumerate(stages, 1):
        shorter = SAMMERClassifier(n_estimators=rounds, random_state=0).fit(X, y)
        np.testing.assert_array_equal(labels, shorter.predict(X))


def test_stops_at_a_perfect_learner_or_when_weights_overflow():
    X, y = load_wine(return_X_y=True)
    assert len(SAMMERClassifier(DecisionTreeClassifier()).fit(X, y).estimators_) == 1
    with pytest.warns(UserWarning, match="Lower learning_rate"):
        model = SAMMERClassifier(learning_rate=1e4, random_state=0).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize(
    ("options", "weight", "words"),
    [
        ({"n_estimators": 0}, 1, "n_estimators"),
        ({"n_estimators": 2.5}, 1, "n_estimators"),
        ({"learning_rate": 0}, 1, "learning_rate"),
        ({"learning_rate": np.nan}, 1, "learning_rate"),
        ({"estimator": KNeighborsClassifier()}, 1, "takes sample_weight"),
        ({}, -1, "no negative weight"),
        ({}, 0, "above zero"),
    ],
)
def test_bad_options(options, weight, words):
    with pytest.raises((TypeError, ValueError), match=words):
        SAMMERClassifier(**options).fit([[0], [1]], [0, 1], [weight, weight])
