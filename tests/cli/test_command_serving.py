"""Saved explainers, JSON Lines, cut-offs, what-if answers and audits, through the command."""

import gzip
import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from command_case import Command, clinic, pipeline, read_output

import adawhips
from adawhips import AdaWHIPS
from adawhips.cli import main

pytest.importorskip("pyarrow")

from adawhips.cli.io import files

X, Y = clinic()
LATER, Y_LATER = clinic(600, seed=1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("clinic"), pipeline().fit(X, Y)
    explainer = AdaWHIPS(model).fit(X)
    joblib.dump(model, folder / "model.joblib")
    joblib.dump(explainer, folder / "explainer.joblib")
    X.to_csv(folder / "train.csv", index=False)
    LATER.assign(truth=Y_LATER).to_csv(folder / "later.csv", index=False)
    return folder, explainer


@pytest.fixture
def command(saved, tmp_path, monkeypatch, capfd):
    """Explains with the saved explainer."""
    monkeypatch.chdir(tmp_path)
    command = Command(capfd, saved[0] / "explainer.joblib", None, "--trust")
    command.files["data"] = saved[0] / "train.csv"
    return command


@pytest.fixture
def from_model(saved):
    return {"model": saved[0] / "model.joblib", "reference": saved[0] / "train.csv"}


def test_a_saved_explainer_needs_no_reference(command, saved, from_model):
    batch, found = saved[1].explain(X), command.output()
    assert found.rule.tolist() == batch.rule_texts()
    assert set(found.model_fingerprint) == {batch.provenance.model_fingerprint}
    assert command.output(**from_model).equals(found)
    assert command.run(output="out.html") == 0
    assert batch.provenance.model_fingerprint[:12] in Path("out.html").read_text("utf-8")
    assert "--max-terms would have no effect" in command.error("--max-terms=2")
    assert "--reference would have no effect" in command.error(reference=from_model["reference"])
    assert "needs --reference" in command.error(model=from_model["model"])


def test_an_explainer_that_was_fitted_on_an_array(command):
    rows = X[["grade", "age"]].to_numpy()
    joblib.dump(explainer := AdaWHIPS(pipeline()[-1].fit(rows, Y)).fit(rows), "bare.joblib")
    assert "--features" in command.error(model="bare.joblib")
    found = command.rules("--features=grade,age", model="bare.joblib")
    assert found == explainer.explain(rows).rule_texts()


def test_json_lines_are_read(command, saved, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_CHARACTERS", 9000)
    records = [{k: v for k, v in row.items() if v == v} for row in X.to_dict("records")]
    lines = [json.dumps({"id": 10**20 + at, "tags": [1], **row}) for at, row in enumerate(records)]
    Path("in.jsonl.gz").write_bytes(gzip.compress("\n\n".join(lines).encode()))
    found = command.output("--id=id", data="in.jsonl.gz")
    assert found.rule.tolist() == saved[1].explain(X).rule_texts()
    assert found.id[1] == str(10**20 + 1)
    for line, cause in [
        ('{"age": 3', "line 241, holds"),
        ('{"age": [3]}', "line 241, has a list"),
        ('{"age": "old"}', "line 241, column 'age'"),
        ('{"Age": 3}', "also as 'Age'"),
    ]:
        Path("in.jsonl").write_text("\n".join([*lines, line]))
        assert cause in command.error(data="in.jsonl")


def test_threshold(command, saved, from_model):
    probability = saved[1].model.predict_proba(X)[:, 1]
    cut_off = round(float(np.quantile(probability, 0.7)), 4)
    found, expected = command.output(f"--threshold={cut_off}", **from_model), probability >= cut_off
    assert (found.prediction == "well").tolist() == expected.tolist()
    assert (expected != (saved[1].model.predict(X) == "well")).any()
    assert set(found.threshold) == {str(cut_off)}


def test_what_if_keeps_its_limits_and_changes_the_decision(command, saved):
    rows = X[:40]
    rows.to_csv("in.csv")
    limits = "--fixed=REGION", "--fixed=smoker", "--only-decrease=age", "--max-changes=2"
    ranges = "--ranges=30 <= age <= 80 and grade in {1, 2}"
    found = command.output("--what-if", *limits, ranges, data="in.csv")
    answers = saved[1].what_if(
        rows,
        fixed=["region", "smoker"],
        only_decrease=["age"],
        max_changes=2,
        ranges={"age": (30, 80), "grade": [1, 2]},
    )
    assert found.what_if.tolist() == [*map(str, answers)]
    changes = [{c: v["new"] for c, v in json.loads(text).items()} for text in found.what_if_changes]
    changed = pd.DataFrame(
        row | new for row, new in zip(rows.to_dict("records"), changes, strict=True)
    )
    flipped = saved[1].model.predict(changed) != found.prediction
    assert flipped.tolist() == (found.what_if_found == "true").tolist()
    assert flipped.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fixed=age"], "Add --what-if"),
        (["--what-if", "--fixed=height"], "height"),
        (["--what-if", "--to=dead"], "dead"),
        (["--what-if", "--ranges=age > 3"], "<= and >="),
        (["--what-if", "--ranges=age >= 3", "--ranges=age <= 9"], "twice"),
        (["--what-if", "--output=out.html"], "no what-if"),
    ],
)
def test_a_faulty_limit(command, options, cause):
    assert cause in command.error(*options)


