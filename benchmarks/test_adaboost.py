"""The standard cases, against the model's own predict and the plain reference."""

import copy

import pytest

from adawhips import AdaWHIPS
from adawhips.reference import ReferenceAdaWHIPS

from .cases import ALGORITHMS, Case, bulk_rows

N_ROWS = 10_000


@pytest.fixture
def case(name, frame):
    case = Case(name, frame)
    if len(case.model.estimators_) < case.n_estimators / 4:
        pytest.skip("boosting stopped early, so this is no standard model to time")
    return case


def test_explain(race, report, case):
    model, rows = case.model, bulk_rows(case.X_test, N_ROWS)
    one, beam = (AdaWHIPS(model, search=s, n_jobs=1).fit(case.X_train) for s in ("greedy", "beam"))
    two = copy.copy(one)
    two.n_jobs = 2
    reference = ReferenceAdaWHIPS(model).fit(case.X_train)
    assert (one.explain(rows).predictions == model.predict(rows)).all()
    ours, paired, wide, predict, plain = race(
        lambda: one.explain(rows),
        lambda: two.explain(rows),
        lambda: beam.explain(rows),
        lambda: model.predict(rows),
        lambda: [reference.explain_instance(x) for x in rows[:3]],
    )
    figures = {
        "us a row": ours / N_ROWS * 1e6,
        "predict / ours (> 2)": predict / ours,
        "reference / ours (> 5,000)": (plain / 3) / (ours / N_ROWS),
        "two threads (> 1.7)": ours / paired,
        "beam, us": wide / N_ROWS * 1e6,
        "beam / predict (< 5)": wide / predict,
    }
    report(case.name, figures)


def test_one_row_and_fit(race, report, case):
    model, rows = case.model, case.X_test[:20]
    explainer = AdaWHIPS(model).fit(case.X_train)
    ours, predict, fit, predict_all = race(
        lambda: [explainer.explain_instance(x).rule for x in rows],
        lambda: model.predict(rows[:1]),
        lambda: AdaWHIPS(model).fit(case.X_train),
        lambda: model.predict(case.X_train),
    )
    figures = {
        "one row, us": ours / len(rows) * 1e6,
        "predict / ours (> 100)": predict / (ours / len(rows)),
        "fit, ms": fit * 1e3,
        "fit / predict (< 2)": fit / predict_all,
    }
    report(case.name, figures)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_same_rules_as_the_reference(report, name, frame, algorithm):
    case = Case(name, frame, algorithm)
    rows = case.X_test[:25]
    reference = ReferenceAdaWHIPS(case.model).fit(case.X_train)
    for x, ours in zip(rows, AdaWHIPS(case.model).fit(case.X_train).explain(rows), strict=True):
        theirs = reference.explain_instance(x)
        assert (ours.rule, ours.reference) == (theirs.rule, theirs.reference)
        assert ours.counterfactuals == theirs.counterfactuals
    report(name, {f"{algorithm} rows": len(rows)})
