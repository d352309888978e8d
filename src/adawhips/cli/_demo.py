"""`adawhips demo`: the whole job on data that comes with scikit-learn."""

from __future__ import annotations

import textwrap

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from .._results.answer import CAVEAT
from ..explainer import AdaWHIPS

FLAGGED = "malignant"


def demo() -> int:
    data = load_breast_cancer()
    labels = data.target_names[data.target]
    X, X_rest, y, _ = train_test_split(data.data, labels, test_size=0.4, random_state=0)
    X_holdout, X_new = train_test_split(X_rest, test_size=0.4, random_state=0)
    tree = DecisionTreeClassifier(max_depth=2)
    model = AdaBoostClassifier(tree, n_estimators=50, random_state=0).fit(X, y)
    explainer = AdaWHIPS(model, feature_names=data.feature_names.tolist())
    batch = explainer.fit(X, X_holdout=X_holdout).explain(X_new, progress=False)
    flagged, reached = batch.predictions == FLAGGED, batch.status == "reached"

    _say(
        f"AdaBoost was fitted on {len(X)} cases of UCI's Breast Cancer Wisconsin (Diagnostic) "
        f"data. It flags {flagged.sum()} of {len(batch)} new cases as {FLAGGED}. This is the first "
        "of them whose rule reached the target:"
    )
    row = int(np.argmax(flagged & reached))
    print(batch[row], end="\n\n")
    _say(f"{explainer.what_if_instance(X_new[row])} {CAVEAT}")
    _say("And this is the first such case that it does not flag:")
    print(batch[int(np.argmax(~flagged & reached))], end="\n\n")

    scores = batch.evaluate(X_new, leave_one_out=True)
    print("Each rule, tried on the other new cases (means):")
    print("           Cases  Reached  Conditions  Precision  Coverage")
    for name, rows in ("flagged", flagged), ("others", ~flagged):
        print(
            f"  {name:8}{rows.sum():6}{reached[rows].sum():9}{batch.n_terms[rows].mean():12.1f}"
            f"{scores.precision[rows].mean():11.0%}{scores.coverage[rows].mean():10.0%}"
        )
    print("\nFor your own model, see: adawhips explain --help")
    return 0


def _say(paragraph: str) -> None:
    print(textwrap.fill(paragraph, 88), end="\n\n")
