"""The command from CSV to CSV, as a whole process, against a script that only predicts."""

import subprocess
import sys

import joblib
import pandas as pd
import pytest
import skops.io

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
labels = model.predict(pd.read_csv(data).to_numpy())
pd.DataFrame({"prediction": labels}).to_csv(output, index=False)
"""
# A child starts with its parent's peak, so the parent has to be a small process and not pytest.
PEAK = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True)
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
    for file, rows in ("train", case.X_train), ("data", bulk_rows(case.X_test, N_ROWS)):
        pd.DataFrame(rows, columns=case.feature_names).to_csv(folder / f"{file}.csv", index=False)
    return folder


def command(model, data="data.csv", output="rules.csv"):
    options = f"{model} --trust --features header --reference train.csv --data {data}"
    return [sys.executable, "-m", "adawhips", "explain", *options.split(), "--output", output]


@pytest.mark.parametrize("model", ["model.joblib", "model.skops"])
def test_csv_to_csv(race, report, folder, model):
    script = [sys.executable, "-c", PREDICT, model, "data.csv", "labels.csv"]
    ours, theirs = race(
        lambda: subprocess.run(command(model), cwd=folder, check=True),
        lambda: subprocess.run(script, cwd=folder, check=True),
        rounds=2,
    )
    rules, labels = (pd.read_csv(folder / name) for name in ("rules.csv", "labels.csv"))
    assert len(rules) == N_ROWS
    assert rules.prediction.equals(labels.prediction)
    report(
        model, {"command, s": ours, "script, s": theirs, "command / script (< 2)": ours / theirs}
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
def test_memory_is_flat(report, folder):
    header, body = (folder / "data.csv").read_bytes().split(b"\n", 1)
    (folder / "million.csv").write_bytes(header + b"\n" + body * 10)
    peaks = []
    for data, n_rows in ("data.csv", N_ROWS), ("million.csv", 10 * N_ROWS):
        arguments = [sys.executable, "-c", PEAK, *command("model.joblib", data)]
        peaks.append(float(subprocess.check_output(arguments, cwd=folder)))
        assert (folder / "rules.csv").read_bytes().count(b"\n") == n_rows + 1
    report("peak MiB", dict(zip(["100,000 rows", "1,000,000 rows"], peaks, strict=True)))
    assert peaks[1] < 1.2 * peaks[0]
