"""The study in benchmarks/: its statistics, its scorer, and that it resumes."""

import os
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS
from benchmarks.cases import Case, bulk_rows, cached, load
from benchmarks.study import anchors, methods, significance, tables
from benchmarks.study.__main__ import main
from benchmarks.study.scoring import from_terms, leave_one_out
from benchmarks.study.selection import tune


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "pain": rng.choice(["None", "mild", "N/A"], 200),
            "age": rng.uniform(20, 90, 200).round(1),
            "smoker": rng.integers(2, size=200),
        }
    )
    risk = frame.age + 20 * (frame.pain == "mild") + 10 * frame.smoker + rng.normal(0, 10, 200)
    return frame.assign(target=np.where(risk > 65, "ill", "well"))


@pytest.fixture
def case(frame, tmp_path):
    return Case("toy", frame, n_estimators=10, cache=tmp_path)


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="the CPU timer is POSIX")


def test_friedman_and_post_hoc_by_hand():
    # Mean ranks 1.25, 2, 2.75: chi2 = 4 x (13.125 - 12) = 4.5, and F = 3 x 4.5 / (8 - 4.5).
    scores = pd.DataFrame([[3, 2, 1], [3, 2, 1], [3, 1, 2], [2, 3, 1]], columns=list("abc"))
    assert significance.mean_ranks(scores).tolist() == [1.25, 2, 2.75]
    # With 2 and 6 degrees of freedom the tail of F is (1 + F / 3) ** -3.
    assert significance.friedman(scores) == pytest.approx((27 / 7, (7 / 16) ** 3))
    # z = 1.5 / sqrt(12 / 24), whose two tails hold 0.033895, for each of three pairs.
    assert significance.post_hoc(scores, "a", "c") == pytest.approx((2.12132, 0.101685), abs=1e-5)
    assert significance.post_hoc(scores, "c", "a")[0] < 0


def test_friedman_is_scipys_chi_square_in_f_form():
    scores = pd.DataFrame(np.random.default_rng(0).random((30, 5)) + np.arange(5) / 10)
    chi2 = stats.friedmanchisquare(*scores.T.to_numpy()).statistic
    assert significance.friedman(scores)[0] == pytest.approx(29 * chi2 / (120 - chi2))


def test_friedman_when_rows_all_agree_or_all_tie():
    assert significance.friedman(pd.DataFrame([[1, 2, 3]] * 7)) == (np.inf, 0)
    ties = pd.DataFrame([[1, 1, 1]] * 7)
    assert significance.friedman(ties) == (0, 1)
    assert significance.post_hoc(ties, 0, 1) == (0, 1)


def test_wilcoxon_by_hand():
    # Of the 32 ways to sign five ranks, two give a negative sum of at most 1. The tie is dropped.
    gains = pd.Series([-1, 2, 3, 4, 5, 0])
    assert significance.wilcoxon(gains) == pytest.approx((1, 4 / 32))
    assert significance.wilcoxon(-gains) == pytest.approx((-1, 4 / 32))
    assert significance.wilcoxon(0 * gains) == (0, 1)


def test_leave_one_out_by_hand():
    X, labels = np.arange(6.0)[:, None], np.array(list("aabacc"))
    rules = [
        from_terms(0, [(0, "<=", 4), (0, "<=", 3)], X, 0),  # rows 1 to 3, of which two are a
        from_terms(2, [(0, ">", 1), (0, "<=", 2)], X, 0),  # its own row alone
        from_terms(4, [], X, 0),
        from_terms(5, [(0, ">", 0), (0, ">", 1)], X, 0),
    ]
    scores = leave_one_out(rules, labels, 3)
    assert scores.coverage.tolist() == [3 / 5, 0, 1, 3 / 5]
    assert scores.precision.tolist() == [2 / 3, 0, 1 / 5, 1 / 3]
    assert scores.recall.tolist() == [1, 0, 1, 1]
    assert scores.kind.tolist() == ["other", "flagged", "flagged", "flagged"]
    assert scores.stability.tolist() == [3 / 7, 1 / 4, 2 / 9, 2 / 7]
    assert scores.terms.tolist() == [1, 2, 0, 1]
    assert scores["over-fitted"].tolist() == [False, True, False, False]


def test_recall_counts_the_other_rows_of_the_class():
    X, labels = np.arange(9.0)[:, None], np.array(list("bbabbaaaa"))
    (line,) = leave_one_out([from_terms(0, [(0, "<=", 2)], X, 0)], labels, 2).itertuples()
    assert (line.kind, line.precision, line.recall) == ("flagged", 1 / 2, 1 / 3)


