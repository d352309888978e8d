from itertools import combinations

import numpy as np
import pytest
from core_cases import assert_recounts, boosted, data

from adawhips import AdaWHIPS, algorithms
from adawhips._data.table import Table
from adawhips._method import simulated_rows


@pytest.fixture(scope="module")
def case():
    X, y = data(3000, n_features=8)
    return boosted(X[:700], y[:700], depth=4, n_estimators=60), X[:700], X[700:]


def beam(case, **options):
    return AdaWHIPS(case[0], search="beam", **options).fit(case[1]).explain(case[2][:200])


def merit(n, m, n_terms, n_rows):
    """The objective in docs/beam.md, at the default options."""
    s = n / (m + 2)
    doubt = np.sqrt(s * (1 - s) / (m + 2))
    return s - max(0.95 - s, 0) - doubt + 0.35 * m / n_rows - n_terms / 140


def test_against_exhaustive_search(monkeypatch):
    monkeypatch.setattr(simulated_rows, "GUIDE_ROWS", 0)
    gaps = []
    for seed in range(4):
        X, y = data(400, seed=seed, n_features=4, decimals=1)
        model = boosted(X, y, depth=2, n_estimators=10)
        explainer = AdaWHIPS(model, search="beam", top_fraction=1, tolerance=0).fit(X)
        labels = model.predict(X)
        for x, found in zip(X[:15], explainer.explain(X[:15]), strict=True):
            ranked = algorithms.redistribute_weights(
                explainer, algorithms.extract_paths(explainer, x)
            )
            masks = [one.term.covers(X) for one in ranked]
            best = max(
                merit((labels[rows] == found.prediction).sum(), rows.sum(), size, len(X))
                for size in range(1, 7)
                for rows in map(np.logical_and.reduce, combinations(masks, size))
            )
            own = merit(found.n_agreeing, found.n_covered, len(found.rule.terms), len(X))
            gaps.append(best - own)
    assert min(gaps) > -1e-12
    assert np.mean(np.array(gaps) < 1e-12) >= 0.95
    assert max(gaps) < 0.02


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_terms": 2},
        {"exclude_features": ["x0", "x1"]},
        {"n_bootstraps": 20, "tolerance": 0.3},
    ],
)
def test_promises_and_options_hold_on_real_rows_only(case, options):
    model, X, rows = case
    labels = model.predict(X)
    for x, one in zip(rows[:30], beam(case, **options)[:30], strict=True):
        assert_recounts(one, x, X, labels)
        assert one.reference.n_rows == len(X)
        assert 1 <= len(one.rule.terms) <= options.get("max_terms", 6)
        assert not {term.feature for term in one.rule.terms} & {
            *options.get("exclude_features", ())
        }
        assert len(one.contrasts) == 1 or max(one.contrasts) < -options.get("tolerance", 0.1)


def test_beats_greedy_on_unseen_rows(case):
    model, X, rows = case
    greedy = AdaWHIPS(model).fit(X).explain(rows[:200]).evaluate(rows, leave_one_out=True)
    found = beam(case).evaluate(rows, leave_one_out=True)
    assert found.coverage.mean() > greedy.coverage.mean()
    assert found.stability.mean() > greedy.stability.mean()


def test_options_move_the_balance(case):
    narrow, wide = beam(case, coverage_weight=0), beam(case, coverage_weight=1)
    assert wide.coverage.mean() > narrow.coverage.mean()
    assert wide.precision.mean() < narrow.precision.mean()
    assert beam(case, target_stability=0.5).precision.mean() < beam(case).precision.mean()
    assert beam(case, n_bootstraps=50).n_terms.mean() < beam(case).n_terms.mean()


def test_guide_rows_are_seeded_and_made_of_real_cells(case):
    ensemble = AdaWHIPS(case[0]).fit(case[1])._fitted.predictor.reading.ensemble
    first, again, other = (
        simulated_rows.recombine(Table(case[1], {}), ensemble, s) for s in (1, 1, 2)
    )
    assert (first.matrix == again.matrix).all()
    assert (first.matrix != other.matrix).any()
    assert len(first) + len(case[1]) == simulated_rows.GUIDE_ROWS
    assert all(np.isin(first.column(j), case[1][:, j]).all() for j in range(8))
