"""Time against size, and peak memory, each measured in a process of its own."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from adawhips import AdaWHIPS

from .cases import CACHE, Case, cached
from .conftest import frames

# Prints the resident GB before `fit`, and the peak from then on.
FIT = """
import pickle, re, sys, time
import numpy as np
from adawhips import AdaWHIPS

def gigabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e9

model, X = pickle.load(open(sys.argv[1], "rb")), np.load(sys.argv[2])
open("/proc/self/clear_refs", "w").write("5")
before, start = gigabytes("VmRSS"), time.perf_counter()
batch = AdaWHIPS(model).fit(X).explain(X[:100])
print(before, gigabytes("VmHWM"), time.perf_counter() - start)
assert (batch.predictions == model.predict(X[:100])).all()
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads memory figures from /proc")


@pytest.fixture(scope="module")
def case(request):
    found = frames(request.config.getoption("--data"))
    name = next((name for name in ("thyroid", "digits") if name in found), min(found))
    return Case(name, found[name])


def mixed(X, n_rows, seed=0):
    """Rows that each mix two of X. Unlike `bulk_rows` they may repeat, but they are quick."""
    rng = np.random.default_rng(seed)
    first, second = X[rng.integers(len(X), size=(2, n_rows))]
    return np.where(rng.random(first.shape, dtype=np.float32) < 0.5, first, second)


@pytest.mark.parametrize("n", [10_000, 100_000])
def test_ten_times_the_rows(race, report, case, n):
    few, many = mixed(case.X_train, n), mixed(case.X_train, 10 * n)
    rows = mixed(case.X_test, 10_000, seed=1)
    standard, small, large = (AdaWHIPS(case.model).fit(X) for X in (case.X_train, few, many))
    times = race(
        *(lambda X=X: AdaWHIPS(case.model).fit(X) for X in (few, many)),
        *(lambda explainer=explainer: explainer.explain(rows) for explainer in (small, large)),
        *(lambda X=X: standard.explain(X) for X in (few, many)),
        rounds=3,
    )
    names = "fit (< 12)", "explain, by reference rows (< 12)", "explain, by its rows (< 12)"
    report(
        f"{n:,} to {10 * n:,}", dict(zip(names, np.divide(times[1::2], times[::2]), strict=True))
    )


def measured_fit(model_path, X, folder):
    np.save(folder / "X.npy", X)
    printed = subprocess.check_output([sys.executable, "-c", FIT, model_path, folder / "X.npy"])
    before, peak, seconds = map(float, printed.split())
    return {"process, GB": peak, "beyond model and data, GB": peak - before, "seconds": seconds}


@linux
def test_memory_of_a_million_reference_rows(report, case, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(case.model))
    report(
        f"{case.name} (process < 1.5)",
        measured_fit(tmp_path / "model", mixed(case.X_train, 10**6), tmp_path),
    )


@linux
def test_memory_of_a_deep_forest(report, tmp_path):
    X, y = make_classification(100_000, 20, n_informative=10, flip_y=0.1, random_state=0)
    path = CACHE / "models" / "deep-forest.pkl"
    forest = cached(path, lambda: RandomForestClassifier(300, n_jobs=-1, random_state=0).fit(X, y))
    nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    report(f"{nodes:,} nodes (beyond < 2)", measured_fit(path, X, tmp_path))
