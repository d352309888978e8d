"""The command as a whole process, against a script that only predicts."""

import subprocess
import sys
import time

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS

from .cases import Case, bulk_rows, load

N_ROWS = 100_000
PREDICT = """
import sys
import pandas as pd

path, data, output = sys.argv[1:]
if path.endswith(".skops"):
    import skops.io
    model = skops.io.load(path, trusted=["sklearn.tree._tree.Tree"])
else:
    import joblib
    model = joblib.load(path)
if data.endswith(".jsonl"):
    rows = pd.read_json(data, lines=True, precise_float=True)
else:
    rows = pd.read_parquet(data) if data.endswith(".parquet") else pd.read_csv(data)
labels = model.predict(rows.to_numpy())
pd.DataFrame({"prediction": labels}).to_csv(output, index=False)
"""
# A child starts with its parent's peak, so the parent has to be a small process and not pytest.
PEAK = """
import resource, subprocess, sys

assert subprocess.run(sys.argv[1:]).returncode in (0, 3)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / 2 ** (20 if sys.platform == "darwin" else 10))
"""


@pytest.fixture(scope="module")
def folder(request, tmp_path_factory):
    """The standard thyroid case as files, or digits where no data folder has thyroid."""
    frames = load(request.config.getoption("--data"))
    name = next((name for name in ("thyroid", "digits") if name in frames), min(frames))
    case, folder = Case(name, frames[name]), tmp_path_factory.mktemp(name)
    joblib.dump(case.model, folder / "model.joblib")
    skops.io.dump(case.model, folder / "model.skops")
    explainer = AdaWHIPS(case.model, feature_names=case.feature_names).fit(case.X_train)
    joblib.dump(explainer, folder / "explainer.joblib")
    (folder / "rules.json").write_text(explainer.explain(case.X_test).to_json(), "utf-8")
    data = bulk_rows(case.X_test, N_ROWS)
    for file, rows in ("train", case.X_train), ("data", data), ("small", data[:100]):
        pd.DataFrame(rows, columns=case.feature_names).to_csv(folder / f"{file}.csv", index=False)
    frame = pd.read_csv(folder / "data.csv")
    frame.to_parquet(folder / "data.parquet")
    frame.to_json(folder / "data.jsonl", orient="records", lines=True, double_precision=15)
    return folder


def command(words):
    return [sys.executable, "-m", "adawhips", *words.split(), "--trust"]


def explain(model, data="data.csv", output="rules.csv", more=""):
    fit = "" if model == "explainer.joblib" else "--features header --reference train.csv"
    return command(f"explain {model} {fit} --data {data} --output {output} {more}")


def audit(data):
    return command(
        f"audit model.joblib --features header --rules rules.json --data {data} --output audit.html"
    )


# The command, and the model and rows of the script.
JOBS = {
    "csv": (explain("model.joblib"), "model.joblib", "data.csv"),
    "csv-skops": (explain("model.skops"), "model.skops", "data.csv"),
    "csv-saved": (explain("explainer.joblib"), "model.joblib", "data.csv"),
    "parquet": (
        explain("model.joblib", "data.parquet", "rules.parquet"),
        "model.joblib",
        "data.parquet",
    ),
    "jsonl": (explain("model.joblib", "data.jsonl", "rules.jsonl"), "model.joblib", "data.jsonl"),
    "html": (explain("model.joblib", output="rules.html"), "model.joblib", "data.csv"),
    "audit": (audit("data.csv"), "model.joblib", "data.csv"),
    "small": (explain("model.joblib", "small.csv"), "model.joblib", "small.csv"),
    "small-saved": (explain("explainer.joblib", "small.csv"), "model.joblib", "small.csv"),
    "small-what-if": (
        explain("model.joblib", "small.csv", more="--what-if"),
        "model.joblib",
        "small.csv",
    ),
    "small-audit": (audit("small.csv"), "model.joblib", "small.csv"),
}


@pytest.mark.parametrize("job", JOBS)
def test_against_a_script(race, report, folder, job):
    arguments, model, data = JOBS[job]
    script = [sys.executable, "-c", PREDICT, model, data, "labels.csv"]

    def run():
        assert subprocess.run(arguments, cwd=folder).returncode in (0, 3)  # a rule may slip

    ours, theirs = race(run, lambda: subprocess.run(script, cwd=folder, check=True), rounds=2)
    if "rules.csv" in arguments:
        rules, labels = (pd.read_csv(folder / name) for name in ("rules.csv", "labels.csv"))
        assert rules.prediction.equals(labels.prediction)
    report(job, {"command, s": ours, "script, s": theirs, "command / script (< 2)": ours / theirs})


def peak_mib(arguments, folder):
    return float(subprocess.check_output([sys.executable, "-c", PEAK, *arguments], cwd=folder))


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
@pytest.mark.parametrize("job", ["explain", "audit"])
def test_memory_is_flat(report, folder, job):
    header, body = (folder / "data.csv").read_bytes().split(b"\n", 1)
    (folder / "million.csv").write_bytes(header + b"\n" + body * 10)
    peaks = []
    for data, n_rows in ("data.csv", N_ROWS), ("million.csv", 10 * N_ROWS):
        arguments = explain("model.joblib", data) if job == "explain" else audit(data)
        peaks.append(peak_mib(arguments, folder))
        if job == "explain":
            assert (folder / "rules.csv").read_bytes().count(b"\n") == n_rows + 1
    report(f"{job}, peak MiB", dict(zip(["100,000 rows", "1,000,000 rows"], peaks, strict=True)))
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
def test_growth_with_columns(report, tmp_path):
    """500 rows. The cost of a file of 10 columns, mostly imports, is taken off before the ratio."""
    rng, costs = np.random.default_rng(0), {}
    tree = DecisionTreeClassifier(max_depth=2, max_features="sqrt")
    for width in 10, 1000, 10_000:
        X = rng.normal(size=(500, width)).round(3)
        model = AdaBoostClassifier(tree, n_estimators=20, random_state=0)
        joblib.dump(model.fit(X, X[:, :10].sum(axis=1) > 1), tmp_path / "model.joblib")
        pd.DataFrame(X).add_prefix("c").to_csv(tmp_path / "train.csv", index=False)
        start = time.perf_counter()
        peak = peak_mib(explain("model.joblib", "train.csv"), tmp_path)
        costs[width] = np.array([time.perf_counter() - start, peak])
    growth = (costs[10_000] - costs[10]) / (costs[1000] - costs[10])
    for at, row in enumerate(["seconds", "peak MiB"]):
        by_width = {f"{width:,} columns": cost[at] for width, cost in costs.items()}
        report(row, by_width | {"growth for 10x": growth[at]})