def audit(saved, rules, *options, model=None):
    model, data = model or saved[0] / "model.joblib", saved[0] / "later.csv"
    return main(["audit", str(model), "--trust", f"--rules={rules}", f"--data={data}", *options])


@pytest.mark.parametrize(
    "rules", ["rules.json", "log.jsonl", "rules.csv", "rules.parquet", "rules.jsonl"]
)
def test_an_audit_in_chunks_equals_the_library_s(command, saved, monkeypatch, rules):
    batch = saved[1].explain(X)
    if rules == "rules.json":
        Path(rules).write_text(batch.to_json(), "utf-8")
    elif rules == "log.jsonl":
        Path(rules).write_text("\n".join(json.dumps(one.to_dict()) for one in batch))
    else:
        assert command.run(output=rules) == 0
    monkeypatch.setattr(files, "CHUNK_CHARACTERS", 8000)
    expected = adawhips.audit(batch, saved[1].model, LATER, Y_LATER)
    status = audit(saved, rules, "--outcome=truth", "--output=audit.parquet")
    assert status == (3 if expected.n_slipped else 0)
    found = pd.read_parquet("audit.parquet")
    assert set(found.pop("model_fingerprint")) == {batch.provenance.model_fingerprint}
    pd.testing.assert_frame_equal(found, expected.to_frame(), check_dtype=False)


def test_an_audit_s_outputs_and_exit_status(command, saved, capfd):
    assert command.run(output="rules.csv") == 0
    assert audit(saved, "rules.csv", model=saved[0] / "explainer.joblib") == 0
    assert audit(saved, "rules.csv", "--output=audit.txt") == 0
    assert capfd.readouterr().out == Path("audit.txt").read_text("utf-8")
    assert audit(saved, "rules.csv", "--output=audit.html") == 0
    assert "<table" in Path("audit.html").read_text("utf-8")

    # A later version, which no longer reads the columns that the rules speak of.
    other = pipeline()[-1].fit(X[["age"]], Y[::-1])
    joblib.dump(other, "other.joblib")
    assert audit(saved, "rules.csv", "--output=audit.csv", model="other.joblib") == 3
    assert "slipped" in set(read_output("audit.csv").verdict)
    assert audit(saved, "rules.csv", "--output=rules.csv") == 1
    assert audit(saved, saved[0] / "train.csv") == 1
    assert "lacks the columns 'rule'" in capfd.readouterr().err
