import io
from functools import cache
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from report_cases import measurements, patients
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS, Explanations, Rule, audit, auditing
from adawhips.auditing import Auditor, counting

TRAIN, NEW = measurements(600, 0), measurements(1500, 1)


def forest(X, y):
    return RandomForestClassifier(8, max_depth=4, random_state=0).fit(X, y)


@cache
def stored():
    model = forest(*TRAIN)
    explainer = AdaWHIPS(model).fit(*TRAIN, X_holdout=measurements(150, 2)[0])
    return model, explainer.explain(measurements(60, 3)[0])


def row(rule, prediction=1, *, agreeing=98, covered=100, **more):
    """A stored rule, by default with holdout counts."""
    counts = {"n_covered": covered, "n_agreeing": agreeing, "coverage": 0.1}
    holdout = {f"holdout_{name}": value for name, value in counts.items()}
    return {"rule": rule, "prediction": prediction, **counts, **holdout, **more}


def on_paper(rows, agreeing, covered):
    """An audit on rows of which `covered` have a > 0, and the model decides 1 for `agreeing`."""
    X = pd.DataFrame(
        {"a": [1] * covered + [0] * 5, "b": [1] * agreeing + [0] * (covered - agreeing + 5)}
    )
    model = RandomForestClassifier(1, bootstrap=False, max_features=None)
    return audit(rows, model.fit(pd.DataFrame({"a": [0, 0], "b": [0, 1]}), [0, 1]), X)


def test_every_figure_equals_a_recount():
    (model, batch), (X, y) = stored(), NEW
    result, decided = audit(batch, model, X, y), model.predict(X)
    frame = result.to_frame()
    rules = [*map(Rule.parse, frame.rule)]
    assert len(frame) == len({(one.rule, one.prediction) for one in batch})
    masks = np.array([rule.covers(X) for rule in rules])
    for mask, found in zip(masks, frame.itertuples(), strict=True):
        assert found.n_covered == mask.sum()
        assert found.n_agreeing == (decided[mask] == found.prediction).sum()
        assert found.precision == found.n_agreeing / found.n_covered
        assert found.outcome_rate == (y[mask] == found.prediction).mean()
        assert found.coverage == mask.mean()
    masks[[not rule.terms for rule in rules]] = False
    assert result.uncovered == (~masks.any(axis=0)).mean()
    for part in result.classes:
        own = masks[frame.prediction == part.prediction].any(axis=0)
        assert part.n_uncovered == (~own & (decided == part.prediction)).sum()
        assert part.n_observed == (y == part.prediction).sum()
    assert (result.same_model, result.n_slipped) == (True, 0)


@pytest.mark.parametrize(
    "store",
    [
        lambda batch: batch.to_json(),
        lambda batch: batch.to_json().encode("utf-8-sig"),
        lambda batch: Explanations.from_json(batch.to_json()),
        lambda batch: [batch[:7], *batch[7:]],
        lambda batch: "\n".join(one.to_json() for one in batch),
        lambda batch: batch.to_columns(),
        lambda batch: pl.from_pandas(batch.to_frame()),
        lambda batch: batch.to_frame().to_json(orient="records", lines=True, double_precision=15),
        lambda batch: pd.read_csv(io.StringIO(batch.to_frame().to_csv()), dtype=str),
    ],
)
def test_every_stored_form_gives_the_same_audit(store):
    model, batch = stored()
    expected = audit(batch, model, *NEW).to_frame()
    pd.testing.assert_frame_equal(audit(store(batch), model, *NEW).to_frame(), expected)


def test_chunks_add_up(monkeypatch):
    (model, batch), (X, y) = stored(), NEW
    expected, auditor = audit(batch, model, X, y), Auditor(batch, model)
    monkeypatch.setattr(counting, "ROWS_IN_CACHE", 512)
    for rows in np.split(np.arange(len(X)), [0, 1, 64, 129]):
        auditor.add(X.iloc[rows], y[rows])
    assert str(auditor.result()) == str(expected)
    pd.testing.assert_frame_equal(auditor.result().to_frame(), expected.to_frame())


