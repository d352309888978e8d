"""The prediction is the model's own, for any model, table and interface.

ADAWHIPS_MODELS sets how many models of each kind are drawn. Each is tried on about 18 tables and
interfaces.
"""

import contextlib
import os
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest

from adawhips import AdaWHIPS
from adawhips.cli import main

drawn = pytest.importorskip("drawn_cases")
xgboost = pytest.importorskip("xgboost")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = {
    "trees": [*drawn.FAMILIES, "xgboost", "lightgbm"],
    "catboost": ["catboost"],
    "stand-in": [*drawn.FAMILIES, "bayes", "bayes", "bayes"],
}
DRAWS = [("trees", 0), ("trees", 1)] + [
    pytest.param(kind, seed, marks=pytest.mark.slow)
    for kind, seeds in {"trees": range(2, 24), "catboost": range(3), "stand-in": range(2)}.items()
    for seed in seeds
]
if "ADAWHIPS_MODELS" in os.environ:
    DRAWS = [(kind, seed) for kind in KINDS for seed in range(int(os.environ["ADAWHIPS_MODELS"]))]
BY_CODES = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 1)
N_TABLES, N_ROWS, N_SINGLE = 8, 150, 12


class Case:
    """A fitted model, in the first of the drawn forms that it can be fitted on."""

    def __init__(self, rng, kind):
        self.stand_in = kind == "stand-in"
        while True:
            self.plan = drawn.draw_model_plan(rng, KINDS[kind])
            self.form = drawn.draw_form(rng, self.plan)
            if self.plan["front"] == "native":
                self.form |= {"container": "pandas", "levels": "category"}
            values, y = drawn.draw_values(rng, self.plan, 250)
            with contextlib.suppress(Exception):
                self.reference = drawn.as_table(values, self.plan, self.form)
                self.model = drawn.build_model(self.plan).fit(self.as_predicted(self.reference), y)
                self.model.predict(self.as_predicted(self.reference))
                break
        is_cut = self.plan["wrapper"] == "threshold" and self.plan["classes"] == 2
        self.threshold = 0.3 if is_cut else None

    def as_predicted(self, table):
        """CatBoost's own predict crashes on a Polars Categorical."""
        if self.plan["family"] == "catboost" and isinstance(table, drawn.pl.DataFrame):
            return table.cast({drawn.pl.Categorical: drawn.pl.String})
        return table

    def predict(self, table):
        table = self.as_predicted(table)
        if self.threshold is None:
            return self.model.predict(table).ravel()  # CatBoost gives a column
        return (self.model.predict_proba(table)[:, 1] >= self.threshold).astype(int)


def singly(explainer, rows):
    return [explainer.explain_instance(row).prediction for row in rows]


def through_command(case, table, folder, suffix):
    joblib.dump(case.model, folder / "model.joblib")
    for name, rows in (("reference", case.reference), ("data", table)):
        getattr(rows, f"to_{suffix}")(folder / f"{name}.{suffix}", index=False)
    files = [f"--{name}={folder / name}.{suffix}" for name in ("reference", "data")]
    options = [f"--threshold={case.threshold}"] if case.threshold else []
    options += ["--stand-in"] * case.stand_in
    output = folder / "out.csv"
    output.unlink(missing_ok=True)
    arguments = [str(folder / "model.joblib"), "--trust", f"--output={output}", "--search=greedy"]
    assert main(["explain", *arguments, *files, *options]) == 0
    return pd.read_csv(output).prediction


