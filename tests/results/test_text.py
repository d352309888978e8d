from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from report_cases import (
    ESTIMATED,
    NO_COVERAGE,
    NO_ROW,
    NO_TERMS,
    SOUND,
    UNFAMILIAR,
    USUAL,
    VERSION_1,
    WEAK,
    made_with,
    with_rule,
)
from rule_strategies import explanations, seeded

from adawhips import Rule, Term
from adawhips._results.parts import Estimate, Figures, HoldoutFigures, RowValue, Unfamiliar
from adawhips._results.wording import percent, row_value_text

PRINTED = """\
Decision: admit
The model's probability for this case: 72.0% for admit, 28.0% for discharge.

     Condition                 This case                Other cases that fail only this
IF   age > 65                  71                       50 of 200 get this decision
AND  (bmi <= 30.5 or missing)  missing (imputed 27.25)  60 of 80 get this decision
AND  ward in {ER, ICU}         ICU                      none

Precision: how often the model decides admit if the rule is met (not a risk)
  holdout cases     95.0%  76 of 80; 95% interval 87.7% to 98.6%
  new cases         96.5%  an estimate, from simulated cases
  reference cases   97.9%  188 of 192; they chose the rule, and may flatter it
  without the rule  31.0%  of all reference cases

Coverage: 20.0% meet the rule (80 of 400 holdout cases)
Outcome:  75.0% were truly admit (60 of 80 holdout cases; base rate 25.0%)
Status:   reached. The rule meets the 95% target and rests on 272 real cases."""


def words(explanation):
    return " ".join(str(explanation).split())


def test_the_whole_text():
    assert str(SOUND) == PRINTED


@pytest.mark.parametrize(
    ("explanation", "first"),
    [
        (replace(SOUND, holdout=HoldoutFigures(400, 20, 20, 2)), "holdout cases 100.0%"),
        (replace(SOUND, holdout=HoldoutFigures(400, 19, 19, 2)), "new cases 96.5% an estimate"),
        (replace(SOUND, holdout=HoldoutFigures(400, 0, 0, 2)), "new cases 96.5% an estimate"),
        (ESTIMATED, "new cases 96.5% an estimate"),
        (VERSION_1, "reference cases 97.9% 188 of 192; they chose the rule"),
    ],
)
def test_the_first_figure(explanation, first):
    assert f"(not a risk) {first}" in words(explanation)


@pytest.mark.parametrize(
    ("explanation", "said"),
    [
        (WEAK, "below target. Precision is under the 95% target"),
        (replace(WEAK, estimate=Estimate(9, 9, 9, 0.9499)), "just under the 95% target"),
        (made_with(WEAK, {"max_terms": 3}), "would help: a higher max_terms, or more reference"),
        (made_with(WEAK, {"search": "greedy"}), 'would help: search="beam"'),
        (
            made_with(WEAK, {"exclude_features": ["sex"]}, hidden_features=("sex",)),
            "would help: fewer exclude_features",
        ),
        (replace(ESTIMATED, reference=Figures(1000, 4, 4, 2)), "only 4 real cases, and needs 10"),
        (replace(ESTIMATED, reference=Figures(1000, 90, 70, 2)), "figures do not bear it out"),
        (replace(SOUND, prior=0.94), "usual decision: 94.0% of the reference cases get it"),
        (made_with(SOUND, {"threshold": 0.3}), "It decides admit from 30% up."),
        (made_with(SOUND, stand_in=True), "come from a stand-in"),
    ],
)
def test_the_text_says_why_and_what_would_help(explanation, said):
    assert said in words(explanation)


@pytest.mark.parametrize(
    ("explanation", "said"),
    [
        (USUAL, "This is the model's usual decision"),
        (NO_TERMS, "found no condition"),
        (NO_COVERAGE, "No reference case meets the rule"),
        (UNFAMILIAR, "has no value for bmi"),
        (replace(SOUND, unfamiliar=Unfamiliar("age", False)), "has an unusual value for age"),
    ],
)
def test_no_figure_is_shown_that_does_not_apply(explanation, said):
    assert said in words(explanation)
    assert not any(
        word in str(explanation) for word in ("Precision", "Coverage", "this decision\n")
    )


def test_a_rule_scored_without_a_row_shows_none():
    assert not any(word in str(NO_ROW) for word in ("This case", "flatter"))


def test_a_long_list_of_levels_is_cut_short():
    text = str(with_rule(Rule([Term("clinic", "not in", range(10_000))]), 10_001))
    assert "IF  clinic not in {0, 1, 2, 3, ... 9,996 more}  10001" in text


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
