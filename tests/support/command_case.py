"""A small clinic on disk, for the tests of the command."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS
from adawhips.cli import main


def clinic(n=240, seed=0):
    """Rows whose categories a plain CSV reader would turn into numbers or missing values."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n),
            "daily dose": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(0, 9, n).round(2)),
            "region": rng.choice(["NA", "EU", "Côte"], n),
            "ward": rng.choice(["01", "1", "02"], n),
            "grade": rng.choice([1, 2, 3], n),
            "smoker": rng.random(n) < 0.4,
        }
    )
    risk = (X.age > 60) * 1 + (X["daily dose"] > 6) + (X.region == "NA") + (X.ward == "01")
    return X, np.where(risk + (X.grade == 2) + X.smoker >= 3, "ill", "well")


def boosted():
    return AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=12, random_state=0)


def pipeline():
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["region", "ward", "grade"]),
        (SimpleImputer(), ["daily dose"]),
        ("passthrough", ["age", "smoker"]),
    )
    return make_pipeline(steps, boosted())


def rules_of(model, X, rows=None, **settings):
    """What the library says of frames that never were in a file."""
    return AdaWHIPS(model, **settings).fit(X).explain(X if rows is None else rows).rule_texts()


def read_output(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Command:
    """Runs `adawhips explain` in this process, in the current folder."""

    def __init__(self, capfd, model, reference, *options):
        self.capfd, self.files = capfd, {"model": model, "reference": reference}
        self.options = options

    def run(self, *options, **files):
        files = self.files | {"output": "out.csv"} | files
        files.setdefault("data", files["reference"])
        model = files.pop("model")
        named = [f"--{name}={path}" for name, path in files.items() if path is not None]
        self.capfd.readouterr()
        try:
            status = main(["explain", str(model), *named, *self.options, *options])
        except SystemExit as exit:
            status = exit.code
        out, self.said = self.capfd.readouterr()
        assert out == ""
        return status

    def output(self, *options, **files):
        assert self.run(*options, **files) == 0, self.said
        return read_output("out.csv")

    def rules(self, *options, **files):
        found = self.output(*options, **files).rule.tolist()
        assert self.said == ""
        return found

    def error(self, *options, **files):
        assert self.run(*options, **files) in (1, 2)
        assert self.said.startswith("adawhips: error: ")
        assert self.said.count("\n") == 1
        return self.said
