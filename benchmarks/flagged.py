"""Rules for flagged rows, under the defaults: python -m benchmarks.flagged FOLDER...

A flagged row is one whose prediction is not the most common one. Each data set is split 60/40, and
its rules are scored leave-one-out on the test rows, for three models.
"""

import argparse
import ast
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from adawhips import AdaWHIPS

from .cases import CACHE, cached, load

MOST_ROWS = 12_000
# The search's constants were chosen on these data sets.
TUNING = ("adult", "cardio", "german", "mental14", "retinopathy", "thyroid")
MODELS = {
    "AdaBoost": lambda: AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=3), n_estimators=200, random_state=0
    ),
    "XGBoost": lambda: XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1),
    "forest": lambda: RandomForestClassifier(random_state=0),
}


@dataclass
class FlaggedCase:
    name: str
    family: str
    model: object
    train: np.ndarray
    test: np.ndarray


def cases(folders, only=None, seed=1):
    frames = {name: frame for folder in folders or [None] for name, frame in load(folder).items()}
    for name, frame in sorted(frames.items()):
        if only is not None and name not in only:
            continue
        frame = frame.sample(MOST_ROWS, random_state=0) if len(frame) > MOST_ROWS else frame
        X = pd.get_dummies(frame.drop(columns="target"), dtype=float).to_numpy(np.float32)
        y = np.unique(frame["target"].tolist(), return_inverse=True)[1]
        train, test, y_train, _ = train_test_split(X, y, test_size=0.4, random_state=seed)
        key = joblib.hash((train, y_train, sklearn.__version__))[:12]
        for family, make in MODELS.items():
            path = CACHE / "models" / f"flagged-{name}-{family}-{key}.pkl"
            model = cached(path, lambda: make().fit(train, y_train))  # noqa: B023
            yield FlaggedCase(name, family, model, train, test)


def scored_rows(case, **options):
    """A row for each test row: what its rule stated, and what it delivered."""
    batch = AdaWHIPS(case.model, **options).fit(case.train).explain(case.test)
    scores, labels = batch.evaluate(case.test, leave_one_out=True), batch.class_index
    sizes = np.bincount(labels)
    figures = {
        "flagged": labels != sizes.argmax(),
        "stated": batch.expected_precision,
        "precision": scores.precision,
        "recall": scores.n_agreeing / np.maximum(sizes[labels] - 1, 1),
        "terms": batch.n_terms,
        "under 0.7": scores.precision < 0.7,
        "reached": batch.status == "reached",
        "n_covered": scores.n_covered,
    }
    return pd.DataFrame(figures).assign(data=case.name, family=case.family)


def share_pushing(case, **options):
    """Of the terms of 100 flagged rows, the share across which the model is less sure."""
    batch = AdaWHIPS(case.model, **options).fit(case.train).explain(case.test)
    labels, moved, rows = batch.class_index, [], []
    for row in np.flatnonzero(labels != np.bincount(labels).argmax())[:100].tolist():
        for term in batch[row].rule.terms:
            across = case.train[~term.covers(case.train), term.position]
            if len(across):
                rows.append(row)
                moved.append(case.test[row].copy())
                moved[-1][term.position] = across.max() if term.op == ">" else across.min()
    before, after = (case.model.predict_proba(np.array(X)) for X in (case.test[rows], moved))
    return (after < before)[np.arange(len(rows)), labels[rows]].mean()


def by_case(rows):
    shown = ["stated", "precision", "recall", "terms", "under 0.7", "reached"]
    table = rows.groupby(["flagged", "data", "family"])[shown].mean()
    return table.assign(error=table.stated - table.precision)


def summary(rows):
    """Means over the cases, and the shares about `reached`, which are pooled over rows."""
    table = by_case(rows)
    means = table.drop(columns="error").groupby("flagged").mean()
    means["error, mean size"] = table.error.abs().groupby("flagged").mean()
    means["error, worst"] = table.error.groupby("flagged").max()
    tested = rows[rows.n_covered >= 10]
    delivered = (tested.precision >= 0.9)[tested.reached]
    means["reached deliver 0.9"] = delivered.groupby(tested.flagged).mean()
    means["0.97 are reached"] = tested[tested.precision >= 0.97].groupby("flagged").reached.mean()
    return means.rename({True: "flagged", False: "other"})[::-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="of CSV files")
    parser.add_argument("--only", nargs="+", help="the names of the data sets to run")
    parser.add_argument("--seed", type=int, default=1, help="of the split")
    parser.add_argument("--options", type=ast.literal_eval, default={}, help="a dict for AdaWHIPS")
    args = parser.parse_args()
    chosen = list(cases(args.folders, args.only, args.seed))
    rows = pd.concat([scored_rows(case, **args.options) for case in chosen], ignore_index=True)
    print(by_case(rows).loc[True].round(3).to_string(), end="\n\n")
    tuned = rows.data.isin(TUNING)
    halves = {"tuning half": rows[tuned], "other half": rows[~tuned], "all": rows}
    tables = {name: summary(half) for name, half in halves.items() if len(half)}
    print(pd.concat(tables).round(3).to_string())
    pushing = np.mean([share_pushing(case, **args.options) for case in chosen])
    print(f"\nTerms of flagged rows that push toward the decision: {pushing:.1%}")


if __name__ == "__main__":
    main()
