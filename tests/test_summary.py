import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_cases import cohort, explained, explainer
from sklearn.ensemble import RandomForestClassifier

from adawhips import AdaWHIPS
from adawhips import summary as summary_module
from adawhips.summary import summarize


def check(summary, batch, X, rows, max_rules=5):
    """Recount all of a summary from Explanation objects and Rule.covers."""
    everyone, in_group = list(batch), np.isin(np.arange(len(X)), rows)
    covers = {rule: rule.covers(X) & in_group for rule in {everyone[i].rule for i in rows}}

    def uses(rows):
        return Counter(f for i in rows for f in {term.feature for term in everyone[i].rule.terms})

    assert summary.rows.tolist() == list(rows)
    assert summary.features == uses(rows)
    assert [part.prediction for part in summary.classes] == sorted(set(batch.predictions[rows]))
    for part in summary.classes:
        in_class = in_group & (batch.predictions == part.prediction)
        own = np.flatnonzero(in_class)
        given = Counter(everyone[i].rule for i in own)
        weak_rows = [i for i in own if everyone[i].status != "reached"]
        weak = Counter(everyone[i].rule for i in weak_rows)
        assert (part.n_rows, part.class_name) == (len(own), everyone[own[0]].class_name)
        assert part.features == uses(own)
        assert list(part.features.values()) == sorted(part.features.values(), reverse=True)
        assert (part.weak_rows.tolist(), part.n_weak_rules) == (weak_rows, len(weak))
        assert [weak[listed.rule] for listed in part.weak_rules] == [
            n for _, n in weak.most_common(5)
        ]
        left = in_class.copy()
        for listed in part.rules:
            worth = {
                r: (covers[r] & left).sum() * (1 if r in weak else 4) for r in given if r.terms
            }
            best = [rule for rule in worth if worth[rule] == max(worth.values())]
            assert listed.rule in best
            assert listed.weak == all(rule in weak for rule in best)
            covered = covers[listed.rule]
            assert listed.n_covered == covered.sum()
            assert listed.n_agreeing == (covered & in_class).sum()
            assert listed.n_new == (covered & left).sum() > 0
            left &= ~covered
        for listed in part.rules + part.weak_rules:
            example = next(everyone[i] for i in own if everyone[i].rule == listed.rule)
            assert (listed.reference, listed.holdout) == (example.reference, example.holdout)
            assert listed.n_explained == given[listed.rule]
        assert part.left_over.tolist() == np.flatnonzero(left).tolist()
        assert len(part.rules) <= max_rules
        assert len(part.rules) == max_rules or not left.any()


@pytest.mark.parametrize(("n", "max_rules"), [(1, 5), (63, 1), (64, 5), (65, 99), (321, 5)])
def test_against_a_recount(n, max_rules):
    batch = explained(n)
    check(summarize(batch, max_rules=max_rules), batch, cohort(n), np.arange(n), max_rules)


def test_a_selection_is_counted_on_its_own_rows():
    rows = np.random.default_rng(0).integers(0, 321, 130)
    batch = explained()[rows]
    check(batch.summary(), batch, cohort().iloc[rows], np.arange(130))


@pytest.mark.parametrize("by_name", [True, False])
def test_subgroups_against_a_recount(by_name):
    X, batch = cohort(), explained()
    summary = batch.summary(by="site" if by_name else X.site.to_numpy())
    assert len(summary.subgroups) == 3
    for group in summary.subgroups:
        members = X.site.isna() if group.subgroup is None else X.site == group.subgroup
        check(group, batch, X, np.flatnonzero(members))
    assert summary.to_dict()["classes"] == batch.summary().to_dict()["classes"]


def test_only_the_most_frequent_rules_are_tried(monkeypatch):
    monkeypatch.setattr(summary_module, "MAX_CANDIDATES", 1)
    monkeypatch.setattr(summary_module, "MIN_CANDIDATES", 1)
    batch = explained()
    for part in summarize(batch).classes:
        given = Counter(e.rule for e in batch if e.prediction == part.prediction)
        assert [given[listed.rule] for listed in part.rules] == [max(given.values())]


def test_text_and_dict():
    summary = explained().summary(by="site")
    top = summary.classes[0].rules[0]
    assert f"  1. {top.rule}" in str(summary)
    assert f"({top.holdout.n_agreeing} of {top.holdout.n_covered} holdout cases)" in str(summary)
    assert "== (missing): " in str(summary)
    data = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    assert type(top.rule).from_dict(data["classes"][0]["rules"][0]["rule"]) == top.rule
    assert sum(group["n_rows"] for group in data["subgroups"]) == data["n_rows"] == 321


def test_an_empty_batch():
    assert str(explained()[:0].summary(by="site")) == "0 cases, 0 with a weak rule or none"


def test_a_loaded_batch_has_all_but_the_cover():
    batch = explained()
    loaded = type(batch).from_json(batch.to_json())
    with pytest.raises(ValueError, match="rows"):
        summarize(loaded)
    assert summarize(loaded, max_rules=0).to_dict() == summarize(batch, max_rules=0).to_dict()


def test_mistakes_are_named():
    batch = explainer().explain(cohort(1001))
    with pytest.raises(ValueError, match="1,001 distinct values; expected at most 1,000"):
        batch.summary(by="secret")
    for wrong in (-1, 2.5, None):
        with pytest.raises(ValueError, match="expected a whole number"):
            summarize(batch, max_rules=wrong)


def test_a_rule_without_terms_covers_nobody():
    X = np.ones((50, 2))  # nothing to split on
    model = RandomForestClassifier(3, random_state=0).fit(X, [0] * 40 + [1] * 10)
    (part,) = AdaWHIPS(model).fit(X).explain(X).summary().classes
    assert (part.rules, len(part.left_over), part.features) == ((), 50, {})
    assert part.n_usual == 50
    assert [(weak.status, weak.n_explained) for weak in part.weak_rules] == [("no_terms", 50)]


def test_rules_that_differ_only_in_order_are_one():
    X = pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]] * 30, columns=["a", "b"])
    model = RandomForestClassifier(3, random_state=0).fit(X, X.a & X.b)
    batch = AdaWHIPS(model).fit(X).explain(X.iloc[[3, 7]])
    catalogue = batch._catalogue
    turned = replace(catalogue, term_ids=catalogue.term_ids[::-1], rule_of_row=np.zeros(1, int))
    batch._catalogue = type(catalogue).concat(
        [replace(catalogue, rule_of_row=np.zeros(1, int)), turned]
    )
    assert len(set(batch.rule_texts())) == 2
    assert [listed.n_explained for listed in batch.summary().classes[0].rules] == [2]
