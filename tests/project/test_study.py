"""The study in benchmarks/: its statistics, its scorer, and that it resumes."""

import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import KFold, cross_val_score

from adawhips import AdaWHIPS
from benchmarks.cases import Case, bulk_rows, cached, load
from benchmarks.study import methods, peer_worker, peers, significance, tables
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
    a, b = pd.Series([-1, 2, 3, 4, 5, 0]), pd.Series([0] * 6)
    assert significance.wilcoxon(a, b) == pytest.approx((1, 4 / 32))
    assert significance.wilcoxon(b, a) == pytest.approx((-1, 4 / 32))
    assert significance.wilcoxon(a, a) == (0, 1)


def test_leave_one_out_by_hand():
    X, labels = np.arange(6.0)[:, None], np.array(list("aabacc"))
    rules = [
        from_terms(0, [(0, "<=", 4), (0, "<=", 3)], X, 0),  # rows 1 to 3, of which two are a
        from_terms(2, [(0, ">", 1), (0, "<=", 2)], X, 0),  # its own row alone
        from_terms(4, [], X, 0),
        from_terms(5, [(0, "!=", 0), (0, "!=", 1)], X, 0),
    ]
    scores = leave_one_out(rules, labels, 3)
    assert scores.coverage.tolist() == [3 / 5, 0, 1, 3 / 5]
    assert scores.precision.tolist() == [2 / 3, 0, 1 / 5, 1 / 3]
    assert scores.stability.tolist() == [3 / 7, 1 / 4, 2 / 9, 2 / 7]
    assert scores.terms.tolist() == [1, 2, 0, 2]
    assert scores["over-fitted"].tolist() == [False, True, False, False]


def test_scores_equal_the_packages_own(case):
    _, scores = methods.evaluate(case, 1000, 0)
    batch = AdaWHIPS(case.model).fit(case.X_train).explain(case.X_test)
    figures = batch.evaluate(case.X_test, leave_one_out=True)
    for measure in tables.MEASURES:
        ours = scores[scores.method == "greedy"][measure]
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


def test_peers_get_categories_that_lead_back_to_the_models_columns(case):
    coded = peers.code(case)
    assert coded.n_levels == {0: 3, 2: 2}
    for rows, X in ((coded.train, case.X_train), (coded.test, case.X_test)):
        np.testing.assert_array_equal(peer_worker.one_hot(rows, coded.source, coded.level), X)


@pytest.mark.skipif(sys.platform == "win32", reason="the CPU timer is POSIX")
def test_a_peer_that_hangs_or_fails_is_recorded():
    def hang(x):
        while True:
            pass

    assert peer_worker.answer(hang, 0, 0.02)["status"] == "time-out"
    assert "ZeroDivisionError" in peer_worker.answer(lambda x: 1 / x, 0, 9)["error"]
    assert peer_worker.answer(lambda x: [(0, ">", x)], 1, 9)["terms"] == [(0, ">", 1)]


def test_peers_take_turns_and_resume(frame, tmp_path):
    cases, asked = [Case(name, frame, cache=tmp_path) for name in "ab"], []

    def ask(peer, case, row, timeout):
        asked.append(f"{case.name}{row}")
        if len(asked) == 4:
            raise KeyboardInterrupt
        if case.name == "b" and timeout < 5:
            return {"status": "time-out", "timeout": timeout, "seconds": timeout}
        return {"status": "done", "terms": [], "seconds": 1}

    def run(timeout):
        peers.run(ask, ["LORE"], cases, rows=3, budget=8, timeout=timeout)

    with pytest.raises(KeyboardInterrupt):
        run(4)
    run(4)
    run(4)
    assert asked == ["a0", "b0", "a1", "b1", "b1", "a2"]  # b has spent its budget
    run(5)
    assert asked[6:] == ["b0", "b1", "b2"]
    assert [answer["status"] for answer in peers.answers("LORE", cases[1])] == ["done"] * 3


def test_methods_are_compared_on_the_rows_that_a_peer_finished(case):
    def ask(peer, case, row, timeout):
        pain = peers.code(case).test[row, 0]
        return {"status": ("done", "error")[row % 2], "terms": [(0, "==", pain)], "seconds": 1}

    peers.run(ask, ["Anchors"], [case], rows=3, budget=9, timeout=9)
    facts, scores = methods.evaluate(case, 10, 0)
    assert facts["Anchors"] == Counter(done=2, error=1)
    same = tables.same_rows(scores, "Anchors")
    assert [list(rows) for _, rows in same.groupby("method").row] == [[0, 2]] * 4
    alike = [(case.test.pain == case.test.pain.iloc[row]).sum() - 1 for row in (0, 2)]
    assert same[same.method == "Anchors"].coverage.tolist() == [m / 59 for m in alike]


def test_ratios_weigh_cases_equally_on_the_peers_rows():
    lines = [
        ("a", 0, "beam", 0.2),
        ("a", 1, "beam", 0.4),
        ("a", 2, "beam", 0.9),  # Anchors did not run this one
        ("b", 0, "beam", 0.6),
        ("a", 0, "Anchors", 0.1),
        ("a", 1, "Anchors", 0.1),
        ("b", 0, "Anchors", 0.2),
    ]
    scores = pd.DataFrame(lines, columns=["data", "row", "method", "coverage"])
    scores = scores.assign(algorithm="SAMME", **dict.fromkeys(tables.FIGURES[1:], scores.coverage))
    (line,) = tables.ratios(scores)
    assert (line["coverage"], line["precision"]) == ("3.00x", "+0.300")  # 0.45 against 0.15


def test_the_command_writes_its_results_and_refreshes_a_page(frame, tmp_path):
    frame.to_csv(tmp_path / "toy.csv", index=False)
    page, other = tmp_path / "page.md", "<!-- full/models -->\nkept\n<!-- end -->\n"
    page.write_text(f"<!-- 5/models -->\nstale\n<!-- end -->\n{other}")
    paths = ["--data", str(tmp_path), "--cache", str(tmp_path), "--page", str(page)]
    main([*paths, "--trees", "5", "--rows", "20"])
    scores = pd.read_csv(tmp_path / "results" / "5" / "scores.csv")
    assert Counter(scores.method) == {"greedy": 40, "beam": 40, "surrogate": 40, "reference": 6}
    text = page.read_text(encoding="utf-8")
    assert "| SAMME.R | toy | 5 |" in text
    assert "stale" not in text
    assert text.endswith(other)
    assert (tmp_path / "img" / "study-5.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--rows", "0"], "at least 1"), (["--page", "none.md"], "not a file"), ([], "Found no")],
)
def test_the_command_refuses_bad_input(arguments, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--data", str(tmp_path), *arguments])
    assert message in capsys.readouterr().err
