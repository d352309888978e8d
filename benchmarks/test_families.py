"""Each other family of models on the standard cases, beside the library's own predict."""

import pytest

from adawhips import AdaWHIPS

from .cases import Case, bulk_rows
from .families import FAMILIES, fitted

N_ROWS = 10_000


@pytest.mark.parametrize("family", FAMILIES)
def test_predict_over_explain(race, report, name, frame, family):
    case = Case(name, frame)
    model, rows = fitted(family, case, case.X_train), bulk_rows(case.X_test, N_ROWS)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=1)
    explainer = AdaWHIPS(model, n_jobs=1).fit(case.X_train)
    assert (explainer.explain(rows).predictions == model.predict(rows)).all()
    ours, predict = race(lambda: explainer.explain(rows), lambda: model.predict(rows))
    report(name, {family: predict / ours})
