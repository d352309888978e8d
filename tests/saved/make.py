"""Save one of everything with the installed adawhips: python tests/saved/make.py FOLDER

Run this once for each new format. The folders of earlier formats must never be made again.
"""

import json
import pickle
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS, Explanations, SAMMERClassifier

LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "xgboost-cpu", "lightgbm")
REFERENCE, HOLDOUT, NEW = slice(120), slice(120, 160), slice(160, 172)
FEW = {"n_estimators": 4, "random_state": 0}
LIGHTGBM = {"num_leaves": 4, "learning_rate": 0.6, "min_data_per_group": 5, "verbose": -1}


def patients():
    rng, n = np.random.default_rng(0), NEW.stop
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n).astype(float),
            "bmi": rng.normal(27, 5, n).round(1),
            "ward": pd.Categorical(rng.choice(["ER", "ICU", "day"], n)),
            "patient": pd.Categorical([f"MRN{number:04}" for number in range(n)]),
        },
        index=np.arange(n) + 1000,
    )
    risk = (X.age - 55) / 15 + (X.bmi - 27) / 5 + 2 * (X.ward == "ICU") + rng.normal(size=n) / 2
    return X, risk.to_numpy()


def cases():
    """Each case's name, model, table, outcomes and options."""
    everything, risk = patients()
    y, grade = (risk > 1).astype(int), np.digitize(risk, [0, 1.5])
    words = np.array(["home", "admit"])[y]
    numbers = everything[["age", "bmi"]]
    everything = everything.assign(bmi=everything.bmi.mask(np.arange(len(y)) % 7 == 0))
    mixed = everything.drop(columns="patient")
    days = {"ER": date(2024, 1, 1), "ICU": date(2024, 7, 1), "day": None}
    dated = mixed.assign(ward=pd.Series([days[ward] for ward in mixed.ward], mixed.index, object))

    def fitted(model, X, y, **options):
        return model.fit(X[REFERENCE], y[REFERENCE]), X, y, options

    def boosted(kind=ensemble.AdaBoostClassifier):
        return kind(DecisionTreeClassifier(max_depth=2), **FEW)

    def gradient():
        return ensemble.GradientBoostingClassifier(max_depth=2, learning_rate=0.6, **FEW)

    def pipeline(unknown="ignore"):
        steps = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "bmi"]),
            (OneHotEncoder(handle_unknown=unknown), ["ward"]),
        )
        return make_pipeline(steps, gradient())

    histogram = ensemble.HistGradientBoostingClassifier(max_iter=4, max_depth=2, learning_rate=0.6)
    xgboost = xgb.XGBClassifier(max_depth=2, enable_categorical=True, n_jobs=1, **FEW)
    matrix = xgb.DMatrix(mixed[REFERENCE], y[REFERENCE], enable_categorical=True)
    dataset = lgb.Dataset(mixed[REFERENCE], y[REFERENCE])
    booster = {"objective": "binary:logistic", "max_depth": 2, "nthread": 1}
    return {
        "adaboost": fitted(boosted(), numbers.to_numpy(), y, feature_names=["age", "bmi"]),
        "samme_r": fitted(boosted(SAMMERClassifier), numbers, grade, class_names=[*"ABC"]),
        "gradient": fitted(gradient(), numbers, words, n_bootstraps=20, max_terms=2),
        "histogram": fitted(histogram, mixed, y, top_fraction=1.0),
        "forest": fitted(ensemble.RandomForestClassifier(max_depth=3, **FEW), numbers, grade),
        "extra_trees": fitted(
            ensemble.ExtraTreesClassifier(max_depth=3, **FEW), sparse.csr_matrix(numbers), y
        ),
        "xgboost": fitted(xgboost, mixed, y, exclude_features=["bmi"]),
        "lightgbm": fitted(lgb.LGBMClassifier(n_jobs=1, **LIGHTGBM, **FEW), mixed, words),
        "xgboost_booster": (xgb.train(booster, matrix, 4), mixed, y, {}),
        "lightgbm_booster": (
            lgb.train(LIGHTGBM | {"objective": "binary", "num_threads": 1}, dataset, 4),
            mixed,
            y,
            {},
        ),
        "pipeline": fitted(pipeline(), everything, words, top_fraction=1.0),
        "threshold": fitted(FixedThresholdClassifier(gradient(), threshold=0.3), numbers, y),
        "calibrated": fitted(CalibratedClassifierCV(pipeline(), cv=2), everything, y),
        "dates_and_none": fitted(CalibratedClassifierCV(pipeline("error"), cv=2), dated, y),
        "beam": fitted(boosted(), numbers, y, search="beam", coverage_weight=0.2),
        # From format 2 on.
        "cut_off": fitted(pipeline(), everything, y, threshold=0.3, search="beam"),
        "stand_in": fitted(make_pipeline(PCA(), LogisticRegression()), numbers, y),
    }


def main(folder):
    folder.mkdir(exist_ok=True)
    (folder / "libraries.txt").write_text("".join(f"{x}=={version(x)}\n" for x in LIBRARIES))

    def save(name, value):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))

    results, rows = {}, {}
    for name, (model, X, y, options) in cases().items():
        explainer = AdaWHIPS(model, **{"search": "greedy"} | options)
        explainer.fit(X[REFERENCE], y[REFERENCE], X_holdout=X[HOLDOUT], y_holdout=y[HOLDOUT])
        batch, rows[name] = explainer.explain(X[NEW]), X[NEW]
        results[name] = {
            "model_fingerprint": batch.provenance.model_fingerprint,
            **{key: values.tolist() for key, values in batch.to_columns().items()},
            "contrasts": [one.contrasts for one in batch],
        }
        save(name, explainer)
        if name != "pipeline":
            continue
        joblib.dump(explainer, folder / "pipeline.joblib")
        save("summary", batch.summary(by="ward"))  # after which the batch holds more than it did
        save("batch", batch)
        joblib.dump(batch, folder / "batch.joblib")
        (folder / "batch.json").write_text(batch.to_json() + "\n")
        save("batch_from_json", Explanations.from_json(batch.to_json()))
        save("explanation", batch[1])
        save("scored_rule", explainer.score_rule("age > 60 AND ward != day", "admit"))
        save("unfitted", AdaWHIPS(model, max_terms=3))
    save("rows", rows)
    lines = (f"{json.dumps(name)}: {json.dumps(figures)}" for name, figures in results.items())
    (folder / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
