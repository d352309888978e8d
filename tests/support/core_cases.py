"""Small models, and the checks that every explanation must pass."""

from dataclasses import replace

import numpy as np
import pytest
import sklearn
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from adawhips import Rule, SAMMERClassifier

HAS_SAMME_R = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 6)


def boosted(X, y, algorithm="SAMME", depth=3, n_estimators=30, seed=0):
    settings = {"n_estimators": n_estimators, "random_state": seed}
    tree = DecisionTreeClassifier(max_depth=depth)
    if algorithm == "SAMME.R":
        return SAMMERClassifier(tree, **settings).fit(X, y)
    if HAS_SAMME_R:
        settings["algorithm"] = "SAMME"
    return AdaBoostClassifier(tree, **settings).fit(X, y)


def data(n_rows=400, n_classes=2, seed=0, n_features=6, decimals=2):
    X, y = make_classification(
        n_rows,
        n_features,
        n_informative=4,
        n_redundant=0,
        n_classes=n_classes,
        flip_y=0.05,
        random_state=seed,
    )
    return X.round(decimals), y


def assert_same(ours, theirs):
    """Equal in all but provenance and index; the margin is summed in another order."""
    assert str(ours.rule) == str(theirs.rule)
    assert ours.margin == pytest.approx(theirs.margin, abs=1e-9)
    assert ours == replace(theirs, margin=ours.margin, provenance=ours.provenance, index=ours.index)


def assert_recounts(explanation, x, X, labels):
    """The rule holds for its row, and its figures follow from its printed text."""
    rule = Rule.parse(str(explanation.rule))
    assert rule.covers(x[None])[0]
    covered, agrees = rule.covers(X), labels == explanation.prediction
    assert (explanation.n_covered, explanation.n_agreeing) == (covered.sum(), agrees[covered].sum())
    for at, term in enumerate(rule.terms):
        space = Rule(rule.terms[:at] + rule.terms[at + 1 :]).covers(X) & ~term.covers(X)
        assert explanation.counterfactuals[at].n_covered == space.sum()
        if space.any():
            contrast = agrees[space].mean() - explanation.precision if covered.any() else None
            assert explanation.contrasts[at] == pytest.approx(contrast)
            found, counts = np.unique(labels[space], return_counts=True)
            assert explanation.counterfactuals[at].prediction == found[counts.argmax()]
        else:
            assert explanation.contrasts[at] is None
