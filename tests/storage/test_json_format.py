import json
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from rule_strategies import PROVENANCE, explanations, patient, seeded

from adawhips._results.parts import Figures, RowValue
from adawhips._storage import json_format
from adawhips.explanation import Explanation

SAMPLE = Path(__file__).parents[1] / "saved" / "explanation_v1.json"
NAMES = ("home", "admit")
JUNK = [None, True, -1, 0, 3, 10**400, 0.5, "", "x", [], [[]], [None], {}, {"float": "nan"}]


def load_batch(text):
    return json_format.load_batch(text, Explanation)


def batch(rows):
    return json_format.dump_batch(iter(rows), PROVENANCE, np.array([0, 1]), NAMES)


def test_the_stored_version_1_sample_opens():
    assert repr(Explanation.from_json(SAMPLE.read_bytes())) == repr(patient())


@seeded(80)
@given(explanations())
def test_any_explanation_round_trips_as_strict_json(one):
    text = one.to_json()
    assert json.loads(text, parse_constant=pytest.fail) == one.to_dict()
    assert repr(Explanation.from_json(text)) == repr(one)


@pytest.mark.parametrize(
    ("label", "read"),
    [
        (np.int64(3), 3),
        (np.True_, True),
        (np.str_("a"), "a"),
        (np.float32(0.5), 0.5),
        (-np.inf, -np.inf),
        (np.nan, None),
        (pd.Timestamp("2020-01-02"), "2020-01-02 00:00:00"),
        (np.datetime64("2020-01-02"), "2020-01-02"),
        (("a", np.int8(1), pd.NaT, (1, 2)), ("a", 1, None, "(1, 2)")),
    ],
    ids=repr,
)
def test_labels_come_back_plain(label, read):
    back = Explanation.from_json(replace(patient(), prediction=label, index=label).to_json())
    assert repr(back.prediction) == repr(back.index) == repr(read)


def test_numpy_counts_and_values_are_written_plain():
    one = replace(
        patient(),
        reference=Figures(*np.array([1000, 200, 196, 2, 150])),
        row_values=(RowValue(np.float32("inf")),) * 4,
        prior=np.float32(0.5),
    )
    assert Explanation.from_json(one.to_json()) == one


def test_a_dict_shares_nothing_with_its_explanation():
    patient().to_dict()["provenance"]["options"]["exclude_features"].clear()
    assert PROVENANCE.options["exclude_features"] == ["id"]


@pytest.mark.parametrize("n_rows", [0, 1, 3, 32, 33])
def test_a_batch_round_trips_with_one_provenance(n_rows):
    rows = [replace(patient(), index=[i, '}, {"index": 0', "\\"][i % 3]) for i in range(n_rows)]
    text = batch(rows)
    assert text.count("model_fingerprint") == 1
    assert load_batch(text) == (rows, PROVENANCE, [0, 1], NAMES)


def test_each_reader_points_to_the_other():
    with pytest.raises(ValueError, match=r"Use Explanations\.from_json"):
        Explanation.from_json(batch([]))
    with pytest.raises(ValueError, match=r"Use Explanation\.from_json"):
        load_batch(patient().to_json())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prediction": 2}, "one of the batch's classes"),
        ({"class_name": "home"}, "one of the batch's classes"),
        ({"holdout": None}, "same rows throughout"),
        ({"holdout": None, "reference": Figures(1000, 200, 196, 3, 150)}, "the batch's 2"),
    ],
)
def test_a_row_from_another_batch_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        load_batch(batch([patient(), replace(patient(), **changes)]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade"),
        ('"format_version": 1', '"format_version": true', "an integer"),
        ('"n_agreeing": 196', '"n_agreeing": 201', "from 0 to 200"),
        ('"n_agreeing": 196', '"n_agreeing": 195', "'precision' is 0.98"),
        ('"interval": [0.83', '"interval": [0.93', "'interval'"),
        ('"contrast": null', '"contrast": 0', "'contrast'"),
        ('"reached"', '"below_target"', "'status'"),
        ('"value": 40.0', '"value": 41.0', "the rule's text"),
        ('"value": 40.0', '"value": [40]', "expected a number"),
        ('"row_values": [', '"row_values": [{}, ', "one for each term"),
        ('"prior": 0.3', '"prior": NaN', "strict"),
        ('"prior": 0.3', '"prior": 0.3, "prior": 0.4', "two members"),
        ('"margin": 0.25', '"margin": 1e999', "'margin'"),
        ('"index": "p7"', '"index": 1e999', "finite"),
        ('["id"]', "[1e999]", "finite"),
        pytest.param('["id"]', "[" * 99 + "]" * 99, "nesting", id="nested"),
        pytest.param('"p7"', "[" * 100_000 + "]" * 100_000, "Cannot read", id="deep"),
    ],
)
def test_damage_is_named(old, new, message):
    text = patient().to_json()
    assert old in text
    with pytest.raises(ValueError, match=message):
        Explanation.from_json(text.replace(old, new))


@pytest.mark.parametrize("text", ["", "{", "null", "[]", "{}", b"\xff", None, 3, SAMPLE], ids=type)
def test_other_input_is_refused(text):
    with pytest.raises(ValueError, match="Cannot read"):
        Explanation.from_json(text)


def paths(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from paths(node[key], (*path, key))


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (patient().to_json(), lambda text: [Explanation.from_json(text)]),
        (batch([patient()]), lambda text: load_batch(text)[0]),
    ],
    ids=["one", "batch"],
)
def test_junk_in_any_field_is_refused_or_leaves_a_usable_explanation(text, read):
    for *path, key in paths(json.loads(text)):
        for junk in [*JUNK, ...]:
            data = json.loads(text)
            parent = reduce(getitem, path, data)
            if junk is ...:
                del parent[key]
            else:
                parent[key] = junk
            try:
                rows = read(json.dumps(data))
            except ValueError:
                continue
            for one in rows:
                assert str(Explanation.from_json(one.to_json())) == str(one)
