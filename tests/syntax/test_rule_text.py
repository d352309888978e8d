import pytest
from hypothesis import given
from hypothesis import strategies as st
from rule_strategies import AWKWARD, PIECES, rules, seeded

from adawhips._syntax.parser import MAX_LENGTH
from adawhips.rule import Rule
from adawhips.term import Term


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("always", []),
        ("mean radius > 14", [Term("mean radius", ">", 14)]),
        ("petal length (cm) <= 0.30000000000000004", [Term("petal length (cm)", "<=", 0.1 + 0.2)]),
        ("time in hospital >= 1e-06", [Term("time in hospital", ">=", 1e-6)]),
        ("ward in {ER, ICU}", [Term("ward", "in", ["ICU", "ER"])]),
        ("sex = F AND n != 2", [Term("sex", "in", ["F"]), Term("n", "not in", [2])]),
        ("smoker = True", [Term("smoker", "in", [True])]),
        (
            'a not in {"01", "<=120", NA, "True"}',
            [Term("a", "not in", ["01", "NA", "True", "<=120"])],
        ),
        ('"age_[70-80)" = "a\\nb"', [Term("age_[70-80)", "in", ["a\nb"])]),
        ("(bmi <= 30 or missing)", [Term("bmi", "<=", 30, True)]),
        ("(x > 5 or 0 or missing)", [Term("x", ">", 5, True, 0)]),
        ("(x <= 5 except 0)", [Term("x", "<=", 5, False, 0)]),
        ("x is missing", [Term("x", "is missing")]),
        ("(x is not missing except -999)", [Term("x", "is not missing", exception=-999)]),
        ("40 < age <= 65", [Term("age", ">", 40), Term("age", "<=", 65)]),
        ("(1 <= a < 2 or missing)", [Term("a", ">=", 1, True), Term("a", "<", 2, True)]),
        ("a <= 2 AND a > 1", [Term("a", "<=", 2), Term("a", ">", 1)]),
        ("a > 1 AND b <= 2", [Term("a", ">", 1), Term("b", "<=", 2)]),
        ("a > 1 AND (a <= 2 or missing)", [Term("a", ">", 1), Term("a", "<=", 2, True)]),
        ("a > 1 AND (a <= 3 except 2)", [Term("a", ">", 1), Term("a", "<=", 3, False, 2)]),
    ],
)
def test_printed_form(text, terms):
    assert str(Rule(terms)) == text
    assert Rule.parse(text) == Rule(terms)


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("age > 60 and sex = F", "age > 60 AND sex = F"),
        ("  age>60&&sex=='F'\n", "age > 60 AND sex = F"),
        ("a ≥ \u22121.50 ∧ b ≠ \u201cx y\u201d & c ≤ +.5e1", "a >= -1.5 AND b != x y AND c <= 5"),
        ("ward IN (ICU, ER) And a ∉ [2, 1,]", "ward in {ER, ICU} AND a not in {1, 2}"),
        ("`a b` <> true", "a b != True"),
        ("ward is not in (day case)", "ward != day case"),
        ("65 < age", "age > 65"),
        ("65 >= age > 40", "40 < age <= 65"),
        ("((a > 1) and (b IS NOT NULL))", "a > 1 AND b is not missing"),
        ("bmi <= 30 or missing and a = missing", "(bmi <= 30 or missing) AND a is missing"),
        ("a in {x, missing} and b not in {x, null}", "(a = x or missing) AND b != x"),
        ("a > 5 or 7", "a > 5"),
        ("stage = 1 or 2", "stage in {1, 2}"),
        ("1 < a < 5 or 0", "(a > 1 or 0) AND a < 5"),
        ("a is not missing or missing", "(a not in {} or missing)"),
        ("age_[70-80) > 0.5", '"age_[70-80)" > 0.5'),
        ("Always", "always"),
    ],
)
def test_typed_form(typed, printed):
    assert str(Rule.parse(typed)) == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a column name"),
        ("age", "found the end; expected one of"),
        ("age > sixty", "character 7: found 'sixty'; expected a number"),
        ("age > 1,000", "AND or the end"),
        ("age > nan", "a number"),
        ("age > true", "a number"),
        ("age > 1e999", "fits in float64"),
        ("age > 1 and", "a column name"),
        ("a > 1 or b > 2", "OR cannot join"),
        ("a = x | y", "AND or the end"),
        ("a = x b = y", "AND or the end"),
        ("not a > 1", "reverse the operator"),
        ("1 < a > 0", "same way"),
        ("1 < 2", "in quotes if it is a number"),
        ("(a > 1", r"AND or '\)'"),
        ("a in {x, y", "',' or '}'"),
        ("a ∈ x", "a list"),
        ("a = 'x", "closing quote"),
        ("__import__('os').getcwd()", "expected one of"),
        (None, "expected text"),
    ],
)
def test_errors_say_where_and_what(text, message):
    with pytest.raises(ValueError, match=message):
        Rule.parse(text)


@pytest.mark.parametrize("unit", ["(", " ", "not ", "is ", "1", '"\\', "a in {1, ", "a > 1 and "])
def test_long_and_deep_text_gets_an_ordinary_error(unit):
    with pytest.raises(ValueError, match="Cannot read the rule"):
        Rule.parse("a" * (unit == " ") + unit * (50_000 // len(unit)))


def test_length_limit():
    assert str(Rule.parse("a > 1".ljust(MAX_LENGTH))) == "a > 1"
    with pytest.raises(ValueError, match="the limit is 1,000,000"):
        Rule.parse("a > 1".ljust(MAX_LENGTH + 1))


@pytest.mark.parametrize("text", [*AWKWARD, "\0", "\ud83d\ude00", "\U000e0001"], ids=ascii)
def test_awkward_text_in_every_place(text):
    rule = Rule(
        [
            *(Term(text, op, 1) for op in (">", "<=", "<")),
            *(Term(text, op, [text], gap) for op in ("in", "not in") for gap in (False, True)),
            *(Term(text, op, [text, "m"]) for op in ("in", "not in")),
            Term(text, "is missing"),
        ]
    )
    assert Rule.parse(str(rule)) == rule
    assert str(rule).isprintable()


@seeded(250)
@given(rules)
def test_any_rule_round_trips(rule):
    assert Rule.parse(str(rule)) == rule
    assert repr(Rule.from_dict(rule.to_dict())) == repr(rule)  # positions and types too


@seeded(250)
@given(rules.map(str), st.integers(0, 40), st.integers(0, 9), st.sampled_from(PIECES) | st.text())
def test_damaged_text_is_refused_or_read_as_a_printable_rule(text, at, cut, piece):
    try:
        rule = Rule.parse(text[:at] + piece + text[at + cut :])
    except ValueError as error:
        assert str(error).startswith("Cannot read the rule at character")  # noqa: PT017
    else:
        assert Rule.parse(str(rule)) == rule
