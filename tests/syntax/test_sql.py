"""Text, JSON, SQL and `covers` select the same rows."""

import json
import math
import operator
import os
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
MOMENTS = ["2024-03-30 23:59:59.500000", "2024-03-31 00:00:00"]
DURATIONS = ["1 days 12:00:00", "-1 days +23:00:00"]
SIGNS = {"<=": operator.le, ">": operator.gt, "<": operator.lt, ">=": operator.ge}


# A type as DuckDB spells it, and as the others do where that differs.
IN_POSTGRESQL = {
    "DOUBLE": "DOUBLE PRECISION",
    "FLOAT": "REAL",
    "VARCHAR COLLATE NOCASE": "TEXT COLLATE pg_temp.nocase",
    "ENUM('a', 'b')": "pg_temp.letters",
}
IN_SQLITE = {"VARCHAR COLLATE NOCASE": "TEXT COLLATE NOCASE"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, name, kind, values):
        run, column = self.connection.execute, '"' + name.replace('"', '""') + '"'
        run("DROP TABLE IF EXISTS t")
        if self.dialect == "sqlite":
            run(f"CREATE TABLE t (row_number, {column} {IN_SQLITE.get(kind, '')})")
            self.connection.executemany("INSERT INTO t VALUES (?, ?)", enumerate(values))
            return
        kind, mark = (
            (kind, "?") if self.dialect == "duckdb" else (IN_POSTGRESQL.get(kind, kind), "%s")
        )
        run(f"CREATE TEMP TABLE t (row_number INTEGER, {column} {kind})")
        # As text, so that NaN arrives as NaN and not as NULL.
        cells = [None if value is None else str(value) for value in values]
        rows = ", ".join(f"({number}, {mark})" for number in range(len(cells)))
        run(f"INSERT INTO t VALUES {rows}", cells)

    def selected(self, rule, name, kind, values, **options):
        """The condition's value on each row, with and without naming the dialect."""
        self.load(name, kind, values)
        both = ", ".join(rule.to_sql(dialect=d, **options) for d in (None, self.dialect))
        rows = self.connection.execute(f"SELECT {both} FROM t ORDER BY row_number").fetchall()
        assert all(portable == own for portable, own in rows)
        return [row[0] for row in rows]


