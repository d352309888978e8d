"""Models and tables drawn at random, for comparing every interface with the model's predict."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn import ensemble, model_selection, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from adawhips import SAMMERClassifier

NUMBERS = ["age", "body mass", "stamp"]
FAMILIES = {
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=10, random_state=0),
    "samme_r": lambda: SAMMERClassifier(n_estimators=8, random_state=0),
    "gradient": lambda: ensemble.GradientBoostingClassifier(
        n_estimators=5, learning_rate=0.6, random_state=0
    ),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=5, learning_rate=0.6, min_samples_leaf=2, categorical_features="from_dtype"
    ),
    "forest": lambda: ensemble.RandomForestClassifier(5, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=6, n_jobs=1, enable_categorical=True),
    "lightgbm": lambda: LGBMClassifier(
        n_estimators=6,
        learning_rate=0.6,
        min_child_samples=2,
        min_data_per_group=2,
        n_jobs=1,
        verbose=-1,
    ),
}
OTHER_FAMILIES = {"bayes": GaussianNB}
if find_spec("catboost"):
    OTHER_FAMILIES["catboost"] = lambda **options: import_module("catboost").CatBoostClassifier(
        6, 0.6, 3, thread_count=1, verbose=0, allow_writing_files=False, **options
    )
NATIVE = ["histogram", "xgboost", "lightgbm", "catboost"]  # these take gaps and categories
LEVELS = {
    "text": ["ICU", "ER", "day", "rare"],
    "integer": [3, 1, 2, 0],
    "huge": [2**60 + step for step in range(4)],
    "band": list(pd.IntervalIndex.from_breaks([0, 18, 65, 90, 120])),
    "date": list(pd.date_range("2020-01-01", periods=4)),
}
GAPS = {"NaN": np.nan, "None": None, "NA": pd.NA}


def one_hot():
    return preprocessing.OneHotEncoder(handle_unknown="ignore")


def ordinal():
    return preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )


NUMBER_STEPS = {
    "as they are": lambda: "passthrough",
    "imputed": SimpleImputer,
    "scaled": lambda: make_pipeline(SimpleImputer(), preprocessing.StandardScaler()),
    "min-max": lambda: make_pipeline(
        SimpleImputer(strategy="most_frequent", add_indicator=True), preprocessing.MinMaxScaler()
    ),
}
LEVEL_STEPS = {
    "one-hot": one_hot,
    "ordinal": ordinal,
    "NaN filled": lambda: make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()),
    "None filled": lambda: make_pipeline(
        SimpleImputer(missing_values=None, strategy="most_frequent"), one_hot()
    ),
}


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def draw_model_plan(rng, families):
    family = pick(rng, families)
    front = pick(
        rng, ["none", "numbers", "columns", "columns", *["native"] * 2 * (family in NATIVE)]
    )
    plan = {
        "family": family,
        "front": front,
        "number step": "as they are" if front in ("none", "native") else pick(rng, NUMBER_STEPS),
        "level step": pick(rng, LEVEL_STEPS),
        "levels": pick(rng, [*LEVELS, "text", "text", "integer"]),
        "wrapper": pick(rng, ["none"] * 5 + ["search", "calibrated", "fixed", "threshold"]),
        "classes": pick(rng, [2, 2, 3]),
    }
    takes_gaps = family in NATIVE or plan["number step"] != "as they are"
    if family == "catboost":  # with more levels than this it uses target statistics
        plan["one-hot size"] = pick(rng, [1, 9, 9])
    return plan | {"number gaps": takes_gaps and rng.random() < 0.6}


def draw_form(rng, plan):
    """How a table holds its values."""
    has_levels = plan["front"] in ("columns", "native")
    containers = (
        ["pandas"] * 5 + ["polars", "polars", "array", "objects"] + ["sparse"] * (not has_levels)
    )
    return {
        "container": pick(rng, containers),
        "floats": pick(
            rng,
            ["float64"] * 3
            + [
                "float32",
                "float32",
                "Float64",
                "Float32",
                "double[pyarrow]",
                "float[pyarrow]",
                "object",
            ],
        ),
        "integers": pick(rng, ["int64", "int64", "as floats", "as floats", "int16", "Int64"]),
        "levels": pick(
            rng,
            ["category", "category", "reversed", "object", "object", "inferred", "text", "codes"],
        ),
        "gap": pick(rng, ["NaN", "NaN", "None", "None", "NA"]),
    }


def draw_values(rng, plan, n, unseen=False):
    """Rows on a coarse grid, so that many lie on a cut, and labels that heed every column."""
    values = pd.DataFrame(
        {
            "age": rng.integers(18, 95, n),
            "body mass": rng.normal(27, 2, n).round(1),
            "stamp": 1_700_000_000 + rng.integers(0, 2000, n),  # float32 rounds these
            "ward": rng.choice([0, 1, 2, 3, -1], n, p=[0.3, 0.3, 0.22, 0.03, 0.15]),
        }
    )
    if unseen:
        values.loc[:2, "ward"] = 4
    if plan["number gaps"]:
        values.loc[rng.random(n) < 0.1, "body mass"] = np.nan
    risk = (values.age > 60) * 1 + ~(values["body mass"] < 27.5) + values.stamp // 300 % 2
    risk += 2 * values.ward.isin([-1, 1, 3]) + (rng.random(n) < 0.2)
    return values, np.digitize(risk, [3] if plan["classes"] == 2 else [2, 4])


def as_table(values, plan, form):
    X = values[NUMBERS].astype({"body mass": form["floats"]})
    if form["floats"] == "object":
        X["body mass"] = pd.Series(
            [v if v == v else GAPS[form["gap"]] for v in X["body mass"]], dtype=object
        )
    if form["integers"] == "as floats":
        X = X.astype(dict.fromkeys(["age", "stamp"], form["floats"]))
    else:
        X = X.astype({"age": form["integers"], "stamp": form["integers"].replace("16", "32")})
    if plan["front"] in ("columns", "native"):
        X["ward"] = _level_column(values.ward, LEVELS[plan["levels"]], form)
        if plan["front"] == "native" and plan["family"] == "catboost":  # it refuses a gap here
            X["ward"] = _level_column(values.ward.clip(0), LEVELS[plan["levels"]], form)
    if plan["front"] == "columns":
        X["id"] = np.arange(len(X))
    if form["container"] == "polars":
        return pl.from_pandas(X)
    if form["container"] == "sparse":
        return sparse.csr_matrix(X.to_numpy(dtype=X.dtypes.iloc[1]))
    if form["container"] == "pandas":
        return X
    return X.to_numpy(dtype=object if form["container"] == "objects" else None)


def _level_column(codes, levels, form):
    if codes.max() == len(levels):
        last = levels[-1]
        new = (
            "new"
            if isinstance(last, str)
            else last + (levels[1] - levels[0] if isinstance(last, pd.Timestamp) else 200)
        )
        levels = [*levels, new]
    kind = form["levels"]
    if kind == "codes":
        return codes.where(codes >= 0)
    if kind in ("category", "reversed"):
        column = pd.Categorical.from_codes(codes, pd.Index(levels))
        return column if kind == "category" else column.reorder_categories(column.categories[::-1])
    cells = [levels[code] if code >= 0 else GAPS[form["gap"]] for code in codes]
    if kind == "text":
        return pd.Series(cells, dtype=object).astype("string" if form["gap"] == "NA" else str)
    return pd.Series(cells, dtype=object if kind == "object" else None)


def build_model(plan):
    options = {}
    if plan["family"] == "catboost" and plan["front"] == "native":
        options = {"cat_features": ("ward",), "one_hot_max_size": plan["one-hot size"]}
    model = (FAMILIES | OTHER_FAMILIES)[plan["family"]](**options)
    number_step = NUMBER_STEPS[plan["number step"]]()
    if plan["front"] == "numbers":
        model = make_pipeline(number_step, model)
    elif plan["front"] == "columns":
        level_step = LEVEL_STEPS[plan["level step"]]()
        front = make_column_transformer(
            (number_step, [0, 1, 2]), (level_step, [3]), sparse_threshold=0
        )
        model = make_pipeline(front, model)
    if plan["wrapper"] == "search":
        return model_selection.GridSearchCV(model, {}, cv=[(np.arange(150), np.arange(150, 170))])
    if plan["wrapper"] == "calibrated":
        return CalibratedClassifierCV(model, cv=2)
    if plan["wrapper"] == "fixed" and plan["classes"] == 2:
        fixed = getattr(model_selection, "FixedThresholdClassifier", None)
        return fixed(model, threshold=0.35) if fixed else model
    return model
