"""A bound on dates means the same as text, JSON, SQL and a row mask."""

import json
import operator
import sqlite3
from contextlib import closing
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adawhips import Rule, Term
from adawhips._data.dates import Date, as_days

OPS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
BOUNDS = [datetime(2024, 3, 31), datetime(2024, 3, 31, 8, 30)]
TIMES = pd.Series(
    [
        pd.Timestamp(bound) + pd.Timedelta(step * unit)
        for bound in BOUNDS
        for unit in (pd.Timedelta(1, "us"), pd.Timedelta(1, "s"), pd.Timedelta(1, "D"))
        for step in (-1, 0, 1)
    ]
    + [pd.NaT]
)
COLUMNS = {
    "times": TIMES,
    "zoned": TIMES.dt.tz_localize("UTC"),
    "dates": TIMES.dt.date.where(TIMES.notna(), None),
}


def test_dates_print_as_dates():
    rule = Rule([Term("seen", ">", date(2023, 12, 31)), Term("seen", "<=", BOUNDS[1])])
    assert str(rule) == "2023-12-31 < seen <= 2024-03-31 08:30:00"
    assert rule.to_dict()["terms"][0]["value"] == "2023-12-31"
    assert rule.terms[1].value.to_datetime() == BOUNDS[1]
    assert str(Rule.parse("seen >= '2024-03-31T10:00+02:00'")) == "seen >= 2024-03-31 08:00:00"


@settings(max_examples=60)
@given(st.datetimes(), st.datetimes(), st.sampled_from(["seen", "2024-01-01"]), st.booleans())
def test_text_and_json_give_the_rule_back(low, high, name, missing):
    for terms in ([(">", low), ("<=", high)], [("<", low.date())]):
        rule = Rule(Term(name, op, value, missing) for op, value in terms)
        stored = json.loads(json.dumps(rule.to_dict()))
        for back in (Rule.parse(str(rule)), Rule.from_dict(stored)):
            assert back == rule
            assert str(back) == str(rule)
    assert as_days(np.array([low], "datetime64[us]"), "X")[0] == Date.of(low)


@pytest.mark.parametrize("kind", COLUMNS)
def test_covers_and_sql_select_the_same_rows(kind):
    duckdb = pytest.importorskip("duckdb")
    frame = pd.DataFrame({"seen": COLUMNS[kind]})
    times = TIMES.dt.normalize() if kind == "dates" else TIMES
    texts = pd.DataFrame({"seen": [None if pd.isna(v) else str(v) for v in frame.seen]})
    with closing(sqlite3.connect(":memory:")) as lite, duckdb.connect() as duck:
        texts.to_sql("t", lite)
        duck.register("t", frame)
        for bound in BOUNDS:
            for op, compare in OPS.items():
                rule, expected = Rule([Term("seen", op, bound)]), compare(times, bound).tolist()
                assert rule.covers(frame).tolist() == rule.covers(texts).tolist() == expected
                assert [rule.terms[0].holds(value) for value in frame.seen] == expected
                for database in (lite, duck):
                    found = database.execute(f"SELECT {rule.to_sql()} FROM t").fetchall()
                    assert [bool(passes) for (passes,) in found] == expected


def test_a_column_named_like_a_date_is_still_read():
    assert Rule.parse("2024-01-01 <= 5 AND x > 1").terms[0] == Term("2024-01-01", "<=", 5)


def test_what_is_no_date_is_refused():
    with pytest.raises(ValueError, match="calendar"):
        Rule.parse("seen > 2023-02-30")
    with pytest.raises(ValueError, match="should hold dates"):
        Rule.parse("seen > 2023-02-03").covers(pd.DataFrame({"seen": [19000.0]}))
