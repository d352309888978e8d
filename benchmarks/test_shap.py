"""Each family of models, beside shap's TreeExplainer."""

import pytest
import shap

from adawhips import AdaWHIPS

from .cases import Case, bulk_rows
from .conftest import frames
from .families import FAMILIES, fitted

N_ROWS = 10_000


@pytest.mark.parametrize("family", FAMILIES)
def test_beside_shap(race, report, request, family):
    found = frames(request.config.getoption("--data"))
    # Binary, since shap refuses a multi-class GradientBoosting.
    name = (
        "thyroid"
        if "thyroid" in found
        else next(n for n in found if found[n].target.nunique() == 2)
    )
    case = Case(name, found[name])
    model, rows = fitted(family, case, case.X_train), bulk_rows(case.X_test, N_ROWS)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=1)
    explainer, peer = AdaWHIPS(model, n_jobs=1).fit(case.X_train), shap.TreeExplainer(model)
    assert (explainer.explain(rows).predictions == model.predict(rows)).all()
    ours, theirs = race(
        lambda: explainer.explain(rows),
        lambda: peer.shap_values(rows, check_additivity=False),
        rounds=1 if family in ("RandomForest", "ExtraTrees") else 3,
    )
    figures = {
        "us a row": ours / N_ROWS * 1e6,
        "shap / ours (> 2)": theirs / ours,
    }
    report(family, figures)
