import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from rule_strategies import PROVENANCE, explanations, patient, seeded
from scipy.stats import binomtest

from adawhips._results import figures as _figures
from adawhips._results.parts import Figures, HoldoutFigures, RowValue
from adawhips._results.status import Status
from adawhips._results.text import percent, row_value_text
from adawhips.rule import Rule
from adawhips.term import Term

PRINTED = """\
Decision: admit
Prior:    30.0% of the reference rows get this decision
Margin:   0.25

     Condition                 This row                Contrast  If reversed
IF   age > 40                  50.1                      -73.0%  40 rows, most often home
AND  age <= 65                 50.1                      -38.0%  10 rows, most often admit
AND  ward in {ER, ICU}         ER                        -98.0%  1 row, most often home
AND  (bmi <= 30.5 or missing)  missing (imputed 27.5)      none  0 rows
Contrast: the change in precision on reference rows if that condition is reversed.

On 300 holdout rows (not used to choose the rule):
  Precision  94.0%  the model agrees on 47 of 50 (95% interval 83.5% to 98.7%)
  Coverage   16.7%  50 of 300
  Observed   80.0%  the true outcome matches on 40 of 50

On 1,000 reference rows (used to choose the rule, so they flatter it):
  Precision  98.0%  the model agrees on 196 of 200
  Coverage   20.0%  200 of 1,000
  Observed   75.0%  the true outcome matches on 150 of 200

Status: reached. Stability 0.970 on the reference rows reaches the target of 0.95."""


def test_worked_figures():
    one = patient()
    assert (one.n_covered, one.n_agreeing) == (200, 196)
    assert (one.precision, one.coverage, one.outcome_rate) == (0.98, 0.2, 0.75)
    assert one.stability == 196 / 202
    assert one.contrasts[:3] == pytest.approx((-0.73, -0.38, -0.98))
    assert one.contrasts[3] is None
    assert str(one) == PRINTED


def test_nothing_covered():
    empty = HoldoutFigures(0, 0, 0, 2, 0)
    assert (empty.precision, empty.coverage, empty.stability) == (0.0, 0.0, 0.0)
    assert empty.outcome_rate is empty.interval is None
    assert "unknown  no row is covered" in str(replace(patient(), holdout=empty))


def test_a_rule_scored_without_a_row_shows_none():
    text = str(replace(patient(), row_values=None, margin=None, holdout=None))
    assert not any(word in text for word in ("This row", "Margin", "holdout", "flatter"))


@pytest.mark.parametrize(
    ("m", "n", "target", "status", "words"),
    [
        (38, 38, 0.95, Status.REACHED, "0.950 on the reference rows reaches"),
        (37, 37, 0.95, Status.BELOW_TARGET, "2 classes that needs at least 38 covered rows"),
        (100, 90, 0.95, Status.BELOW_TARGET, "another class to 10 of the 100"),
        (897, 854, 0.95, Status.BELOW_TARGET, "Stability 0.9499 "),
        (900, 900, 1, Status.BELOW_TARGET, "no rule can reach it"),
        (0, 0, 0, Status.NO_COVERAGE, "none of the 1,000 reference rows"),
    ],
)
def test_status_and_reason(m, n, target, status, words):
    provenance = replace(PROVENANCE, options={"target_stability": target})
    one = replace(patient(), reference=Figures(1000, m, n, 2), provenance=provenance)
    assert one.status is status
    assert words in one.reason
    bare = replace(one, rule=Rule(), counterfactuals=(), row_values=())
    assert bare.status == "no_terms"
    assert "The rule has no terms" in str(bare)


def test_rows_needed_is_the_least():
    for target in np.arange(1, 100) / 100:
        for k in (1, 2, 3, 10):
            least = next(m for m in range(1, 2000) if m / (m + k) >= target)
            assert _figures.rows_needed(target, k) == least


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


@pytest.mark.parametrize(
    ("cut", "row", "text"),
    [
        (0, RowValue(float(np.float32(0.1))), "0.1"),
        (0.1, RowValue(float(np.float32(0.1))), "0.10000000149011612"),  # 0.1 is not > 0.1
        (0, RowValue(0.1 + 0.2), "0.30000000000000004"),
        (0, RowValue(123456792.0), "123456792"),
        (0, RowValue(1.2345678912345e300), "1.2345678912345e+300"),
        (0, RowValue(None), "missing"),
        (0, RowValue(-999.0, 3.0), "-999 (imputed 3)"),
    ],
)
def test_row_values(cut, row, text):
    assert row_value_text(Term("x", ">", cut), row) == text


def test_rounding_never_claims_all_or_none():
    assert list(map(percent, (0, 1e-5, 0.99999, 1))) == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


@seeded(40)
@given(explanations())
def test_any_explanation_prints_each_term_on_one_line(one):
    lines = str(one).split("\n")
    assert all(line.isprintable() for line in lines)
    conditions = [line.split(maxsplit=1)[1] for line in lines if line.startswith(("IF ", "AND "))]
    for line, term in zip(conditions, one.rule.terms, strict=True):
        assert line.startswith(str(term))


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
