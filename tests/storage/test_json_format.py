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
from small_models import lightgbm, numbers

from adawhips import AdaWHIPS, Explanation, Explanations
from adawhips._data.dates import Date
from adawhips._results.parts import Estimate, Figures, RowValue, Unfamiliar
from adawhips._storage.json_format import writing

SAMPLE = Path(__file__).parents[1] / "saved" / "explanation_v1.json"
NAMES = ("home", "admit")
JUNK = [None, True, -1, 0, 3, 10**400, 0.5, "", "x", [], [[]], [None], {}, {"float": "nan"}]


def load_batch(text):
    return list(Explanations.from_json(text))


def batch(rows):
    """A batch's document, put together from single ones and not by the batch's own writer."""
    shared = ("format", "format_version", "provenance", "class_names")
    document = {name: patient().to_dict()[name] for name in shared}
    items = [{k: v for k, v in one.to_dict().items() if k not in shared} for one in rows]
    document |= {"format": "adawhips.explanations", "classes": [0, 1], "class_names": NAMES}
    return json.dumps(document | {"explanations": items})


def estimated(**changes):
    """The patient, with every member that version 2 added."""
    one = patient()
    added = {
        "reference": replace(one.reference, n_observed_in_all=310),
        "holdout": replace(one.holdout, n_observed_in_all=90),
        "estimate": Estimate(4000, 800, 780, 0.974),
        "unfamiliar": Unfamiliar("bmi", True),
        "probabilities": (0.125, 0.875),
        "class_names": NAMES,
    }
    return replace(one, **added | changes)


def test_the_stored_version_1_sample_opens():
    assert repr(Explanation.from_json(SAMPLE.read_bytes())) == repr(patient())


def test_the_stored_version_2_sample_opens():
    saved = SAMPLE.with_name("explanation_v2.json").read_bytes()
    assert repr(Explanation.from_json(saved)) == repr(estimated())


def test_every_member_of_version_1_is_still_written():
    old, new = json.loads(SAMPLE.read_bytes()), patient().to_dict()
    for path in paths(old):
        if not isinstance(value := reduce(getitem, path, old), dict | list):
            changed = path in [("format_version",), ("reason",)]
            assert changed or reduce(getitem, path, new) == pytest.approx(value), path


def test_the_members_of_version_2_round_trip():
    provenance = replace(PROVENANCE, hidden_features=("id",), stand_in=True)
    values = (*patient().row_values[:3], RowValue(Date.of("2024-03-31")))
    one = estimated(provenance=provenance, row_values=values)
    document = one.to_dict()
    assert (document["expected_precision"], document["status"]) == (0.974, "unfamiliar")
    assert (document["probabilities"], document["reference"]["base_rate"]) == ([0.125, 0.875], 0.31)
    assert repr(Explanation.from_json(one.to_json())) == repr(one)


def test_version_1_gave_contrasts_to_a_rule_that_covers_nothing():
    document = json.loads(SAMPLE.read_bytes()) | {"status": "no_coverage"}
    zeros = ("n_covered", "n_agreeing", "n_observed", "precision", "coverage", "stability")
    document["reference"] |= dict.fromkeys(zeros, 0) | {"outcome_rate": None}
    assert Explanation.from_dict(document).status == "no_coverage"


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
        (np.datetime64("2020-01-02"), "2020-01-02 00:00:00"),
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


@pytest.mark.parametrize("n_rows", [0, 1, 3, 4, 9])
def test_a_batch_round_trips_with_one_provenance(n_rows, monkeypatch):
    monkeypatch.setattr(writing, "_ROWS_AT_ONCE", 4)
    labels = [0, '}, {"index": 0', "\\", ("a", 1.5), -np.inf, None]
    rows = [
        estimated(index=labels[i % 6], **{"unfamiliar": None, "margin": None} if i % 2 else {})
        for i in range(n_rows)
    ]
    text = Explanations.from_json(batch(rows)).to_json()
    assert text.count("model_fingerprint") == 1
    assert json.loads(text, parse_constant=pytest.fail) == json.loads(batch(rows))
    assert load_batch(text) == rows


def test_an_explained_batch_is_written_as_its_single_rows_are():
    X, y = numbers(3, gaps=True)
    model = lightgbm().fit(X[:300], y[:300])
    explainer = AdaWHIPS(model).fit(X[:200], y[:200], X_holdout=X[200:300], y_holdout=y[200:300])
    explained = explainer.explain(np.vstack([X[300:], X[:5] * 99, np.full((1, 4), np.inf)]))
    written = json.loads(explained.to_json(), parse_constant=pytest.fail)["explanations"]
    assert written == json.loads(batch(explained))["explanations"]
    loaded = Explanations.from_json(explained.to_json())
    assert list(loaded) == list(explained)
    assert (loaded.probabilities == explained.probabilities).all()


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
        ('"format_version": 2', '"format_version": 3', "Upgrade"),
        ('"format_version": 2', '"format_version": true', "an integer"),
        ('"n_agreeing": 196', '"n_agreeing": 201', "from 0 to 200"),
        ('"n_agreeing": 196', '"n_agreeing": 195', "'precision' is 0.98"),
        ('"interval": [0.83', '"interval": [0.93', "'interval'"),
        ('"contrast": null', '"contrast": 0', "'contrast'"),
        ('"status": "unfamiliar"', '"status": "reached"', "'status'"),
        ('"base_rate": 0.31', '"base_rate": 0.5', "'base_rate'"),
        ('"expected_precision": 0.974', '"expected_precision": 1.2', "from 0 to 1"),
        ("[0.125, 0.875]", "[0.875]", "one for each of the classes"),
        ("[0.125, 0.875]", "[-1, 2]", "from 0 to 1"),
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
    text = estimated().to_json()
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
        (estimated().to_json(), lambda text: [Explanation.from_json(text)]),
        (batch([estimated()]), load_batch),
        (SAMPLE.read_text(), lambda text: [Explanation.from_json(text)]),
    ],
    ids=["one", "batch", "version 1"],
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