def test_every_kind_of_term_covers_what_the_rule_covers():
    X = patients().assign(age=lambda X: X.age.round())
    X.loc[:1, "bmi"] = np.inf, -np.inf
    texts = [
        *(f"age {op} 65" for op in ("<", "<=", ">", ">=")),
        *(f"bmi {op} 28{tail}" for op in ("<=", ">") for tail in ("", " or missing")),
        *(
            "seen > 2024-06-30",
            "seen < 2024-06-30",
            "bmi is missing",
            "lab <= 4 except -999",
            "ward in {ER, ICU}",
            "ward != ER or missing",
        ),
    ]
    model = forest(X[["smoker"]], X.smoker)
    found = audit([row(f"({text})") for text in texts], model, X).to_frame()
    assert list(found.n_covered) == [Rule.parse(f"({text})").covers(X).sum() for text in texts]


def test_the_p_value_is_fishers():
    (audited,) = on_paper([row("a > 0", agreeing=49, covered=50)], 15, 20).rules
    # Of the 6 rows that disagree, 5 or more fall among the 20 new rows.
    chance = sum(comb(20, k) * comb(50, 6 - k) for k in (5, 6)) / comb(70, 6)
    assert audited.p_value == pytest.approx(chance)
    assert audited.verdict == "slipped"


@pytest.mark.parametrize(
    ("agreeing", "covered", "verdict"),
    [
        (95, 100, "holds"),
        (85, 100, "slipped"),
        (9, 9, "too_few_rows"),
        (0, 0, "too_few_rows"),
        (0, 5, "slipped"),
        (10, 12, "too_few_rows"),  # a large fall, which chance could explain
    ],
)
def test_verdicts(agreeing, covered, verdict):
    assert on_paper([row("a > 0")], agreeing, covered).rules[0].verdict == verdict


def test_the_number_of_rules_is_allowed_for():
    sound = [row(f"b > {at / 100}") for at in range(50)]
    assert on_paper([row("a > 0")], 90, 100).n_slipped == 1
    assert on_paper([row("a > 0"), *sound], 90, 100).n_slipped == 0


def test_the_bias_of_an_estimate_does_not_shrink_with_rows():
    estimated = row("a > 0", covered=50_000, agreeing=50_000, expected_precision=0.97)
    estimated |= {"holdout_n_covered": 3, "holdout_n_agreeing": 3}
    (audited,) = on_paper([estimated], 9_550, 10_000).rules
    assert (audited.then.basis, audited.then.precision, audited.verdict) == (
        "estimate",
        0.97,
        "holds",
    )
    assert on_paper([estimated], 9_300, 10_000).n_slipped == 1
    # Few simulated rows meet a narrow rule, however many reference rows do.
    assert on_paper([estimated | {"coverage": 0.005}], 9_300, 10_000).n_slipped == 0


def test_a_version_1_file_is_judged_on_its_reference_counts_with_a_warning():
    old = row("a > 0", holdout_n_covered=None, holdout_n_agreeing=None)
    result = on_paper([old], 70, 100)
    assert (result.rules[0].then.basis, result.n_slipped) == ("reference", 1)
    assert "which flatters it" in " ".join(str(result).split())


def test_rules_that_differ_only_in_order_are_one():
    result = on_paper(
        [row("a > 0 AND b > 0"), row("b > 0 AND a > 0"), row("a > 0 AND b > 0", 0)], 5, 9
    )
    assert [(one.prediction, one.now.n_agreeing) for one in result.rules] == [(1, 5), (0, 0)]


def test_a_model_without_trees_is_audited_by_its_own_predict():
    (X, y), new = TRAIN, NEW[0]
    model = LogisticRegression().fit(X, y)
    result = audit([row("a > 0", 2)], model, new)
    assert result.rules[0].now.n_agreeing == (model.predict(new[new.a > 0]) == 2).sum()
    assert result.same_model is None
    assert "do not say which model made them" in str(result)