@pytest.mark.parametrize(
    ("method", "settings"), [("default", {}), ("greedy", {"search": "greedy"})]
)
def test_scores_equal_the_packages_own(case, method, settings):
    _, scores = methods.evaluate(case, 1000, 1)
    batch = AdaWHIPS(case.model, **settings).fit(case.X_train).explain(case.X_test)
    figures = batch.evaluate(case.X_test, leave_one_out=True)
    for measure in ("coverage", "precision", "stability"):
        ours = scores[scores.method == method][measure]
        np.testing.assert_allclose(ours, getattr(figures, measure))


def test_surrogate_rules_part_the_rows_into_leaves(case):
    covers = np.array([rule.covers for rule in methods.surrogate(case, 1000)])
    leaves = np.unique(covers, axis=0)
    assert covers.diagonal().all()
    assert (leaves.sum(axis=0) == 1).all()
    assert 1 < len(leaves) <= 16


def test_load_keeps_answers_that_look_missing(frame, tmp_path):
    frame.rename(columns={"target": "outcome"}).to_csv(tmp_path / "last.csv.gz", index=False)
    frame[frame.columns[::-1]].to_csv(tmp_path / "named.csv", index=False)
    frames = load(tmp_path)
    assert list(frames) == ["last", "named"]
    for loaded in frames.values():
        assert loaded[frame.columns].to_numpy().tolist() == frame.to_numpy().tolist()


def test_the_cache_key_follows_data_and_settings(frame):
    settings = [{}, {"algorithm": "SAMME.R"}, {"n_estimators": 5}, {"depth": 2}, {"seed": 1}]
    keys = {Case("toy", frame, **setting).key for setting in settings}
    assert len(keys) == len(settings)
    assert Case("toy", frame.copy()).key in keys
    assert Case("toy", frame.assign(age=frame.age + 1)).key not in keys


def test_a_cached_value_is_computed_once(tmp_path):
    assert [cached(tmp_path / "a" / "b.pkl", lambda n=n: n) for n in (1, 2)] == [1, 1]


def test_bulk_rows_are_distinct_and_made_of_real_cells(case):
    rows = bulk_rows(case.test, 150)
    assert len(rows.drop_duplicates()) == len(rows) == 150
    assert all(rows[name].isin(case.test[name]).all() for name in rows)
    array = bulk_rows(case.X_test, 150)
    assert (np.unique(array, axis=0).shape, array.dtype) == ((150, 5), np.float32)
    with pytest.raises(ValueError, match="only 4 distinct"):
        bulk_rows(np.eye(2), 5)


def test_staged_choice_equals_fitting_each_size(case):
    def accuracy(n):
        model = case.estimator().set_params(n_estimators=n)
        folds = KFold(3, shuffle=True, random_state=case.seed)
        return cross_val_score(model, case.X_train, case.y_train, cv=folds).mean()

    accuracies = {n: accuracy(n) for n in (1, 4, 8, 16)}
    assert len(set(accuracies.values())) > 1
    chosen = tune(case, list(accuracies), 3).n_estimators
    assert accuracies[chosen] == pytest.approx(max(accuracies.values()))


def test_coded_rows_lead_back_to_the_frame_and_to_the_models_decision(case):
    coded = anchors.Coded(case.train, case.test)
    assert {j: len(levels) for j, levels in coded.levels.items()} == {0: 3, 2: 2}
    assert coded.decode(coded.test).to_numpy().tolist() == case.test.to_numpy().tolist()
    decided = case.model.classes_[anchors.quick_predict(case, coded)(coded.train)]
    np.testing.assert_array_equal(decided, case.model.predict(case.X_train))


