"""Small made-up tables and quick models of every family, shared by the tests of models."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import walking
import xgboost as xgb
from sklearn import ensemble as sk
from sklearn.tree import DecisionTreeClassifier

from adawhips import SAMMERClassifier

HAS_SAMME_R = hasattr(sk.AdaBoostClassifier, "_boost_real")
SAMME = {"algorithm": "SAMME"} if HAS_SAMME_R else {}
TREE = DecisionTreeClassifier(max_depth=3)
SMALL = {"n_estimators": 8, "random_state": 0}
QUIET = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5}


def xgboost(**options):
    return xgb.XGBClassifier(**SMALL | {"max_depth": 3, "n_jobs": 1} | options)


def lightgbm(**options):
    return lgb.LGBMClassifier(**SMALL | QUIET | {"num_leaves": 8, "learning_rate": 0.4} | options)


def histogram(**options):
    return sk.HistGradientBoostingClassifier(max_iter=8, max_depth=3, random_state=0, **options)


FAMILIES = {
    "samme": sk.AdaBoostClassifier(TREE, **SMALL, **SAMME),
    "samme.r": SAMMERClassifier(TREE, **SMALL),
    "gradient": sk.GradientBoostingClassifier(learning_rate=0.4, **SMALL),
    "histogram": histogram(learning_rate=0.4, categorical_features="from_dtype"),
    "forest": sk.RandomForestClassifier(**SMALL),
    "extra": sk.ExtraTreesClassifier(max_depth=6, **SMALL),
    "xgboost": xgboost(enable_categorical=True),
    "lightgbm": lightgbm(),
}


def numbers(n_classes=2, gaps=False, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4))
    X[:, 1], X[:, 2] = X[:, 1].round(1), X[:, 2].round()
    signal = X[:, 0] + X[:, 1] * X[:, 3] + 2 * (X[:, 2] == 0) + rng.normal(size=400) / 2
    if gaps:
        X[rng.random(X.shape) < 0.15] = np.nan
        signal += 2 * np.isnan(X[:, 3])
    return X, np.digitize(signal, np.quantile(signal, [0.3, 0.7, 0.85][: n_classes - 1]))


def categories(n_classes=2, towns=("Ayr", "Bath", "Cork", "Diss", "Ely")):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(
        {
            "blood pressure": rng.normal(size=400),
            "town": pd.Categorical(rng.choice([*towns, None], 400), towns[::-1]),
            "age": rng.integers(20, 90, 400),
            "ward": pd.Categorical(rng.choice([300, 5, 10, 2], 400)),
            "grade": pd.Categorical(
                rng.choice(["lo", "mid", "hi"], 400), ["lo", "mid", "hi"], True
            ),
        }
    )
    flags = X.town.isin(towns[1::2]), X.town.isna(), X.ward == 10, X.grade == "hi", X.age > 60
    return X, np.minimum(sum(flag.to_numpy(int) for flag in flags), n_classes) % n_classes


def beside_cuts(ensemble, X):
    """For each numeric split, a row that reaches it, moved onto and around the cut."""
    reached = walking.leaves(ensemble, X)
    row = np.zeros(len(ensemble.feature), dtype=int)
    row[reached] = np.arange(len(X))[:, None]
    splits = np.flatnonzero(ensemble.feature >= 0)
    for node in splits[::-1]:
        row[node] = row[ensemble.children[node]].max()
    splits = splits[(ensemble.left_set[splits] < 0) & (np.abs(ensemble.cut[splits]) < 1e30)]
    moved = []
    for dtype in (np.float64, np.float32):
        cut = ensemble.cut[splits].astype(dtype)
        for values in (cut, np.nextafter(cut, dtype(np.inf)), np.nextafter(cut, dtype(-np.inf))):
            moved.append(X[row[splits]])
            moved[-1][np.arange(len(splits)), ensemble.feature[splits]] = values
    return np.vstack([X, *moved])
