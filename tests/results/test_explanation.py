import sys
from types import SimpleNamespace

import numpy as np
import pytest
from rule_strategies import patient
from scipy.stats import binomtest

from adawhips._results import figures as _figures
from adawhips._results.parts import HoldoutFigures


def test_worked_figures():
    one = patient()
    assert (one.n_covered, one.n_agreeing) == (200, 196)
    assert (one.precision, one.coverage, one.outcome_rate) == (0.98, 0.2, 0.75)
    assert one.stability == 196 / 202
    assert one.contrasts[:3] == pytest.approx((-0.73, -0.38, -0.98))
    assert one.contrasts[3] is None


def test_nothing_covered():
    empty = HoldoutFigures(0, 0, 0, 2, 0)
    assert (empty.precision, empty.coverage, empty.stability) == (0.0, 0.0, 0.0)
    assert empty.outcome_rate is empty.interval is None


def test_intervals_are_those_of_the_exact_binomial_test():
    n, m = np.array([[0, 1], [1, 1], [0, 20], [7, 20], [20, 20], [9400, 10_000], [0, 0]]).T
    ends = np.stack(_figures.interval(n, m), axis=1)
    for k, size, found in zip(n[:-1], m[:-1], ends, strict=False):
        expected = binomtest(k, size).proportion_ci(0.95, "exact")
        assert tuple(found) == pytest.approx(expected, abs=1e-9)
        assert HoldoutFigures(size, size, k, 2).interval == tuple(found)
    assert np.isnan(ends[-1]).all()


def test_figures_of_arrays():
    n, m = np.array([0, 3]), np.array([0, 4])
    assert _figures.precision(n, m).tolist() == [0, 0.75]
    assert _figures.coverage(m, 8).tolist() == [0, 0.5]
    assert _figures.stability(n, m, 2).tolist() == [0, 0.5]


def test_html_and_plots_are_handed_on(monkeypatch):
    def echo(explanation, **options):
        return explanation, options

    monkeypatch.setitem(sys.modules, "adawhips.report", SimpleNamespace(card_html=echo))
    monkeypatch.setitem(sys.modules, "adawhips.plots", SimpleNamespace(plot_contrasts=echo))
    one = patient()
    assert one.to_html(title="t") == (one, {"title": "t"})
    assert one._repr_html_() == (one, {"fragment": True})
    assert one.plot("axes") == (one, {"ax": "axes"})
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert one._repr_html_() is None
