"""The paper's steps one by one, on the example that docs/method.md works out."""

import math

import numpy as np
import pytest
from core_cases import boosted, data

from adawhips import AdaWHIPS, algorithms
from adawhips.reference import short_threshold


@pytest.fixture(scope="module")
def worked():
    """One tree, age > 65 and then bmi > 30, on 100 rows of which it calls 20 high."""
    cells = {(50, 25): 30, (50, 35): 30, (80, 25): 20, (80, 35): 20}
    X = np.repeat(list(cells), list(cells.values()), axis=0)
    y = np.where((X[:, 0] > 65) & (X[:, 1] > 30), "high", "low")
    return AdaWHIPS(
        boosted(X, y, depth=2), feature_names=["age", "bmi"], top_fraction=1, search="greedy"
    ).fit(X)


def test_worked_example(worked):
    paths = algorithms.extract_paths(worked, [80, 35])
    (path,) = paths.paths
    assert (paths.prediction, paths.margin, path.weight) == ("high", 1, 1)
    assert [*map(str, path.terms)] == ["age > 65", "bmi > 30"]
    age, bmi = 0.5 * math.log(0.5 / 0.2) + 0.5 * math.log(0.5 / 0.8), math.log(2)
    ranked = algorithms.redistribute_weights(worked, paths)
    assert [str(one.term) for one in ranked] == ["bmi > 30", "age > 65"]
    assert [one.weight for one in ranked] == pytest.approx([bmi / (age + bmi), age / (age + bmi)])
    rule = algorithms.merge_rule(worked, ranked)
    assert str(rule) == "bmi > 30 AND age > 65"
    spaces = algorithms.counterfactuals(worked, rule, "high")
    assert [(s.n_covered, s.n_agreeing, s.prediction) for s in spaces] == [
        (20, 0, "low"),
        (30, 0, "low"),
    ]
    explanation = worked.explain_instance([80, 35])
    assert (explanation.stability, explanation.coverage, explanation.prior) == (20 / 22, 0.2, 0.2)
    assert (explanation.contrasts, explanation.status) == ((-1, -1), "reached")


def test_pruning_drops_a_term_that_changes_nothing(worked):
    assert str(algorithms.prune_rule(worked, "bmi <= 30 and age <= 60", "low")) == "age <= 60"
    assert str(algorithms.prune_rule(worked, "age > 200", "low")) == "age > 200"


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R"])
def test_steps_compose_to_explain(algorithm):
    X, y = data(500, 3)
    explainer = AdaWHIPS(boosted(X, y, algorithm), search="greedy", top_fraction=0.6).fit(X)
    for x, whole in zip(X[:25], explainer.explain(X[:25]), strict=True):
        paths = algorithms.extract_paths(explainer, x)
        merged = algorithms.merge_rule(explainer, algorithms.redistribute_weights(explainer, paths))
        rule = algorithms.prune_rule(explainer, merged, paths.prediction)
        assert (rule, paths.margin) == (whole.rule, whole.margin)
        assert (
            algorithms.counterfactuals(explainer, rule, whole.prediction) == whole.counterfactuals
        )


def test_paths_and_margin_follow_scikit_learns_trees():
    X, y = data(300, 3)
    model = boosted(X, y)
    explainer = AdaWHIPS(model, top_fraction=1).fit(X)
    paths = algorithms.extract_paths(explainer, X[0])
    agree = np.array([tree.predict(X[:1])[0] == paths.prediction for tree in model.estimators_])
    weights = model.estimator_weights_
    assert [path.tree for path in paths.paths] == np.flatnonzero(agree).tolist()
    assert [path.weight for path in paths.paths] == weights[agree].tolist()
    margin = (weights[agree].sum() - weights[~agree].sum() / 2) / weights.sum()
    assert paths.margin == pytest.approx(margin)
    ranked = algorithms.redistribute_weights(explainer, paths)
    assert sum(one.weight for one in ranked) == pytest.approx(weights[agree].sum())


def test_paths_from_another_explainer_are_refused(worked):
    X, y = data()
    paths = algorithms.extract_paths(AdaWHIPS(boosted(X, y)).fit(X), X[0])
    with pytest.raises(ValueError, match="another explainer"):
        algorithms.redistribute_weights(worked, paths)


@pytest.mark.parametrize(
    ("cut", "below", "above", "step", "expected"),
    [
        (65.50000381, 65, 66, 1, 65),
        (65, 50, 80, 1, 65),
        (140, 100, 180, 1, 140),
        (0.5, 0, 1, 1, 0),
        (437.5, 0, 1000, 1, 400),
        (437.5, 400, 475, 1, 440),
        (80.5, 79, np.inf, 1, 80),
        (-0.25, -0.3, -0.2, 0.1, -0.3),
        (0.15, np.float32(0.1), np.float32(0.2), 0.1, 0.15),  # in float32, 0.2 would pass <= 0.2
        (0.00052, 0.0004, np.inf, 0.0001, 0.0005),
        (1.2345e-30, 1.23e-30, 1.24e-30, 0, 1.234e-30),
        (1.0, 1.0, np.nextafter(1.0, 2), 0, 1.0),
    ],
)
def test_short_thresholds(cut, below, above, step, expected):
    from adawhips._core import short_thresholds

    assert short_thresholds(*np.array([[cut], [below], [above], [step]], float))[0] == expected
    assert short_threshold(cut, np.array([below, above], float), step) == expected