def interfaces(case, explainer, table, form, rows, folder):
    """Each way to explain the table that keeps all that the model could tell about it.

    A way gives the predictions for all rows, or for `rows`.
    """
    ways = {"loaded": lambda: pickle.loads(pickle.dumps(explainer)).explain(table).predictions}
    if case.plan["levels"] == "huge" and case.plan["front"] in ("columns", "native"):
        return ways  # the model's own label for a row then depends on the gaps in the others
    is_usual = form == case.form
    if form["container"] in ("array", "objects", "sparse"):
        ways["array row"] = lambda: singly(explainer, (table[i] for i in rows))
    elif form["container"] == "polars":
        ways["frame row"] = lambda: singly(explainer, (table[int(i)] for i in rows))
        if is_usual:
            ways["dict"] = lambda: singly(explainer, (table.row(i, named=True) for i in rows))
    else:
        ways["frame row"] = lambda: singly(explainer, (table.iloc[[i]] for i in rows))
        if case.form["container"] in ("pandas", "polars"):
            ways["shuffled"] = lambda: (
                explainer.explain(table.iloc[:, ::-1].assign(note="")).predictions
            )
        if is_usual or table.dtypes.nunique() == 1:
            ways["series"] = lambda: singly(explainer, (table.iloc[i] for i in rows))
        if is_usual:
            ways["dicts"] = lambda: (
                explainer.explain([table.iloc[i].to_dict() for i in rows]).predictions
            )
            ways["named tuple"] = lambda: singly(explainer, table.iloc[rows].itertuples())
        # Dask and files keep text, numbers and categories, but no other objects.
        if (
            is_usual
            and (case.plan["levels"] == "text" or form["levels"] != "object")
            and form["floats"] != "object"
        ):
            ways["dask"] = lambda: (
                explainer.explain(dd.from_pandas(table, 2)).compute(scheduler="sync").prediction
            )
            if case.plan["front"] == "native" and case.plan["family"] == "xgboost" and BY_CODES:
                return ways  # the command refuses files that do not keep the codes
            if case.plan["levels"] != "band":
                ways["parquet"] = lambda: through_command(case, table, folder, "parquet")
            if case.plan["levels"] in ("text", "integer") and form["floats"] == "float64":
                ways["csv"] = lambda: through_command(case, table, folder, "csv")
    return ways


@pytest.mark.parametrize(("kind", "seed"), DRAWS)
def test_every_interface_gives_the_models_own_prediction(kind, seed, tmp_path, record_property):
    if kind == "catboost":
        pytest.importorskip("catboost")
    rng = np.random.default_rng(seed)
    case = Case(rng, kind)
    print(case.plan, case.form, sep="\n")
    explainer = AdaWHIPS(
        case.model, threshold=case.threshold, stand_in=case.stand_in, search="greedy", n_jobs=1
    )
    explainer.fit(case.reference)
    n_cases = 0
    for attempt in range(N_TABLES):
        other = drawn.draw_form(rng, case.plan)
        form = {k: other[k] if attempt and rng.random() < 0.4 else v for k, v in case.form.items()}
        values, _ = drawn.draw_values(rng, case.plan, N_ROWS, unseen=attempt % 4 == 3)
        try:
            table = drawn.as_table(values, case.plan, form)
            expected = case.predict(table)
        except Exception:  # no such table exists, or the model has no prediction for it
            continue
        print("table", form)
        batch = explainer.explain(table)
        np.testing.assert_array_equal(batch.predictions, expected)
        chances = case.model.predict_proba(case.as_predicted(table))
        np.testing.assert_allclose(batch.probabilities, chances, atol=1e-5)
        if form == case.form:  # `covers` takes a table only as the rule names it
            assert all(batch[i].rule.covers(table)[i] for i in range(0, N_ROWS, 30))
        # Rows with a gap or a rare level come first.
        rows = np.sort(np.argsort(values.ward.isin([0, 1, 2]) + 2 * rng.random(N_ROWS))[:N_SINGLE])
        ways = interfaces(case, explainer, table, form, rows, tmp_path)
        for name in ways if attempt == 0 else [drawn.pick(rng, ways)]:
            print("way", name)
            found = np.asarray(ways[name]())
            own = expected if len(found) == N_ROWS else expected[rows]
            np.testing.assert_array_equal(found, own)
            n_cases += 1
        n_cases += 1
    record_property("cases", n_cases)