def test_another_model_is_named_and_need_not_read_the_rules_columns():
    (model, batch), (X, y) = stored(), NEW
    result = audit(batch, forest(TRAIN[0].drop(columns="a"), TRAIN[1]), X, y)
    assert result.same_model is False
    assert "This is another model" in str(result)
    assert result.n_slipped > len(result.rules) / 3
    assert list(result.to_frame().n_covered) == list(audit(batch, model, X).to_frame().n_covered)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_arrays_and_other_names_for_columns():
    (model, batch), X = stored(), NEW[0]
    expected = list(audit(batch, model, X).to_frame().n_agreeing)
    names = ["b", "a", "third", "fourth"]
    renamed = AdaWHIPS(model, feature_names=["first", "second", *names[2:]])
    renamed = renamed.fit(*TRAIN, X_holdout=measurements(150, 2)[0]).explain(measurements(60, 3)[0])
    for rules, rows, options in [
        (batch.to_frame(), X.to_numpy(), {}),
        (batch, X[X.columns[::-1]], {}),
        (renamed, X, {}),
        (renamed, X.to_numpy(), {}),
        (renamed.to_frame(), X, {"feature_names": ["first", "second", *names[2:]]}),
    ]:
        assert list(audit(rules, model, rows, **options).to_frame().n_agreeing) == expected


def test_rows_picked_by_their_decision_are_pointed_out():
    (model, batch), X = stored(), NEW[0]
    assert "picked by their decision" in str(audit(batch, model, X[model.predict(X) == 2]))
    assert "picked by their decision" not in str(audit(batch, model, X))


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ("rules.json", ValueError, "For a file, pass its contents"),
        (Path("rules.json"), TypeError, "For a file, pass its contents"),
        ("[" * 100_000, ValueError, "Cannot read explanations as JSON"),
        ([], ValueError, "holds no rules"),
        (NEW[0], ValueError, "lacks the columns 'rule'"),
        ([{"rule": "a > 0"}], ValueError, "has no 'prediction'"),
        ([row("a > 0", "urgent")], ValueError, "predicts 'urgent', but the model's classes"),
        ([row("a > 0", agreeing=101)], ValueError, "is 101; expected a number from 0 to 100"),
        ([row("height > 0")], ValueError, "lacks the columns 'height'"),
        ([row("a > 0", threshold=0.3), row("b > 0")], ValueError, "several thresholds"),
    ],
    ids=range(10),
)
def test_mistakes_in_the_rules_are_named(given, error, message):
    with pytest.raises(error, match=message):
        audit(given, stored()[0], NEW[0])


def test_mistakes_in_the_rows_are_named(monkeypatch):
    (model, batch), (X, y) = stored(), NEW
    with pytest.raises(ValueError, match="X has no rows"):
        audit(batch, model, X[:0])
    with pytest.raises(ValueError, match="one label for each of the 1,500 rows"):
        audit(batch, model, X, y[1:])
    with pytest.raises(ValueError, match="give it with all, or with none"):
        Auditor(batch, model).add(X, y).add(X)
    monkeypatch.setattr(auditing, "CELLS_AT_ONCE", 1)
    with pytest.raises(ValueError, match=r"row 1400 \(counting from 0\)"):
        audit(batch, model, X.assign(a=X.a.astype(object).mask(X.index == 1400, "high")))


def test_a_stored_threshold_is_honoured():
    (X, y), new = TRAIN, NEW[0]
    model = forest(X, y == 2)
    batch = AdaWHIPS(model, threshold=0.2).fit(X).explain(new[:20])
    risk = model.predict_proba(new)[:, 1]
    for result, cut in [
        (
            audit(
                batch.to_frame().assign(model_fingerprint=batch.provenance.model_fingerprint),
                model,
                new,
            ),
            0.2,
        ),
        (audit(batch.to_json(), model, new), 0.2),
        (audit(batch, model, new, threshold=0.7), 0.7),
    ]:
        assert (result.classes[1].n_rows, result.same_model) == ((risk >= cut).sum(), True)
        assert ("another threshold (0.2)" in str(result)) == (cut != 0.2)


@pytest.mark.parametrize("stand_in", [False, True])
def test_rows_may_lack_only_a_column_that_the_pipeline_drops(stand_in):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"p{i}" for i in range(200)], "a": rng.random(200), "b": 1.0})
    last = LogisticRegression(C=99) if stand_in else DecisionTreeClassifier()
    model = make_pipeline(make_column_transformer((SimpleImputer(), ["a", "b"])), last)
    batch = AdaWHIPS(model.fit(X, X.a > 0.7), search="greedy").fit(X).explain(X[:20])
    if not stand_in:  # which cannot tell a dropped column from one of gaps
        assert str(audit(batch, model, X[["a", "b"]])) == str(audit(batch, model, X))
    with pytest.raises(ValueError, match=r"lacks the columns.*'b'"):
        audit(batch, model, X[["id", "a"]])
