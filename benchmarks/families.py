"""Fidelity and rule quality for each family of models.

    python -m benchmarks.families [FOLDER] [--family NAME ...] [--data NAME ...]

For each data set, checks that the explainer's prediction is the model's on every row, again with
gaps added where the model takes them, and prints leave-one-out figures on the test rows.
"""

import argparse
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble

from adawhips import AdaWHIPS

from .cases import Case, cached, load

BOOSTED = {"n_estimators": 150, "max_depth": 4, "learning_rate": 0.1}
FOREST = {"n_estimators": 100, "max_depth": 12}
FAMILIES = {
    "GradientBoosting": lambda: ensemble.GradientBoostingClassifier(**BOOSTED),
    "HistGradientBoosting": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=150, max_depth=4
    ),
    "RandomForest": lambda: ensemble.RandomForestClassifier(**FOREST),
    "ExtraTrees": lambda: ensemble.ExtraTreesClassifier(**FOREST),
    "XGBoost": lambda: xgboost.XGBClassifier(**BOOSTED),
    "LightGBM": lambda: lightgbm.LGBMClassifier(**BOOSTED, verbose=-1),
}
GAP_SHARE = 0.1


def fitted(family, case, X):
    """The family's model on the training rows `X`, with the classes numbered for XGBoost."""
    model = FAMILIES[family]().set_params(random_state=case.seed)
    y = np.unique(case.y_train, return_inverse=True)[1]
    key = joblib.hash((case.key, X, repr(model), xgboost.__version__, lightgbm.__version__))
    return cached(case.cache / "models" / f"{family}-{key[:12]}.pkl", lambda: model.fit(X, y))


def explained(model, train, test, options):
    """The test rows' explanations, and how many predictions on any row are not the model's."""
    rows = np.vstack([test, train])
    batch = AdaWHIPS(model, **options).fit(train).explain(rows)
    return batch[: len(test)], int((batch.predictions != model.predict(rows)).sum())


def measure(family, case, first, options):
    model = fitted(family, case, case.X_train)
    batch, wrong = explained(model, case.X_train, case.X_test, options)
    unseen = batch.evaluate(case.X_test, leave_one_out=True)
    rng = np.random.default_rng(case.seed)
    train, test = (
        np.where(rng.random(X.shape) < GAP_SHARE, np.nan, X) for X in (case.X_train, case.X_test)
    )
    try:
        model.predict(test[:1] * np.nan)
    except ValueError:  # this family takes no gaps
        wrong_with_gaps = np.nan
    else:
        wrong_with_gaps = explained(fitted(family, case, train), train, test, options)[1]
    return {
        "wrong": wrong,
        "wrong with gaps": wrong_with_gaps,
        "coverage": unseen.coverage[:first].mean(),
        "precision": unseen.precision[:first].mean(),
        "terms": batch.n_terms[:first].mean(),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="CSV files (default: bundled data)")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--data", nargs="+", help="data sets, by file name without its suffix")
    parser.add_argument("--first", type=int, help="average over this many test rows (default: all)")
    parser.add_argument("--search", choices=("greedy", "beam"), default="beam")
    parser.add_argument("--target-stability", type=float, default=0.95)
    args = parser.parse_args()
    options = {"search": args.search, "target_stability": args.target_stability}
    frames = load(args.folder)
    if unknown := set(args.data or ()) - set(frames):
        parser.error(f"no data set is called {sorted(unknown)}; there are {list(frames)}")
    cases = [Case(name, frames[name]) for name in args.data or frames]
    wrong = 0
    for family in args.family:
        figures = {case.name: measure(family, case, args.first, options) for case in cases}
        table = pd.DataFrame(figures).T
        wrong += table.filter(like="wrong").sum().sum()
        table.loc["mean"] = table.mean()
        print(f"\n{family}\n{table.round(3).to_string(na_rep='refused')}", flush=True)
    if wrong:
        raise SystemExit(f"{wrong:.0f} predictions differ from the model's.")


if __name__ == "__main__":
    main()
