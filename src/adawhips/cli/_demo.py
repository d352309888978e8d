"""`adawhips demo`: the whole job on data that comes with scikit-learn."""

from __future__ import annotations

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from ..explainer import AdaWHIPS


def demo() -> int:
    data = load_breast_cancer()
    labels = data.target_names[data.target]
    X, X_rest, y, _ = train_test_split(data.data, labels, test_size=0.4, random_state=0)
    X_holdout, X_new = train_test_split(X_rest, test_size=0.4, random_state=0)
    tree = DecisionTreeClassifier(max_depth=2)
    model = AdaBoostClassifier(tree, n_estimators=50, random_state=0).fit(X, y)
    explainer = AdaWHIPS(model, feature_names=data.feature_names.tolist())
    batch = explainer.fit(X, X_holdout=X_holdout).explain(X_new, progress=False)

    print(f"AdaBoost, fitted on {len(X)} rows of UCI's Breast Cancer Wisconsin (Diagnostic) data.")
    for label in model.classes_:
        print(f"\nA new case that it calls {label}:\n")
        print(batch[batch.predictions == label][0])
    scores = batch.evaluate(X_new, leave_one_out=True)
    print(
        f"\nOver {len(batch)} new cases, a rule has {batch.n_terms.mean():.1f} terms on average "
        f"and covers {scores.coverage.mean():.0%} of the others,\nwith a mean precision of "
        f"{scores.precision.mean():.0%}. For your own model, see: adawhips explain --help"
    )
    return 0
