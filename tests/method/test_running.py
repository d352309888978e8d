"""Same input, same rule, however it is run; and calls that can be stopped, shared and forked."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from core_cases import assert_recounts, boosted, data
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from adawhips import AdaWHIPS, _core
from adawhips._models import sweep
from adawhips._runtime import chunks

SETUP = """
import os, numpy as np
from core_cases import boosted, data
from adawhips import AdaWHIPS
X, y = data(2000)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def script(text, setup=SETUP):
    return subprocess.Popen(
        [sys.executable, "-c", setup + textwrap.dedent(text)],
        cwd=Path(__file__).parents[1] / "support",
        stdout=subprocess.PIPE,
        text=True,
    )


@pytest.fixture(scope="module", params=["greedy", "beam"])
def case(request):
    X, y = data(2300, 3)
    explainer = AdaWHIPS(boosted(X[:500], y[:500]), search=request.param, n_bootstraps=5, n_jobs=1)
    explainer.fit(X[:1700], y[:1700], X_holdout=X[1700:2000])
    return explainer, X[2000:], list(explainer.explain(X[2000:]))


@pytest.mark.parametrize("path", _core.CPU_PATHS)
def test_every_cpu_path(case, path):
    explainer, rows, expected = case
    _core.use_cpu_path(path)
    try:
        assert list(explainer.explain(rows)) == expected
    finally:
        _core.use_cpu_path(_core.CPU_PATHS[-1])


@pytest.mark.parametrize("n_jobs", [2, 3, -1, None, 10**6])
def test_any_thread_count(case, n_jobs):
    explainer, rows, expected = copy.copy(case[0]), *case[1:]
    explainer.n_jobs = n_jobs
    assert list(explainer.explain(rows)) == expected


def test_alone_or_in_any_batch(case):
    explainer, rows, expected = case
    backwards = explainer.explain(rows[::-1])[::-1]
    for x, one, other in zip(rows, expected, backwards, strict=True):
        assert explainer.explain_instance(x) == replace(one, index=None)
        assert replace(other, index=one.index) == one


def test_threads_share_one_explainer(case):
    explainer, rows, expected = case
    with ThreadPoolExecutor(4) as pool:
        assert all(list(batch) == expected for batch in pool.map(explainer.explain, [rows] * 12))


def test_pickle_joblib_and_deepcopy(case, tmp_path):
    explainer, rows, expected = case
    joblib.dump(explainer, tmp_path / "saved")
    for restored in (
        pickle.loads(pickle.dumps(explainer)),
        joblib.load(tmp_path / "saved"),
        joblib.load(tmp_path / "saved", mmap_mode="r"),
        copy.deepcopy(explainer),
    ):
        assert list(restored.explain(rows)) == expected


def test_threadpoolctl_limits_the_default():
    with threadpool_limits(1):
        assert chunks.n_threads(None) == 1


def test_progress_is_silent_unless_watched_or_asked_for(case, capsys, monkeypatch):
    explainer, rows, _ = case
    monkeypatch.setattr(chunks, "BAR_AFTER_SECONDS", 0)
    explainer.explain(rows)
    assert capsys.readouterr().err == ""
    explainer.explain(rows, progress=True)
    assert "300/300" in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    explainer.explain(rows)
    assert "300/300" in capsys.readouterr().err
    explainer.explain(rows, progress=False)
    assert capsys.readouterr().err == ""


@posix
@pytest.mark.slow
def test_forked_child_does_not_hang():
    child = script("""
        import signal
        explainer = AdaWHIPS(boosted(X, y), n_jobs=2).fit(X)
        texts = explainer.explain(X).rule_texts()
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(explainer.fit(X).explain(X).rule_texts() != texts)
        print(os.wait()[1])
    """)
    assert child.communicate(timeout=120)[0] == "0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a forked process")
