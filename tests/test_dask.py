"""Dask frames, on the local scheduler and on two real worker processes."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


class Watched(AdaWHIPS):
    """Leaves a line in `log` for each unpickling and each call, and can hold calls at a gate."""

    log = gate = None

    def __reduce_ex__(self, protocol):
        return arrive, (self.__dict__,)

    def __copy__(self):
        return arrive(self.__dict__, event=None)

    def note(self, event):
        with open(self.log, "a") as file:
            file.write(f"{os.getpid()} {event}\n")

    def explain(self, X, **options):
        if isinstance(X, pd.DataFrame) and len(X):
            self.note(f"threads={self.n_jobs}")
            if self.gate and len(events(self.log, "threads=1")) > 4:
                self.note("waiting")
                wait_for(self.gate.exists)
        return super().explain(X, **options)


def arrive(state, event="unpickled"):
    explainer = object.__new__(Watched)
    explainer.__dict__.update(state)
    if event:
        explainer.note(event)
    return explainer


def events(log, kind):
    lines = map(str.split, log.read_text().splitlines() if log.exists() else [])
    return [int(pid) for pid, event in lines if event == kind]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 90, 1200), "dose": rng.normal(size=1200)})
    X["ward"] = rng.choice(["north", "south", "east"], len(X))
    X.index = pd.Index(np.arange(len(X)) * 3 + 7, name="patient")
    y = np.where((X.age > 60) ^ (X.ward == "east") | (X.dose > 1), "ill", "well")
    steps = make_column_transformer((OneHotEncoder(), ["ward"]), remainder=StandardScaler())
    trees = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=10, random_state=0)
    return make_pipeline(steps, trees).fit(X[:400], y[:400]), X, y


@pytest.fixture
def explainer(case, tmp_path):
    model, X, y = case
    explainer = Watched(model, n_jobs=2).fit(X[:400], y[:400], X_holdout=X[400:600])
    explainer.log = tmp_path / "log"
    return explainer


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same(found, explainer, rows):
    pd.testing.assert_frame_equal(found, AdaWHIPS.explain(explainer, rows).to_frame())


def test_result_is_lazy_and_equals_the_local_one(case, explainer):
    model, X, _ = case
    lazy = explainer.explain(dd.from_pandas(X, npartitions=5))
    assert isinstance(lazy, dd.DataFrame)
    assert not explainer.log.exists()
    found = lazy.compute(scheduler="threads")
    assert_same(found, explainer, X)
    assert found.prediction.tolist() == model.predict(X).tolist()
    assert lazy.dtypes.to_dict() == found.dtypes.to_dict()
    assert lazy.known_divisions
    assert len(events(explainer.log, "threads=1")) == 5
    assert explainer.n_jobs == 2


def test_empty_partitions_extra_columns_and_unknown_categories(case, explainer):
    X = case[1].assign(position=np.arange(1200))[["position", "ward", "dose", "age"]]
    frame = dd.from_pandas(X, npartitions=6).astype({"ward": "category"})
    lazy = explainer.explain(frame[frame.position > 700])
    assert_same(lazy.compute(scheduler="sync"), explainer, X[X.position > 700])


@pytest.mark.parametrize("imputers", [[], [SimpleImputer(strategy="most_frequent")]])
def test_missing_text_fares_as_in_pandas(case, imputers):
    # Dask turns text into a dtype whose missing value is NA, which scikit-learn does not take.
    _, X, y = case
    X = X.assign(ward=X.ward.astype(object).where(X.dose < 1))
    encoder = make_pipeline(*imputers, OneHotEncoder())
    steps = make_column_transformer((encoder, ["ward"]), remainder="passthrough")
    model = make_pipeline(steps, AdaBoostClassifier(n_estimators=10, random_state=0)).fit(X, y)
    explainer = AdaWHIPS(model).fit(X)
    assert_same(explainer.explain(dd.from_pandas(X, 3)).compute(scheduler="sync"), explainer, X)


def test_a_missing_column_is_reported_before_anything_runs(case, explainer):
    with pytest.raises(ValueError, match="dose"):
        explainer.explain(dd.from_pandas(case[1].drop(columns="dose"), npartitions=2))


def test_a_later_fit_does_not_change_a_lazy_result(case, explainer):
    X = case[1]
    expected, lazy = explainer.explain(X).to_frame(), explainer.explain(dd.from_pandas(X, 2))
    explainer.fit(X[1000:])
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), expected)


@pytest.mark.slow
def test_each_worker_unpickles_the_explainer_once(case, explainer, client):
    X = case[1]
    assert_same(client.compute(explainer.explain(dd.from_pandas(X, 40))).result(), explainer, X)
    workers = sorted(client.run(os.getpid).values())
    calls = events(explainer.log, "threads=1")
    assert (len(calls), sorted(set(calls))) == (40, workers)
    assert sorted(p for p in events(explainer.log, "unpickled") if p != os.getpid()) == workers


@pytest.mark.slow
def test_a_worker_can_die_midway(case, explainer, client, tmp_path):
    X = case[1]
    explainer.gate = tmp_path / "gate"
    workers = set(client.run(os.getpid).values())
    future = client.compute(explainer.explain(dd.from_pandas(X, 40)))
    wait_for(lambda: set(events(explainer.log, "waiting")) == workers)
    nanny = next(iter(client.cluster.workers.values()))
    assert nanny.pid in workers
    os.kill(nanny.pid, 9)  # a worker of this test's own cluster, in the middle of a task
    explainer.gate.touch()
    assert_same(future.result(timeout=120), explainer, X)
    assert len(events(explainer.log, "threads=1")) > 40  # its tasks were run again


def test_booleans_that_dask_turned_into_text_are_refused():
    frame = pd.DataFrame({"smoker": pd.Series([True, False] * 20, dtype=object)})
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(encoder, AdaBoostClassifier(random_state=0))
    explainer = AdaWHIPS(model.fit(frame, [1, 0] * 20)).fit(frame)
    with pytest.raises(ValueError, match="holds 'smoker' as text"):
        explainer.explain(dd.from_pandas(frame, npartitions=2))


def test_none_that_dask_turned_into_na_is_none_again():
    def explained(cells):
        frame = pd.DataFrame({"ward": pd.Series(cells * 10, dtype=object)})
        fill = SimpleImputer(strategy="constant", fill_value="gap")  # which fills NaN, not None
        model = make_pipeline(fill, OneHotEncoder(handle_unknown="ignore"), AdaBoostClassifier())
        model.fit(frame, [cell is None for cell in frame.ward])
        lazy = AdaWHIPS(model, search="greedy").fit(frame).explain(dd.from_pandas(frame, 2))
        return lazy.compute(scheduler="sync").prediction.tolist()

    assert explained(["ICU", None, "ER"]) == [False, True, False] * 10
    with pytest.raises(ValueError, match="tells None from NaN"):
        explained(["ICU", None, np.nan])
