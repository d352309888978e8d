"""`Explanations`, `score_rule` and `examples`, against recounts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from core_cases import boosted, data
from scipy.stats import binomtest

from adawhips import AdaWHIPS, Explanations, Rule

X, Y = data(1000, 3)
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(1000) * 7)
TRAIN, HOLDOUT, TEST = FRAME[:600], FRAME[600:850], FRAME[850:]


@pytest.fixture(scope="module")
def explainer():
    model = boosted(TRAIN, Y[:600])
    return AdaWHIPS(model, top_fraction=1).fit(
        TRAIN, Y[:600], X_holdout=HOLDOUT, y_holdout=Y[600:850]
    )


@pytest.fixture(scope="module")
def batch(explainer):
    return explainer.explain(TEST)


def test_arrays_frame_and_objects_agree(batch):
    frame = batch.to_frame()
    assert frame.index.equals(TEST.index)
    assert any(" < " in text for text in frame.rule)  # an interval
    for row, one in zip(frame.itertuples(), batch, strict=True):
        assert (row.Index, row.rule, row.n_terms) == (one.index, str(one.rule), len(one.rule.terms))
        for name in (
            "prediction",
            "precision",
            "coverage",
            "stability",
            "prior",
            "margin",
            "status",
        ):
            assert getattr(row, name) == getattr(one, name)
        assert (row.outcome_rate, row.holdout_precision) == (
            one.outcome_rate,
            one.holdout.precision,
        )
    for name in ("precision", "coverage", "stability", "n_terms"):
        assert (getattr(batch, name) == frame[name]).all()
    assert (batch.holdout.coverage == frame.holdout_coverage).all()


def test_holdout_and_outcomes_equal_a_recount(explainer, batch):
    labels = explainer.model.predict(HOLDOUT)
    for one, row in zip(batch[:40], batch[:40].to_frame().itertuples(), strict=True):
        covered = one.rule.covers(HOLDOUT)
        n = (labels[covered] == one.prediction).sum()
        assert (one.holdout.n_covered, one.holdout.n_agreeing) == (covered.sum(), n)
        assert one.holdout.n_observed == (Y[600:850][covered] == one.prediction).sum()
        assert one.reference.n_observed == (Y[:600][one.rule.covers(TRAIN)] == one.prediction).sum()
        if covered.any():
            interval = binomtest(n, covered.sum()).proportion_ci()
            assert (row.holdout_precision_low, row.holdout_precision_high) == pytest.approx(
                interval
            )


@pytest.mark.parametrize("leave_one_out", [False, True])
def test_evaluate_equals_a_recount(explainer, batch, leave_one_out):
    labels, scores = (
        explainer.model.predict(TEST),
        batch[:60].evaluate(TEST, leave_one_out=leave_one_out),
    )
    for i, one in enumerate(batch[:60]):
        others = np.arange(len(TEST)) != (i if leave_one_out else -1)
        covered = one.rule.covers(TEST) & others
        m, n = covered.sum(), (labels[covered] == one.prediction).sum()
        assert (scores.n_covered[i], scores.coverage[i]) == (m, m / others.sum())
        assert scores.precision[i] == (n / m if m else 0)
        assert scores.stability[i] == ((n + 1) / (m + 4) if leave_one_out else n / (m + 3))


def test_leave_one_out_finds_the_rows_anywhere_or_refuses(batch):
    whole = batch.evaluate(TEST, leave_one_out=True).n_covered
    assert (batch[50:70].evaluate(TEST[::-1], leave_one_out=True).n_covered == whole[50:70]).all()
    with pytest.raises(ValueError, match="leave_one_out needs"):
        batch.evaluate(HOLDOUT, leave_one_out=True)


def test_indexing(batch):
    every = list(batch)
    assert batch[-1] == every[-1]
    assert list(batch[10:3:-2]) == every[10:3:-2]
    assert list(batch[[5, 0]]) == [every[5], every[0]]
    assert list(batch[batch.n_terms > 2]) == [one for one in every if len(one.rule.terms) > 2]
    with pytest.raises(IndexError, match="150"):
        batch[150]


def test_concat(explainer, batch):
    joined = Explanations.concat([explainer.explain(TEST[:40]), explainer.explain(TEST[40:])])
    assert list(joined) == list(batch)
    assert str(joined.summary()) == str(batch.summary())


def test_polars_in_polars_out(explainer, batch):
    frame = explainer.explain(pl.from_pandas(TEST)).to_frame()
    assert isinstance(frame, pl.DataFrame)
    assert frame["rule"].to_list() == batch.rule_texts()


def test_json_and_pickle_round_trip(batch):
    loaded = Explanations.from_json(batch.to_json())
    assert list(loaded) == list(pickle.loads(pickle.dumps(batch))) == list(batch)
    assert loaded.to_json() == batch.to_json()
    assert loaded.to_frame().reset_index(drop=True).equals(batch.to_frame().reset_index(drop=True))
    with pytest.raises(ValueError, match="read from JSON"):
        loaded.evaluate(TEST)


def test_a_pickled_batch_holds_no_reference_row(explainer):
    train = TRAIN.assign(a=TRAIN.a + np.pi / 1000)
    saved = pickle.dumps(AdaWHIPS(explainer.model).fit(train).explain(TEST))
    assert not any(np.float64(value).tobytes() in saved for value in train.a)


def test_fingerprints_follow_the_model_and_the_rows(explainer, batch):
    def made(model, rows):
        return AdaWHIPS(model).fit(rows).explain(TEST).provenance

    own, same = batch.provenance, made(explainer.model, TRAIN[list("fedcba")])
    assert (own.model_fingerprint, own.reference_fingerprint) == (
        same.model_fingerprint,
        same.reference_fingerprint,
    )
    assert made(explainer.model, TRAIN[1:]).reference_fingerprint != own.reference_fingerprint
    assert made(boosted(TRAIN, Y[:600], depth=2), TRAIN).model_fingerprint != own.model_fingerprint


def test_score_rule(explainer, batch):
    for one in batch[:20]:
        scored = explainer.score_rule(str(one.rule), one.prediction)
        for name in ("rule", "reference", "holdout", "counterfactuals", "status"):
            assert getattr(scored, name) == getattr(one, name)
    typed = explainer.score_rule("a >= 0 and b < 1", 1)
    assert typed.n_covered == ((TRAIN.a >= 0) & (TRAIN.b < 1)).sum()
    assert explainer.score_rule("a > 99", 1).status == "no_coverage"
    assert explainer.score_rule(Rule(()), 1).precision == typed.prior
    with pytest.raises(ValueError, match="'z', which is not one of the model's features"):
        explainer.score_rule("z > 0", 1)
    with pytest.raises(ValueError, match="not one of the model's classes"):
        explainer.score_rule("a > 0", "sick")


def test_examples(explainer):
    labels = explainer.model.predict(TRAIN)
    for _, x in TEST[:10].iterrows():
        found = explainer.examples(x, n=2)
        rule, agrees = found.explanation.rule, labels == found.explanation.prediction
        distance = ((TRAIN - x).abs() / (TRAIN.max() - TRAIN.min())).clip(upper=1).mean(axis=1)
        assert [e.index for e in found.agreeing] == [
            *distance[rule.covers(TRAIN) & agrees].nsmallest(2).index
        ]
        assert [e.index for e in found.disagreeing] == [
            *distance[rule.covers(TRAIN) & ~agrees].nsmallest(2).index
        ]
        for at, (term, example) in enumerate(zip(rule.terms, found.across, strict=True)):
            others = Rule(rule.terms[:at] + rule.terms[at + 1 :]).covers(TRAIN)
            assert example.index == distance[others & ~term.covers(TRAIN) & ~agrees].idxmin()
            assert example.values == TRAIN.loc[example.index].to_dict()
