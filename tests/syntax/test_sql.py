"""Text, JSON, SQL and `covers` select the same rows."""

import json
import math
import operator
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rule_strategies import seeded, terms, texts

from adawhips.rule import Rule
from adawhips.term import Term

# A kind of column as pandas, Polars and DuckDB spell it.
KINDS = {
    "double": ("float64", pl.Float64, "DOUBLE"),
    "nullable": ("Float64", pl.Float64, "DOUBLE"),
    "float": ("float32", pl.Float32, "FLOAT"),
    "integer": ("Int64", pl.Int64, "BIGINT"),
    "boolean": ("boolean", pl.Boolean, "BOOLEAN"),
    "text": ("string", pl.String, "VARCHAR"),
    "object": ("object", pl.String, "VARCHAR"),
    "category": ("category", pl.Categorical, "VARCHAR"),
}
SIGNS = {"<=": operator.le, ">": operator.gt, "<": operator.lt, ">=": operator.ge}


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


def selected(duck, rule, name, kind, values, **options):
    """The condition's value on each row, which both databases must agree on."""
    column = '"' + name.replace('"', '""') + '"'
    query = f"SELECT {rule.to_sql(**options)} FROM t ORDER BY row_number"
    # As text, so that NaN reaches DuckDB as NaN and not as NULL.
    cells = [None if value is None else str(value) for value in values]
    duck.execute(
        f"CREATE OR REPLACE TABLE t AS SELECT unnest(range({len(values)})) AS row_number, "
        f"CAST(unnest(CAST(? AS VARCHAR[])) AS {kind}) AS {column}",
        [cells],
    )
    with closing(sqlite3.connect(":memory:")) as lite:
        lite.execute(f"CREATE TABLE t (row_number, {column})")
        lite.executemany("INSERT INTO t VALUES (?, ?)", enumerate(values))
        answers = [[row[0] for row in db.execute(query).fetchall()] for db in (duck, lite)]
    assert answers[0] == answers[1]
    return answers[0]


def passes(term, value):
    """The meaning of a term, written out again."""
    if value is None or value != value:
        return term.missing
    if term.op in SIGNS:
        answer = SIGNS[term.op](float(value), term.value)
    elif term.op.endswith("in"):
        answer = (value in term.value) == (term.op == "in")
    else:
        answer = term.op == "is not missing"
    return answer != (value == term.exception)


@st.composite
def cases(draw):
    name = draw(texts.filter(lambda text: text and "\0" not in text))
    kind = draw(st.sampled_from(list(KINDS)))
    if KINDS[kind][2] == "VARCHAR":
        values = draw(st.lists(texts.filter(lambda t: "\0" not in t), min_size=1, max_size=4))
        pool = terms(st.just(name), levels=st.sampled_from(values), ops=("list", "missing"))
    else:
        scale = 10.0 ** draw(st.integers(-6, 6))
        short = st.integers(-999, 999).map(lambda n: float(f"{n * scale:.3g}"))
        cuts = draw(st.lists(short | st.floats(-scale, scale), min_size=1, max_size=2))
        if kind == "boolean":
            values = [True, False]
        elif kind == "integer":
            values = [math.floor(cut) + step for cut in cuts for step in (-1, 0, 1)]
        else:
            on = np.array(cuts, dtype=KINDS[kind][0].lower())
            beside = [np.nextafter(on, on.dtype.type(way)) for way in (-np.inf, np.inf)]
            values = np.concatenate([on, *beside]).tolist()
        near = st.sampled_from(cuts + values)
        pool = terms(st.just(name), near.map(float), near)
        if isinstance(values[0], float):
            values = [*values, math.nan, math.inf, -math.inf]
    return Rule(draw(st.lists(pool, min_size=1, max_size=2))), name, kind, [*values, None]


@seeded(250)
@given(cases())
def test_every_form_selects_the_same_rows(duck, case):
    rule, name, kind, values = case
    expected = [all(passes(term, value) for term in rule.terms) for value in values]
    in_pandas, in_polars, in_duckdb = KINDS[kind]
    frames = (
        pd.DataFrame({name: pd.Series(values, dtype=in_pandas)}),
        pl.DataFrame({name: pl.Series(values, dtype=in_polars)}),
    )
    for form in rule, Rule.parse(str(rule)), Rule.from_dict(json.loads(json.dumps(rule.to_dict()))):
        for frame in frames:
            assert form.covers(frame).tolist() == expected
    assert selected(duck, rule, name, in_duckdb, values) == expected


def test_every_threshold_reaches_the_database_exactly(duck):
    rng = np.random.default_rng(0)
    long = rng.normal(size=150) * 10.0 ** rng.integers(-25, 25, 150)
    cuts = [float(f"{x:.{digits}g}") for x in long for digits in (2, 7, 15, 17)]
    cuts += [5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 2.0**53, 2.0**53 + 2, 2.0**63]
    for chunk in np.array_split(cuts, 12):
        values = chunk.tolist()
        rule = Rule([Term("x", "in", values)])
        assert selected(duck, rule, "x", "DOUBLE", values) == [True] * len(values)


@pytest.mark.parametrize(
    ("text", "kind", "values", "expected"),
    [
        ("always", "INTEGER", [1, None], [True, True]),
        ("x >= 16777217", "FLOAT", [16777216.0], [False]),
        ("x > 0.1", "FLOAT", [float(np.float32(0.1))], [True]),
        ("x > 0.1", "DECIMAL(4, 2)", [0.1, 0.11], [False, True]),
        ("x = 9007199254740993", "BIGINT", [2**53, 2**53 + 1, None], [False, True, False]),
        ("x is missing", "VARCHAR", ["nan", "", None], [False, False, True]),
        ("x != c", "ENUM('a', 'b')", ["a", None], [True, False]),
        ("x != c or missing", "INTEGER", [None], [True]),
        ("false > 0", "INTEGER", [None, 1], [False, True]),
        ("true > 0 or missing", "INTEGER", [None, 0], [True, False]),
    ],
)
def test_traps(duck, text, kind, values, expected):
    rule = Rule.parse(text)
    name = rule.terms[0].feature if rule.terms else "x"
    assert selected(duck, rule, name, kind, values, table="t") == expected


def test_a_negative_nan_is_missing(duck):
    for text, expected in ("x is missing", True), ("x > 0", False), ("x < 0", False):
        query = f"SELECT {Rule.parse(text).to_sql()} FROM (SELECT CAST('-nan' AS DOUBLE) AS x)"
        assert duck.execute(query).fetchall() == [(expected,)]


def test_a_table_name_makes_sqlite_refuse_an_unknown_column():
    with closing(sqlite3.connect(":memory:")) as lite:
        lite.execute('CREATE TABLE "my t" (a)')
        condition = Rule.parse("b <= 1").to_sql(table="my t")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            lite.execute(f'SELECT * FROM "my t" WHERE {condition}')


@pytest.mark.parametrize("term", [Term("a\0", ">", 1), Term("a", "in", ["\0"])])
def test_nul_is_refused(term):
    with pytest.raises(ValueError, match="NUL"):
        Rule([term]).to_sql()