@posix_only
def test_anchors_finds_the_rule_of_a_pipeline_on_raw_columns(case):
    pytest.importorskip("anchor.anchor_tabular")
    encoder = make_column_transformer((OneHotEncoder(), ["pain"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier())
    model.fit(case.train, np.where(case.train.pain == "mild", "ill", "well"))
    mild = (case.test.pain == "mild").to_numpy()
    (rule,) = anchors.rules(model, case.train, case.test, [mild.argmax()])
    np.testing.assert_array_equal(rule.covers, mild)


@posix_only
def test_a_row_that_hangs_or_fails_is_recorded():
    def hang(row):
        while True:
            pass

    assert anchors.answer(hang, 0, 0.02)["status"] == "time-out"
    assert "ZeroDivisionError" in anchors.answer(lambda row: 1 / row, 0)["error"]
    assert anchors.answer(lambda row: [(0, ">", row)], 1)["terms"] == [(0, ">", 1)]


def test_the_sample_takes_flagged_and_other_rows_in_turn(case):
    labels = pd.Series(case.model.predict(case.X_test))
    is_flagged = labels != labels.mode()[0]
    assert is_flagged[anchors.sample(case, 3)].tolist() == [True, False] * 3
    assert sorted(anchors.sample(case, 1000)) == list(range(60))


def test_the_cache_fills_in_turn_resumes_and_keeps_to_its_budget(frame, tmp_path, monkeypatch):
    cases, asked = [Case(name, frame, n_estimators=3, cache=tmp_path) for name in "ab"], []

    def answer(explain, row):
        asked.append(row)
        return {"status": "done", "terms": [], "seconds": 1}

    monkeypatch.setattr(anchors, "explainer", lambda coded, predict: None)
    monkeypatch.setattr(anchors, "answer", answer)
    for budget, held in ((3, [2, 1]), (3, [2, 1]), (99, [4, 4])):
        anchors.fill_cache(cases, 2, budget)
        assert [len(anchors.answers(case, 2)) for case in cases] == held
    assert asked == np.repeat(anchors.sample(cases[0], 2), 2).tolist()


def test_methods_are_compared_on_the_rows_that_anchors_finished(case, monkeypatch):
    pain = anchors.Coded(case.train, case.test).test[:, 0]
    answers = {
        row: {"status": ("done", "error")[row % 2], "terms": [(0, "==", pain[row])], "seconds": 1}
        for row in (0, 1, 2, 10)  # the last is past the rows that the others explain
    }
    monkeypatch.setattr(anchors, "answers", lambda case, n: answers)
    facts, scores = methods.evaluate(case, 10, 2)
    assert "finished 2 rows, ran out of time on 0 and failed on 1" in tables.report([facts], scores)
    same = tables.same_rows(scores, "Anchors")
    assert [list(rows) for _, rows in same.groupby("method").row] == [[0, 2]] * 4
    alike = [(case.test.pain == case.test.pain.iloc[row]).sum() - 1 for row in (0, 2)]
    assert same[same.method == "Anchors"].coverage.tolist() == [m / 59 for m in alike]


def test_tables_keep_flagged_rows_apart_and_weigh_data_sets_equally():
    lines = [
        *(("a", row, "flagged", "default", 0.5 + row / 100) for row in range(7)),
        *(("a", row, "flagged", "Anchors", 0.4) for row in range(6)),  # it lacks the last row
        ("b", 0, "flagged", "default", 0.2),
        ("b", 0, "flagged", "Anchors", 0.225),
        ("b", 1, "other", "default", 0.9),
    ]
    scores = pd.DataFrame(lines, columns=["data", "row", "kind", "method", "precision"])
    scores = scores.assign(**dict.fromkeys(tables.FIGURES[1:], scores.precision))
    assert [(line["rows"], line["precision"]) for line in tables.means(scores)[::2]] == [
        ("8 flagged", "0.365"),  # the mean of 0.53 and 0.2
        ("1 other", "0.900"),
    ]
    # The gains are 0.125 and -0.025. Six rows that all gain give p = 1 / 32; one cannot decide.
    (line,) = tables.wilcoxon_tests(scores)
    assert line["recall"] == "+0.050 (p = 1); 1 / 1 / 0"


def test_the_command_prints_its_results_and_refreshes_a_page(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "toy.csv", index=False)
    page, text = tmp_path / "page.md", "A\n<!-- results -->\n\n{}\n<!-- end of results -->\nB\n"
    page.write_text(text.format("stale"))
    paths = ["--data", str(tmp_path), "--cache", str(tmp_path / "cache"), "--page", str(page)]
    main([*paths, "--trees", "5", "--rows", "20", "--cached-only"])
    scores = pd.read_csv(tmp_path / "cache" / "scores.csv")
    assert Counter(scores.method) == {"default": 20, "greedy": 20, "surrogate": 20}
    printed = capsys.readouterr().out
    assert "| toy | 5 |" in printed
    assert page.read_text(encoding="utf-8") == text.format(printed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rows", "0"], "at least 1"),
        (["--page", "none.md"], "No such file"),
        (["--page", os.devnull], "needs the lines"),
        ([], "Found no"),
    ],
)
def test_the_command_refuses_bad_input(arguments, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--data", str(tmp_path), *arguments])
    assert message in capsys.readouterr().err
