"""Made-up patients and pipelines for them, shared by the tests of pipelines."""

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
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


def as_polars(X):
    return pl.DataFrame(
        {name: [None if pd.isna(value) else value for value in X[name].tolist()] for name in X}
    )


def adaboost(n=30, depth=2):
    stump = DecisionTreeClassifier(max_depth=depth)
    return AdaBoostClassifier(stump, n_estimators=n, random_state=0)


def pipeline(numbers=None, texts=None, trees=None, **options):
    """Impute, scale and one-hot encode, unless other steps are given."""
    if numbers is None:
        numbers = [SimpleImputer(), StandardScaler()]
    if texts is None:
        texts = [SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")]
    front = ColumnTransformer(
        [
            ("num", make_pipeline(*numbers) if numbers else "passthrough", NUMBERS),
            ("cat", make_pipeline(*texts) if texts else "passthrough", TEXTS),
            ("flag", "passthrough", ["smoker"]),
        ],
        **options,
    )
    return make_pipeline(front, adaboost() if trees is None else trees)


def on_the_cuts(ensemble, X, seed=0):
    """Rows of X whose floats are moved onto the cuts, and one and two steps to either side."""
    rng = np.random.default_rng(seed)
    rows = X.iloc[rng.integers(len(X), size=1500)].reset_index(drop=True)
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
