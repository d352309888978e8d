"""The command's options, its model files and what it writes."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from command_case import Command, boosted, clinic, pipeline, read_output, rules_of
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from adawhips import AdaWHIPS, Rule, SAMMERClassifier
from adawhips.cli import main

pytest.importorskip("pyarrow")
skops = pytest.importorskip("skops.io")

from adawhips.cli import _explain  # noqa: E402
from adawhips.cli.io import files  # noqa: E402

X, Y = clinic()
NUMERIC = X[["age", "grade"]].astype(float)
NATIVE = X.astype(dict.fromkeys(["region", "ward", "grade"], "category"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("clinic"), pipeline().fit(X, Y)
    skops.dump(model, folder / "model.skops")
    X.assign(truth=Y).to_csv(folder / "train.csv", index=False)
    return folder, model


@pytest.fixture
def command(saved, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(capfd, saved[0] / "model.skops", saved[0] / "train.csv")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(files, "CHUNK_CHARACTERS", 2000)


def test_the_output_equals_a_recount(command, saved):
    found, labels = command.output(), saved[1].predict(X)
    assert found.prediction.tolist() == labels.tolist()
    for row, line in enumerate(found.itertuples()):
        covered = Rule.parse(line.rule).covers(X)
        assert covered[row]
        assert int(line.n_covered) == covered.sum()
        assert float(line.precision) == (labels[covered] == labels[row]).mean()


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.CSV", lambda path: pytest.importorskip("pyarrow.csv").read_csv(path).to_pandas()),
        ("out.parquet", pd.read_parquet),
        ("out.jsonl", lambda path: pd.DataFrame(map(json.loads, path.read_bytes().splitlines()))),
    ],
)
def test_each_format_holds_the_library_s_table(command, saved, small_chunks, name, read):
    holdout, y_holdout = clinic(30, seed=1)
    holdout.assign(truth=y_holdout).to_csv("holdout.csv")
    assert command.run("--outcome=truth", output=name, holdout="holdout.csv") == 0, command.said
    explainer = AdaWHIPS(saved[1]).fit(X, Y, X_holdout=holdout, y_holdout=y_holdout)
    expected, found = explainer.explain(X).to_columns(), read(Path(name))
    assert list(found) == ["row", *expected, "model_fingerprint"]
    assert "outcome_rate" in found
    for column, values in expected.items():
        np.testing.assert_array_equal(found[column].to_numpy(), values)


def test_html_has_every_row_by_its_id(command, small_chunks, monkeypatch):
    X.assign(who=[f"<b>{i:04}" for i in X.index]).to_csv("in.csv")
    assert command.run("--id=who", data="in.csv", output="out.html") == 0, command.said
    page = Path("out.html").read_text(encoding="utf-8")
    assert all(f"{i:04}" in page for i in X.index)
    assert "<b>0" not in page
    monkeypatch.setattr(_explain, "HTML_ROWS", 100)
    assert "more than 100 rows" in command.error(output="long.html")


def test_options_reach_the_explainer(command, saved):
    options = "--search=beam --max-terms=2 --coverage-weight=0.5 --exclude-features=AGE,ward"
    settings = {"max_terms": 2, "coverage_weight": 0.5, "exclude_features": ["age", "ward"]}
    expected = rules_of(saved[1], X, search="beam", **settings)
    assert command.rules(*options.split()) == expected != rules_of(saved[1], X)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--target-stability=2", "target_stability"),
        ("--max-terms=few", "--max-terms"),
        ("--search=wide", "wide"),
        ("--exclude-features=height", "height"),
        ("--class-names=a,b,c", "class_names"),
        ("--memory-limit=10", "memory_limit"),
        ("--encoding=klingon", "klingon"),
        ("--id=patient", "lacks the columns 'patient'"),
        ("--outcome=region", "the model's classes are 'ill', 'well'"),
        ("--features=a,b", "Drop --features"),
        ("--data=absent.csv", "absent.csv: No such file"),
        ("--data=.", "folder"),
        ("--output=out.xlsx", ".parquet"),
        ("--output=absent/out.csv", "absent/out.csv: No such file"),
    ],
)
def test_a_mistake_gets_one_line(command, option, cause):
    assert cause in command.error(option)
    assert not list(Path().iterdir())


def test_ids_stay_as_they_are_and_never_run(command):
    ids = [
        "007",
        "1e3",
        " x ",
        "NA",
        "",
        "-5",
        "=1+1",
        "+x",
        "-1+1",
        "@A1",
        " =1",
        "\tx",
        "\uff1d1",
    ]
    X[: len(ids)].assign(**{"=id": ids}).to_csv("in.csv")
    found = command.output("--id==id", data="in.csv")
    assert found["'=id"].tolist() == ids[:6] + [f"'{text}" for text in ids[6:]]
    assert command.run("--id==id", data="in.csv", output="out.parquet") == 0
    assert pd.read_parquet("out.parquet")["=id"].fillna("").tolist() == ids


def test_rules_and_labels_never_run(command):
    rows = NUMERIC.set_axis(["@age", "-grade"], axis=1)
    model = boosted().fit(rows, np.where(Y == "ill", "=ill()", "-1"))
    skops.dump(model, "odd.skops")
    rows.to_csv("in.csv")
    found = command.output(model="odd.skops", reference="in.csv")
    assert set(found.prediction) == {"'=ill()", "-1"}
    assert not found.rule.str.match("[-=+@]").any()
    assert list(map(Rule.parse, found.rule)) == list(map(Rule.parse, rules_of(model, rows)))


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_overwritten(command, link):
    X.to_csv("in.csv")
    before = Path("in.csv").read_bytes()
    if link:
        link("in.csv", "out.csv")
    assert "overwrite" in command.error(holdout="in.csv", output="out.csv" if link else "./in.csv")
    assert Path("in.csv").read_bytes() == before


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_run_leaves_the_old_file(command, small_chunks, monkeypatch, stop, output):
    tables, number = _explain._tables, getattr(signal, stop, signal.SIGTERM)

    def interrupted(*arguments):
        yield next(tables(*arguments))
        signal.raise_signal(number)

    monkeypatch.setattr(_explain, "_tables", interrupted)
    Path(output).write_text("old")
    # A job that a script puts in the background starts with Ctrl-C ignored.
    inherited = signal.signal(number, signal.default_int_handler if stop == "SIGINT" else print)
    try:
        assert command.run(output=output) == 130
    finally:
        signal.signal(number, inherited)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(output, "old")]


@pytest.mark.skipif(os.name != "posix", reason="no SIGHUP")
def test_a_run_under_nohup_outlives_its_terminal(command, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    inherited = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert len(command.output()) == len(X)
    finally:
        signal.signal(signal.SIGHUP, inherited)


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_private_output_stays_private(command):
    Path("out.csv").touch(mode=0o600)
    assert len(command.output()) == len(X)
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_pickle_runs_only_with_trust(command, saved):
    Path("trap.skops").write_bytes(pickle.dumps(Trap()))
    assert "runs any code" in command.error(model="trap.skops")
    assert not Path("sprung").exists()
    joblib.dump(saved[1], "model.joblib", compress=3)
    assert "--trust" in command.error(model="model.joblib")
    assert command.rules("--trust", model="model.joblib") == command.rules()


@pytest.mark.parametrize("function", [os.system, joblib.load, pd.read_pickle])
def test_skops_names_the_types_that_it_will_not_load(command, function):
    skops.dump(make_pipeline(FunctionTransformer(function), boosted()), "odd.skops")
    message = command.error(model="odd.skops")
    assert function.__name__ in message
    assert "--trust" in message


def test_what_a_trusted_module_only_imports_is_not_trusted():
    from adawhips.cli.io.model_files import _is_trusted

    assert _is_trusted("sklearn.model_selection._split.KFold")
    assert not _is_trusted("sklearn.model_selection._split.signature")
    assert not _is_trusted("sklearn.datasets._base._fetch_remote")


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (SAMMERClassifier(n_estimators=5), NUMERIC),
        (GradientBoostingClassifier(n_estimators=5), NUMERIC),
        (HistGradientBoostingClassifier(max_iter=5, categorical_features="from_dtype"), NATIVE),
        (make_pipeline(StandardScaler(), SelectKBest(k=1), boosted()), NUMERIC),
        (GridSearchCV(pipeline(), {}, cv=KFold(2), scoring="accuracy"), X),
        (CalibratedClassifierCV(pipeline(), cv=2), X),
        (
            BalancedRandomForestClassifier(
                3, sampling_strategy="all", replacement=True, bootstrap=False
            ),
            NUMERIC,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_supported_models_load_from_skops_without_trust(command, model, rows):
    skops.dump(model.fit(rows, Y), "other.skops")
    assert command.rules(model="other.skops") == rules_of(model, rows)


def test_a_halving_search_over_a_range_needs_no_trust(command):
    pytest.importorskip("skops", minversion="0.12")  # before that, it could not save a range
    model = HalvingGridSearchCV(boosted(), {"n_estimators": range(3, 5)}, cv=2).fit(NUMERIC, Y)
    skops.dump(model, "other.skops")
    assert command.rules(model="other.skops") == rules_of(model, NUMERIC)


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "model.skops"])
def test_xgboost_with_its_own_categories(command, name):
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    model = xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1)
    model.fit(NATIVE, Y == "ill")
    skops.dump(model, name) if name.endswith("skops") else model.save_model(name)
    assert command.rules(model=name) == rules_of(model, NATIVE)
    assert read_output("out.csv").prediction.tolist() == list(map(str, model.predict(NATIVE)))


def test_lightgbm_with_its_own_categories(command):
    lightgbm = pytest.importorskip("lightgbm")
    rows = NATIVE.rename(columns={"daily dose": "daily_dose"})  # as LightGBM stores it
    model = lightgbm.LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1, n_jobs=1)
    text = model.fit(rows, Y).booster_.model_to_string()
    model.booster_.save_model("model.txt")
    assert command.rules(model="model.txt") == rules_of(model, rows)
    found = command.output("--class-names=ill,well", "--outcome=truth", model="model.txt")
    assert model.classes_[found.prediction.astype(int)].tolist() == model.predict(rows).tolist()
    Path("model.txt").write_text(text[: len(text) // 3], encoding="utf-8")
    assert "cut short" in command.error(model="model.txt")
    Path("model.txt").write_text(text.replace("left_child=", "lost=", 1), encoding="utf-8")
    assert command.run(model="model.txt") == 1  # and no abort; LightGBM prints a line of its own
    assert "cannot be loaded as a LightGBM file" in command.said.splitlines()[-1]


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", b'{"not": "a model"}', b"a,b\n"])
def test_a_file_that_holds_no_model(command, content):
    Path("model").write_bytes(content)
    assert "model" in command.error("--trust", model="model")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            b"binf" + bytes(136) + b"\x0f\0\0\0\0\0\0\0binary:logistic\6\0\0\0\0\0\0\0gbtree",
            "old binary",
        ),
        (b'{"name": "tree", "tree_info": [{"tree_structure": {}}]}', "a LightGBM dump"),
        (b'[\n  { "nodeid": 0, "leaf": 0.1 }\n]', "an XGBoost dump"),
    ],
)
def test_a_form_that_cannot_be_loaded_is_named(command, content, cause):
    Path("model").write_bytes(content)
    assert cause in command.error(model="model")


@pytest.mark.parametrize("module", ["__main__", "my_steps"])
def test_own_code_that_cannot_be_found(command, module):
    Path("model").write_text(f"c{module}\nMyStep\n.")
    assert "PYTHONPATH" in command.error("--trust", model="model")


@pytest.mark.parametrize(
    ("model", "cause"), [({"a": 1}, "is a dict"), (boosted(), "fit"), (pipeline(), "not fitted")]
)
def test_an_object_that_cannot_be_explained(command, model, cause):
    joblib.dump(model, "model.pkl")
    assert cause in command.error("--trust", model="model.pkl")


@pytest.mark.parametrize("imputers", [[], [SimpleImputer(strategy="most_frequent")]])
def test_categories_that_were_objects_in_training(command, imputers):
    rows = X.astype(object).mask(np.random.default_rng(0).random(X.shape) < 0.1).drop(columns="age")
    encoder = make_pipeline(*imputers, OneHotEncoder())
    steps = make_column_transformer((encoder, ["region", "grade", "smoker"]))
    model = make_pipeline(steps, boosted()).fit(rows, Y)
    skops.dump(model, "gaps.skops")
    rows.to_csv("in.csv")
    assert command.rules(model="gaps.skops", reference="in.csv") == rules_of(model, rows)


def test_a_model_without_names_needs_its_columns_stated(command):
    model = boosted().fit(NUMERIC.to_numpy(), Y)
    skops.dump(model, "bare.skops")
    command.files["model"] = "bare.skops"
    expected = rules_of(model, NUMERIC.to_numpy(), feature_names=list(NUMERIC))
    assert "--features" in command.error()
    assert command.rules("--features=age,grade") == expected
    assert "needs 2" in command.error("--features=header")
    NUMERIC.assign(truth=Y).to_csv("two.csv")
    files = {"reference": "two.csv", "data": command.files["reference"]}
    assert command.rules("--features=header", "--outcome=truth", **files) == expected
    NUMERIC.to_csv("two.csv", header=False, index=False)
    assert "no header" in command.error("--features=header", reference="two.csv")


def test_columns_that_the_pipeline_drops_may_be_absent(command):
    rows = X.assign(name="someone")
    skops.dump(model := pipeline().fit(rows, Y), "wide.skops")
    assert command.rules(model="wide.skops") == rules_of(model, rows)


def test_a_terminal_gets_a_progress_bar(command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert command.run() == 0
    assert "/240" in command.said


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "[cli]" in command.error()


def test_demo_needs_no_extras():
    script = (
        "import runpy, sys\n"
        "class Without:\n"
        "    def find_spec(name, *_):\n"
        "        if name in ('pandas', 'pyarrow', 'skops', 'jinja2', 'tqdm'):\n"
        "            raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Without)\n"
        "runpy.run_module('adawhips', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script, "demo"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.index(b"Decision: malignant") < done.stdout.index(b"Decision: benign")
    assert done.stdout.count(b"IF ") == 2


def test_help_shows_the_explainer_s_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["explain", "--help"])
    assert "(default: 0.95)" in " ".join(capsys.readouterr().out.split())
