"""Fit, explain, recount and print the rules, with an installed adawhips and none of its extras."""

import pickle
from importlib.resources import files

from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS, SAMMERClassifier

package = files("adawhips")
assert "site-packages" in str(package), f"{package} is not an installed copy"
for name in ("py.typed", "_core.pyi", "report/templates/card.html", "report/templates/cohort.js"):
    assert (package / name).is_file(), f"{name} was not installed"

for load, booster in ((load_breast_cancer, AdaBoostClassifier), (load_wine, SAMMERClassifier)):
    X, y = load(return_X_y=True)
    reference, new = X[::2], X[1::2]
    model = booster(DecisionTreeClassifier(max_depth=2), n_estimators=40, random_state=0)
    labels = model.fit(reference, y[::2]).predict(reference)
    for search in ("greedy", "beam"):
        explainer = AdaWHIPS(model, search=search, n_jobs=2).fit(reference)
        batch = pickle.loads(pickle.dumps(explainer)).explain(new)
        assert (batch.predictions == model.predict(new)).all()
        for one in batch:
            covered = labels[one.rule.covers(reference)]
            assert one.n_covered == len(covered)
            assert one.n_agreeing == (covered == one.prediction).sum()
            print(one.rule, one.n_agreeing, one.n_covered, one.contrasts)
