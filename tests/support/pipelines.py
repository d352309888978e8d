"""Made-up patients and pipelines for them, shared by the tests of pipelines."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

NUMBERS, TEXTS = ["age", "dose", "visits"], ["ward", "sex"]


def patients(n=300, seed=0, gaps=0.1, scale=1.0):
    """A frame and its outcomes. `dose` is of the order of `scale`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(n)],
            "age": rng.integers(18, 90, n).astype(float),
            "dose": rng.lognormal(0, 1, n).round(2) * scale,
            "visits": rng.integers(0, 9, n),
            "ward": rng.choice(
                ["ICU", "ER", "day", "eye", "rare"], n, p=[0.3, 0.3, 0.2, 0.17, 0.03]
            ),
            "sex": rng.choice(["F", "M"], n),
            "smoker": rng.random(n) < 0.4,
        }
    )
    risk = 1.5 * X.age.between(45, 70) + (X.dose > scale) + X.ward.isin(["ICU", "eye"])
    risk += X.smoker + 0.5 * (X.visits == 0) + 0.4 * (X.sex == "F") + rng.normal(0, 0.5, n)
    for name in ("age", "dose", "ward"):
        lost = rng.random(n) < gaps
        X[name] = X[name].mask(lost)
        risk += lost * 0.8
    return X, (risk > risk.median()).to_numpy().astype(int)


def require_polars():
    try:
        ColumnTransformer([("a", "passthrough", ["a"])]).fit(pl.DataFrame({"a": [1]}))
    except AttributeError:
        pytest.skip("this scikit-learn is too old to read frames of this Polars")


def as_polars(X):
    require_polars()
    return pl.DataFrame(
        {name: [None if pd.isna(value) else value for value in X[name].tolist()] for name in X}
    )


def adaboost(n=15, depth=2):
    stump = DecisionTreeClassifier(max_depth=depth)
    return AdaBoostClassifier(stump, n_estimators=n, random_state=0)


def pipeline(numbers=None, texts=None, trees=None, flag="passthrough", rename=str, **options):
    """Impute, scale and one-hot encode, unless other steps are given."""
    if numbers is None:
        numbers = [SimpleImputer(), pre.StandardScaler()]
    if texts is None:
        texts = [SimpleImputer(strategy="most_frequent"), one_hot()]
    parts = [
        ("num", make_pipeline(*numbers) if numbers else "passthrough", NUMBERS),
        ("cat", make_pipeline(*texts) if texts else "passthrough", TEXTS),
        ("flag", flag, ["smoker"]),
    ]
    parts = [(part, steps, [rename(name) for name in names]) for part, steps, names in parts]
    front = ColumnTransformer(parts, **options)
    return clone(make_pipeline(front, adaboost() if trees is None else trees))


def on_the_cuts(ensemble, X, seed=0):
    """Rows of X whose floats are moved onto the cuts, and one and two steps to either side."""
    rng = np.random.default_rng(seed)
    rows = X.iloc[rng.integers(len(X), size=500)].reset_index(drop=True)
    for j, name in enumerate(X):
        cuts = ensemble.cut[(ensemble.feature == j) & np.isfinite(ensemble.cut)]
        if ensemble.columns[j].levels is None and len(cuts) and X[name].dtype.kind == "f":
            values = rng.choice(cuts, len(rows)).astype(np.dtype(X[name].dtype.type))
            for _ in range(2):
                way = rng.integers(-1, 2, len(rows))
                beside = np.nextafter(values, np.copysign(np.inf, way).astype(values.dtype))
                values = np.where(way == 0, values, beside)
            column = ensemble.columns[j]
            moved = (rng.random(len(rows)) < 0.7) & (values >= column.lowest)
            rows[name] = rows[name].mask(moved, values).astype(X[name].dtype)
    return rows


def histogram(**options):
    return HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=5, **options)


def one_hot(**options):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore"} | options)


def bins(**options):
    return pre.KBinsDiscretizer(**{"n_bins": 6, "strategy": "uniform"} | options)


def quantiles(**options):
    return pre.QuantileTransformer(n_quantiles=40, **options)


MEAN, MEDIAN = SimpleImputer(), SimpleImputer(strategy="median")
FLAGGED = SimpleImputer(add_indicator=True)
NUMBER_STEPS = {
    "impute only": [MEDIAN],
    "standard": [MEAN, pre.StandardScaler()],
    "scale, then impute": [pre.StandardScaler(), MEDIAN],
    "clipped": [MEAN, pre.MinMaxScaler(clip=True)],
    "max abs": [FLAGGED, pre.MaxAbsScaler()],
    "robust": [MEDIAN, pre.RobustScaler()],
    "yeo-johnson": [MEDIAN, pre.PowerTransformer()],
    "uniform": [MEDIAN, quantiles()],
    "normal": [FLAGGED, quantiles(output_distribution="normal")],
    "log1p": [MEAN, pre.FunctionTransformer(np.log1p), pre.StandardScaler()],
    "log1p, then impute": [pre.FunctionTransformer(np.log1p), MEAN],
    "negated": [MEAN, pre.FunctionTransformer(np.negative), pre.FunctionTransformer()],
    "binarized": [MEAN, pre.StandardScaler(), pre.Binarizer()],
    "one-hot bins": [MEDIAN, bins()],
    "ordinal bins": [FLAGGED, bins(encode="ordinal")],
    "ordinal bins, encoded": [MEDIAN, bins(encode="ordinal"), one_hot()],
    "bins of quantiles": [MEDIAN, quantiles(), bins(encode="onehot-dense"), SelectKBest(k=9)],
    "bins of negatives": [MEAN, pre.FunctionTransformer(np.negative), bins()],
    "union": [make_union(MEAN, MissingIndicator(), make_pipeline(MEAN, bins()))],
    "selected": [FLAGGED, pre.StandardScaler(), SelectKBest(k=3), VarianceThreshold()],
    "zero is missing": [MEAN, SimpleImputer(missing_values=0, add_indicator=True), quantiles()],
}
TEXT_STEPS = {
    "one-hot": [one_hot()],
    "strict": [one_hot(handle_unknown="error")],
    "drop first": [one_hot(drop="first")],
    "if binary": [one_hot(drop="if_binary", sparse_output=False), pre.StandardScaler()],
    "infrequent": [one_hot(handle_unknown="infrequent_if_exist", min_frequency=0.18)],
    "constant": [SimpleImputer(strategy="constant", add_indicator=True), one_hot()],
    "ordinal": [
        pre.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        )
    ],
    "ordinal, imputed": [pre.OrdinalEncoder(max_categories=4), MEDIAN],
    "target": [pre.TargetEncoder()],
}