@pytest.mark.slow
def test_import_after_a_fork_uses_one_thread():
    child = script(
        """
        if os.fork() == 0:
            from adawhips._runtime import chunks
            print(chunks.n_threads(2), flush=True)
            os._exit(0)
        os.wait()
        """,
        setup="import os\n",
    )
    assert child.communicate(timeout=120)[0] == "1\n"


@posix
@pytest.mark.slow
def test_ctrl_c_stops_a_long_call():
    """Timed by the process's own CPU clock, which a busy machine does not advance."""
    child = script("""
        import signal, time
        options = {"search": "greedy", "n_bootstraps": 2000, "top_fraction": 1, "n_jobs": 1}
        explainer = AdaWHIPS(boosted(X, y), **options).fit(X)
        before, rows = explainer.explain(X[:20]).rule_texts(), np.tile(X, (500, 1))
        signal.signal(signal.SIGPROF, signal.default_int_handler)  # the handler of Ctrl-C
        signal.setitimer(signal.ITIMER_PROF, 0.5)
        sent = time.process_time() + 0.5
        try:
            explainer.explain(rows)
        except KeyboardInterrupt:
            print(time.process_time() - sent, explainer.explain(X[:20]).rule_texts() == before)
    """)
    delay, still_works = child.communicate(timeout=120)[0].split()
    assert float(delay) < 1
    assert still_works == "True"


def test_later_changes_to_the_users_arrays_change_nothing():
    X, y = data()
    rows = X[:100].copy()
    explainer = AdaWHIPS(boosted(X, y)).fit(X)
    batch = explainer.explain(rows)
    summary, rule = str(batch.summary()), batch[0].rule
    X[:], rows[:] = 0, 0
    assert str(batch.summary()) == summary
    assert explainer.score_rule(rule, batch[0].prediction).reference == batch[0].reference


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_remembered_counts_on_many_reference_rows(search):
    X, y = data(40_000, 3, decimals=0)
    X[:, :2][np.random.default_rng(0).random((len(X), 2)) < 0.1] = np.nan
    model = RandomForestClassifier(10, max_depth=5, random_state=0).fit(X[:2000], y[:2000])
    explainer = AdaWHIPS(model, search=search, top_fraction=1, n_jobs=1).fit(X)
    labels = model.predict(X)
    for x, one in zip(X[380:400], explainer.explain(X[:400])[380:], strict=True):
        assert explainer.explain_instance(x) == replace(one, index=None)  # with nothing remembered
        assert_recounts(one, x, X, labels)


def test_an_explainer_saved_in_format_1_still_opens():
    """The example in docs/method.md, less its model, which only its own scikit-learn can load."""
    explainer = pickle.loads((Path(__file__).parents[1] / "saved/explainer_v1.pickle").read_bytes())
    one = explainer.explain_instance([80, 35])
    assert (str(one.rule), one.prediction) == ("bmi > 30 AND age > 65", "high")
    assert (one.n_covered, one.outcome_rate, one.holdout.n_covered) == (20, 1, 2)


@pytest.mark.parametrize("by_sweep", [False, True])
@pytest.mark.parametrize("max_leaves", [2, 3, 17, 129, 256, 257, None])
def test_both_walks_reach_scikit_learns_leaves(monkeypatch, by_sweep, max_leaves):
    monkeypatch.setattr(sweep, "pays", lambda *costs: by_sweep)
    rng = np.random.default_rng(0)  # noise, for full trees and over 255 cuts on a column
    X, y = rng.normal(size=(1500, 3)), rng.integers(3, size=1500)
    X[rng.random(X.shape) < 0.05] = np.nan
    model = RandomForestClassifier(11, max_leaf_nodes=max_leaves, random_state=0).fit(X, y)
    assert max_leaves in (None, model.estimators_[0].get_n_leaves())
    predictor = AdaWHIPS(model).fit(X)._fitted.predictor
    nodes = predictor.forest.node_of_leaf[predictor.forest.walk(X[:1499], 2, True)[3]]
    assert (nodes - predictor.reading.ensemble.starts[:-1] == model.apply(X[:1499])).all()