def connect_to_postgresql():
    if not (server := os.environ.get("ADAWHIPS_TEST_POSTGRESQL")):
        pytest.skip("ADAWHIPS_TEST_POSTGRESQL names no server; see .ci/run postgresql")
    import psycopg

    connection = psycopg.connect(server, autocommit=True, prepare_threshold=None)
    connection.execute("SET search_path = pg_temp")  # nothing of the server's own is touched
    connection.execute("CREATE TYPE pg_temp.letters AS ENUM ('a', 'b')")
    connection.execute(
        "CREATE COLLATION pg_temp.nocase "
        "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    return connection


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    connect = {
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "duckdb": lambda: duckdb.connect(config={"threads": 1}),
        "postgresql": connect_to_postgresql,
    }
    with closing(connect[request.param]()) as connection:
        yield Database(request.param, connection)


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
def test_text_and_json_select_the_same_rows(case):
    rule, name, kind, values = case
    expected = [all(passes(term, value) for term in rule.terms) for value in values]
    in_pandas, in_polars, _ = KINDS[kind]
    frames = (
        pd.DataFrame({name: pd.Series(values, dtype=in_pandas)}),
        pl.DataFrame({name: pl.Series(values, dtype=in_polars)}),
    )
    for form in rule, Rule.parse(str(rule)), Rule.from_dict(json.loads(json.dumps(rule.to_dict()))):
        for frame in frames:
            assert form.covers(frame).tolist() == expected


@seeded(200)
@given(cases())
def test_sql_selects_the_same_rows(database, case):
    rule, name, kind, values = case
    if kind == "boolean" and database.dialect == "postgresql":
        return  # it has booleans only for the terms of the next test, and refuses the others
    expected = [all(passes(term, value) for term in rule.terms) for value in values]
    assert database.selected(rule, name, KINDS[kind][2], values) == expected


@pytest.mark.parametrize("kind", ["BOOLEAN", "INTEGER", "FLOAT", "DOUBLE"])
def test_yes_or_no_terms_on_any_type(database, kind):
    values = [True, False] if kind == "BOOLEAN" else [-1, 0, 1, 2]
    if kind in ("FLOAT", "DOUBLE"):
        on = np.array([0, 0.5, 1], dtype="f4" if kind == "FLOAT" else "f8")
        beside = [np.nextafter(on, on.dtype.type(way)) for way in (-np.inf, np.inf)]
        values = [*np.concatenate([on, *beside]).tolist(), math.nan, math.inf, -math.inf]
    values.append(None)
    for text in "= True", "!= False or missing", "= 1", "> 0", "<= 0.5", ">= 1", "is missing":
        rule = Rule.parse(f"x {text}")
        expected = [passes(rule.terms[0], value) for value in values]
        assert database.selected(rule, "x", kind, values) == expected


def test_every_threshold_reaches_the_database_exactly(database):
    rng = np.random.default_rng(0)
    long = rng.normal(size=150) * 10.0 ** rng.integers(-25, 25, 150)
    cuts = [float(f"{x:.{digits}g}") for x in long for digits in (2, 7, 15, 17)]
    cuts += [5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 2.0**53, 2.0**53 + 2, 2.0**63]
    for chunk in np.array_split(cuts, 12):
        values = chunk.tolist()
        rule = Rule([Term("x", "in", values)])
        assert database.selected(rule, "x", "DOUBLE", values) == [True] * len(values)


@pytest.mark.parametrize(
    ("text", "kind", "values", "expected"),
    [
        ("always", "INTEGER", [1, None], [True, True]),
        ("x >= 16777217", "FLOAT", [16777216.0], [False]),
        ("x > 0.1", "FLOAT", [float(np.float32(0.1))], [True]),
        ("x > 0.1", "DECIMAL(4, 2)", [0.1, 0.11], [False, True]),
        ("x = 9007199254740993", "BIGINT", [2**53, 2**53 + 1, None], [False, True, False]),
        ("x is missing", "VARCHAR", ["nan", "NaN", "", None], [False, False, False, True]),
        ("x is missing", "DOUBLE", [math.nan, 1.0, None], [True, False, True]),
        ("x is not missing", "DATE", ["2024-03-31", None], [True, False]),
        ("x = F", "VARCHAR COLLATE NOCASE", ["f", "F", None], [False, True, False]),
        ("x not in {F, M}", "VARCHAR COLLATE NOCASE", ["f", "F", None], [True, False, False]),
        ('x = "*/ --"', "VARCHAR", ["*/ --", "/*"], [True, False]),
        ("x > 2024-03-30", "DATE", ["2024-03-30", "2024-03-31", None], [False, True, False]),
        ("x < 2024-03-31", "TIMESTAMP", [*MOMENTS, None], [True, False, False]),
        ('x = "2024-03-30 23:59:59.500000"', "TIMESTAMP", MOMENTS, [True, False]),
        ('x = "1 days 12:00:00"', "INTERVAL", ["1 days 12:00:00", "1 day"], [True, False]),
        ('x = "-2 days +12:00:00"', "INTERVAL", ["-1 days -12:00:00", "1 day"], [True, False]),
        ('x != "-1 days +23:00:00"', "VARCHAR", [*DURATIONS, None], [True, False, False]),
        ("x != c", "ENUM('a', 'b')", ["a", None], [True, False]),
        ("x != c or missing", "INTEGER", [None], [True]),
        ("false > 0", "INTEGER", [None, 1], [False, True]),
        ("true > 0 or missing", "INTEGER", [None, 0], [True, False]),
    ],
)
def test_traps(database, text, kind, values, expected):
    rule = Rule.parse(text)
    name = rule.terms[0].feature if rule.terms else "x"
    assert database.selected(rule, name, kind, values, table="t") == expected


def test_levels_that_are_durations():
    frame = pd.DataFrame({"stay": pd.to_timedelta(["1 day", "-1h", "-36h", "36h", "1.5s", None])})
    with closing(sqlite3.connect(":memory:")) as lite, duckdb.connect() as duck:
        duck.register("t", frame)
        for level in frame.stay.dropna():
            query = f"SELECT {Rule([Term('stay', 'in', [level])]).to_sql()} FROM t"
            assert [row[0] for row in duck.execute(query).fetchall()] == list(frame.stay == level)
        with pytest.warns(UserWarning, match="written as integer"):
            frame.to_sql("t", lite)
        with pytest.raises(sqlite3.OperationalError, match="Store durations as text"):
            lite.execute(query).fetchall()


def test_text_beside_numbers_keeps_its_case():
    with closing(sqlite3.connect(":memory:")) as lite:
        lite.executescript(
            "CREATE TABLE t (x COLLATE NOCASE); INSERT INTO t VALUES ('f'), ('F'), (1)"
        )
        query = f"SELECT {Rule.parse('x in {1, F}').to_sql()} FROM t"
        assert lite.execute(query).fetchall() == [(0,), (1,), (1,)]


def test_an_unknown_dialect_is_refused():
    with pytest.raises(ValueError, match="postgresql"):
        Rule().to_sql(dialect="oracle")


def test_a_negative_nan_is_missing():
    for text, expected in ("x is missing", True), ("x > 0", False), ("x < 0", False):
        query = f"SELECT {Rule.parse(text).to_sql()} FROM (SELECT CAST('-nan' AS DOUBLE) AS x)"
        assert duckdb.sql(query).fetchall() == [(expected,)]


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
