"""The compiled core against the plain reference, and both against a recount."""

import numpy as np
import pytest
from core_cases import HAS_SAMME_R, assert_recounts, assert_same, boosted, data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS
from adawhips._method import split_masks
from adawhips.reference import ReferenceAdaWHIPS

OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "target_stability": st.sampled_from([0.5, 0.9, 0.99, 1]),
        "top_fraction": st.sampled_from([0.01, 0.07, 0.5, 1]),
        "tolerance": st.sampled_from([0, 0.3, 1]),
        "max_terms": st.integers(1, 3),
        "n_bootstraps": st.sampled_from([1, 20, 21]),
        "random_state": st.integers(0, 9),
        "exclude_features": st.sampled_from([["x0"], ["x1", "x3"]]),
    },
)


def compare(model, X, rows, fit=None, **options):
    batch = AdaWHIPS(model, search="greedy", **options).fit(X, **(fit or {})).explain(rows)
    reference = ReferenceAdaWHIPS(model, **options).fit(X, **(fit or {}))
    labels = model.predict(X)
    assert (batch.predictions == model.predict(rows)).all()
    for x, explanation in zip(rows, batch, strict=True):
        assert_same(explanation, reference.explain_instance(x))
        assert_recounts(explanation, x, X, labels)
    return batch


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    algorithm=st.sampled_from(["SAMME", "SAMME.R"]),
    n_classes=st.integers(2, 4),
    n_reference=st.sampled_from([1, 2, 63, 64, 65, 300, 1100]),
    depth=st.integers(1, 6),
    decimals=st.sampled_from([0, 1, 8]),
    scale=st.sampled_from([1e-6, 1, 1e6]),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 1000),
    options=OPTIONS,
)
def test_drawn_models_and_options(
    algorithm, n_classes, n_reference, depth, decimals, scale, dtype, seed, options
):
    X, y = data(1200, n_classes, seed, decimals=decimals)
    X = (X * scale).astype(dtype)
    model = boosted(X[:200], y[:200], algorithm, depth, 12, seed)
    fit = {"y": y[:n_reference], "X_holdout": X[1100:1150], "y_holdout": y[1100:1150]}
    compare(model, X[:n_reference], X[-5:], fit if seed % 2 else None, **options)


@pytest.mark.parametrize("n_rows", [511, 512, 513])
def test_one_class_fills_its_words_exactly(n_rows):
    X, y = data(1500)
    model = boosted(X, y)
    labels = model.predict(X)
    compare(model, np.concatenate([X[labels == 0][:n_rows], X[labels == 1][:70]]), X[:8])


def test_rows_on_and_beside_the_thresholds():
    X, y = data(300, decimals=1)
    model = boosted(X, y, n_estimators=8)
    rows = []
    for tree in (estimator.tree_ for estimator in model.estimators_):
        cut = tree.threshold[0]
        for value in (cut, np.nextafter(cut, 9), np.nextafter(np.float32(cut), 9), round(cut, 2)):
            rows.append(X[len(rows)].copy())
            rows[-1][tree.feature[0]] = value
    compare(model, X, np.array(rows))


@pytest.mark.skipif(not HAS_SAMME_R, reason="scikit-learn dropped SAMME.R in 1.6")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_scikit_learns_own_samme_r():
    X, y = data(400, 3)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), algorithm="SAMME.R")
    compare(model.set_params(random_state=0).fit(X, y), X, X[:15])


@pytest.mark.parametrize("checkpoints", [False, True])
def test_deep_trees_with_gaps(monkeypatch, checkpoints):
    if checkpoints:
        monkeypatch.setattr(split_masks, "mask_allowance", lambda *sizes: 1)
    X, y = data(900, 3, decimals=6)
    X[:, :3][np.random.default_rng(0).random((900, 3)) < 0.15] = np.nan
    X[-3:, 4] = np.nan  # a column with no gap among the reference rows
    model = RandomForestClassifier(8, random_state=0).fit(X[:700], y[:700])
    batch = compare(model, X[:700], X[-30:], {"X_holdout": X[700:800]}, top_fraction=1)
    assert any(term.missing for one in batch for term in one.rule.terms)


def test_gaps_stored_in_a_sparse_reference():
    X, y = data(400)
    X[::5, :2] = np.nan
    model = HistGradientBoostingClassifier(max_iter=10, random_state=0).fit(X, y)
    model.predict = lambda rows, own=model.predict: own(sparse.csr_array(rows).toarray())
    texts = [
        AdaWHIPS(model).fit(f(X)).explain(X).rule_texts() for f in (np.array, sparse.csr_array)
    ]
    assert texts[0] == texts[1]
    assert any("or missing" in text for text in texts[0][1::5])
