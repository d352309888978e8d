import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from adawhips.rule import Rule
from adawhips.term import Term

VALUES = [0.0, 5.0, 6.0, np.inf, np.nan]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (Term("x0", "<=", 5), "11000"),
        (Term("x0", "<", 5), "10000"),
        (Term("x0", ">", 5), "00110"),
        (Term("x0", ">=", 5, missing=True), "01111"),
        (Term("x0", ">", 5, missing=True, exception=0), "10111"),
        (Term("x0", "<=", 5, exception=0), "01000"),
        (Term("x0", "in", [False, 6]), "10100"),
        (Term("x0", "not in", [5]), "10110"),
        (Term("x0", "not in", [5], missing=True), "10111"),
        (Term("x0", "in", []), "00000"),
        (Term("x0", "is missing"), "00001"),
        (Term("x0", "is missing", exception=0), "10001"),
        (Term("x0", "is not missing", exception=0), "01110"),
    ],
    ids=str,
)
def test_every_way_of_asking_gives_the_worked_answer(term, expected):
    expected = [digit == "1" for digit in expected]
    assert term.covers(np.array(VALUES)[:, None]).tolist() == expected
    assert term.passes_numbers(np.array(VALUES)).tolist() == expected
    assert [term.holds(value) for value in VALUES] == expected
    assert {term.holds(gap) for gap in (None, pd.NA, pd.NaT, np.float32("nan"))} == {expected[-1]}


def test_fields_become_plain():
    term = Term(np.str_("a"), np.str_(">"), np.float32(0.5), np.True_, np.int8(0), np.int64(2))
    assert repr(term) == (
        "Term(feature='a', op='>', value=0.5, missing=True, exception=0.0, position=2)"
    )
    assert Term("a", "in", ["b", np.str_("a"), np.int8(3), "b"]).value == (3, "a", "b")
    assert Term("a", "in", [1, 2], exception=2) == Term("a", "in", [1])
    assert Term("a", "in", [], missing=True) == Term("a", "is missing")
    assert Term("a", "not in", []) == Term("a", "is not missing", missing=True)
    assert str(Term("a", ">", -0.0)) == "a > 0"


def test_rules_are_frozen_values():
    rule = Rule([Term("a", ">", 1, position=3)])
    assert {rule} == {Rule((Term("a", ">", 1.0),))}
    assert pickle.loads(pickle.dumps(rule)).terms[0].position == 3
    with pytest.raises(AttributeError):
        rule.terms = ()
    with pytest.raises(TypeError, match=r"Rule\.parse"):
        Rule("a > 1")
    with pytest.raises(TypeError, match="expected a Term"):
        Rule(["a > 1"])


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ((3, ">", 1), TypeError, "column name"),
        (("a", "~", 1), ValueError, "one of <="),
        (("a", ">", "1"), TypeError, "a number"),
        (("a", ">"), TypeError, "a number"),
        (("a", ">", np.nan), ValueError, "finite"),
        (("a", ">", np.inf), ValueError, "finite"),
        (("a", ">", 10**400), ValueError, "finite"),
        (("a", "in", "ICU"), TypeError, "collection"),
        (("a", "in", [None]), ValueError, "missing=True"),
        (("a", "in", [np.inf]), ValueError, "finite"),
        (("a", "is missing", 1), ValueError, "no value"),
        (("a", ">", 1, "no"), TypeError, "True or False"),
        (("a", ">", 1, False, np.nan), ValueError, "exception"),
        (("a", ">", 1, False, None, -1), ValueError, "position"),
    ],
)
def test_bad_fields_are_refused(fields, error, message):
    with pytest.raises(error, match=message):
        Term(*fields)


def test_comparisons_are_in_float64():
    assert Term("x0", ">", 0.1).covers(np.float32([[0.1]])).tolist() == [True]
    assert Term("x0", ">", 0.1).holds(np.float32(0.1))


def test_large_integer_levels_stay_apart():
    term = Term("x0", "in", [2**53 + 1])
    assert term.covers(np.array([[2**53], [2**53 + 1]])).tolist() == [False, True]
    assert not term.passes_numbers(np.array([2.0**53])).any()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("stage = 1", ["1", "2"], "holds text"),
        ("stage != True", ["True", None], "holds text"),
        ("stage in {1, 2a}", ["1", "2a"], "holds text"),
        ("stage = '1'", [1, 2], "holds numbers"),
        ("stage > 1", ["I", "II"], "should hold numbers"),
    ],
)
def test_text_against_numbers_is_an_error(frame, text, column, message):
    rule = Rule.parse(text)
    with pytest.raises(ValueError, match=message):
        rule.covers(frame({"stage": column}))
    with pytest.raises(ValueError, match=message):
        rule.terms[0].holds(column[0])


def test_mixed_and_empty_columns_are_no_mismatch():
    term = Term("a", "in", ["x", 1])
    assert term.covers(pd.DataFrame({"a": ["x", 1, "1"]})).tolist() == [True, True, False]
    assert term.covers(pd.DataFrame({"a": ["x", "y"]})).tolist() == [True, False]
    assert Term("a", "in", ["x"]).covers(pd.DataFrame({"a": [np.nan]})).tolist() == [False]
    with pytest.raises(ValueError, match="holds numbers"):
        Term("a", "in", ["1"]).passes_numbers(np.ones(2))


@pytest.mark.parametrize("table", [np.asarray, np.ndarray.tolist, sparse.csr_matrix, pd.DataFrame])
def test_unnamed_columns_go_by_names_then_position_then_pattern(table):
    X = table(np.eye(3))
    placed = Rule([Term("x0", ">", 0, position=1)])
    assert placed.covers(X, feature_names=["a", "b", "x0"]).tolist() == [False, False, True]
    assert placed.covers(X).tolist() == [False, True, False]
    assert Rule.parse("x0 > 0").covers(X).tolist() == [True, False, False]
    assert Rule().covers(X).tolist() == [True] * 3


def test_frames_go_by_name():
    frame = pd.DataFrame([[9, 0, 1, 9], [9, 1, 0, 9]], columns=["id", "b", "a", "id"])
    assert Term("a", ">", 0, position=1).covers(frame).tolist() == [True, False]
    assert Term("1", ">", 0).covers(pd.DataFrame(np.eye(2))).tolist() == [False, True]
    assert Term("a", ">", 0).covers(frame.iloc[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("text", "X", "names", "message"),
    [
        ("age > 1", np.eye(2), None, "no column names"),
        ("x01 > 1", np.eye(2), None, "no column names"),
        ("x2 > 1", np.eye(2), None, "has 2 columns"),
        ("a > 1", np.eye(2), ["a"], "one name for each"),
        ("a > 1", np.eye(2), ["a", "a"], "more than one column named 'a'"),
        ("a > 1", pd.DataFrame({"b": [1]}), None, "lacks the columns 'a'"),
    ],
)
def test_a_column_that_cannot_be_found_is_named(text, X, names, message):
    with pytest.raises(ValueError, match=message):
        Rule.parse(text).covers(X, feature_names=names)
