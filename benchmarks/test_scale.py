"""Time against size, and peak memory, each measured in a process of its own."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from adawhips import AdaWHIPS

from .cases import CACHE, Case, bulk_rows, cached
from .conftest import frames
from .test_operations import Shape, made_up, model_for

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


def test_a_million_reference_rows(race, report, case):
    rows = bulk_rows(case.X_test, 10_000)
    few, many = (AdaWHIPS(case.model).fit(mixed(case.X_train, n)) for n in (5_000, 10**6))
    large, small = race(lambda: many.explain(rows), lambda: few.explain(rows))
    report(case.name, {"explain, against 5,000 reference rows (< 2)": large / small})


def test_ten_times_the_classes(race, report):
    def explaining(n_classes):
        shape = Shape(classes=n_classes)
        explainer = AdaWHIPS(model_for(shape)).fit(made_up(shape, 5_000, 2)[0])
        return partial(explainer.explain, made_up(shape, 5_000, 3)[0])

    many, few = race(explaining(200), explaining(20), rounds=3)
    report("20 to 200", {"explain (< 10)": many / few, "us a row, with 200": many / 5_000 * 1e6})


def target_encoded(n_levels):
    """A forest on a dose and on a code with many levels, both of which matter."""
    rng = np.random.default_rng(0)
    code, dose = rng.integers(n_levels, size=40_000), rng.normal(size=40_000).round(2)
    X = pd.DataFrame({"code": np.char.add("c", code.astype(str)), "dose": dose})
    y = dose + rng.normal(size=n_levels)[code] + rng.normal(size=len(X)) / 2 > 1
    front = make_column_transformer((TargetEncoder(), ["code"]), remainder="passthrough")
    model = make_pipeline(front, RandomForestClassifier(30, max_depth=5, random_state=0))
    return AdaWHIPS(model.fit(X, y)).fit(X), X[:2000]


def test_ten_times_the_levels(race, report):
    cases = [target_encoded(10_000), target_encoded(1_000)]
    many, few = race(*(lambda e=e, X=X: e.explain(X).to_frame() for e, X in cases), rounds=3)
    batch = cases[0][0].explain(cases[0][1])
    figures = {
        "explain and to_frame (< 10)": many / few,
        "longest rule, characters": max(map(len, batch.rule_texts())),
        "JSON of 2,000 rows, MB": len(batch.to_json()) / 1e6,
    }
    report("1,000 to 10,000", figures)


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
