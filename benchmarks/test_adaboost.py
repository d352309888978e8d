"""The standard cases, against the model's own predict and the plain reference."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest

from adawhips import AdaWHIPS, _core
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
    one, greedy = (
        AdaWHIPS(model, search=s, n_jobs=1).fit(case.X_train) for s in ("beam", "greedy")
    )
    two = copy.copy(one)
    two.n_jobs = 2
    assert (one.explain(rows).predictions == model.predict(rows)).all()
    ours, paired, framed, avx2, plain, predict = race(
        lambda: one.explain(rows),
        lambda: two.explain(rows),
        lambda: one.explain(rows).to_frame(),
        lambda: on_avx2(one.explain, rows),
        lambda: greedy.explain(rows),
        lambda: model.predict(rows),
    )
    figures = {
        "us a row": ours / N_ROWS * 1e6,
        "predict / ours (> 10)": predict / ours,
        "with to_frame": predict / framed,
        "on AVX2": predict / avx2,
        "two threads (> 1.7)": ours / paired,
        "greedy, us": plain / N_ROWS * 1e6,
        "predict / greedy": predict / plain,
    }
    report(case.name, figures)


def on_avx2(call, *arguments):
    """As on a CPU without AVX-512. One without AVX2 keeps its own best path."""
    _core.use_cpu_path("avx2" if "avx2" in _core.CPU_PATHS else _core.CPU_PATHS[-1])
    try:
        return call(*arguments)
    finally:
        _core.use_cpu_path(_core.CPU_PATHS[-1])


def share_searched(explainer, rows):
    fitted = explainer._fitted
    listed = fitted.engine.explain(rows, None, fitted.book, 1, 0, False)[0]["rule"]
    return 1 - np.append(fitted.listed.rules["is_good"], 0)[listed].mean()


def test_rows_that_miss_the_book(race, report, case):
    """Flagged rows alone, and rows whose columns were shuffled apart, as from another source."""
    model, rows = case.model, bulk_rows(case.X_test, N_ROWS)
    explainer, labels = AdaWHIPS(model, n_jobs=1).fit(case.X_train), model.predict(rows)
    kinds = {
        "all": rows,
        "flagged": np.resize(rows[labels != pd.Series(labels).mode()[0]], rows.shape),
        "shuffled": np.random.default_rng(0).permuted(rows, axis=0),
    }
    calls = [partial(explainer.explain, X) for X in kinds.values()]
    *times, predict = race(*calls, lambda: model.predict(rows), rounds=3)
    for (kind, X), ours in zip(kinds.items(), times, strict=True):
        searched = 100 * share_searched(explainer, X)
        report(
            case.name, {f"{kind}: % searched": searched, f"{kind}: predict / ours": predict / ours}
        )


def test_one_row_and_fit(race, report, case):
    model, rows, bulk = case.model, case.X_test[:50], bulk_rows(case.X_test, N_ROWS)
    explainer = AdaWHIPS(model).fit(case.X_train)
    ours, predict, fit, avx2, predict_all = race(
        lambda: [explainer.explain_instance(x).rule for x in rows],
        lambda: model.predict(rows[:1]),
        lambda: AdaWHIPS(model).fit(case.X_train),
        lambda: on_avx2(AdaWHIPS(model).fit, case.X_train),
        lambda: model.predict(bulk),
        rounds=3,
    )
    figures = {
        "one row, us": ours / len(rows) * 1e6,
        "predict / ours (> 300)": predict / (ours / len(rows)),
        "fit, ms": fit * 1e3,
        "fit / predict (< 1)": fit / predict_all,
        "on AVX2": avx2 / predict_all,
    }
    report(case.name, figures)


def test_against_the_reference(race, report, case):
    """The same search on both sides. The reference's call of `predict` is not counted."""
    model, rows, few = case.model, bulk_rows(case.X_test, N_ROWS), 10
    greedy = AdaWHIPS(model, search="greedy", n_jobs=1).fit(case.X_train)
    reference = ReferenceAdaWHIPS(model).fit(case.X_train)
    ours, plain, labelling = race(
        lambda: greedy.explain(rows),
        lambda: reference.explain(rows[:few]),
        lambda: model.predict(rows[:few]),
        rounds=2,
    )
    report(case.name, {"reference / greedy": (plain - labelling) / few / (ours / N_ROWS)})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_same_rules_as_the_reference(report, name, frame, algorithm):
    case = Case(name, frame, algorithm)
    rows = case.X_test[:25]
    plain = ReferenceAdaWHIPS(case.model).fit(case.X_train).explain(rows)
    batch = AdaWHIPS(case.model, search="greedy").fit(case.X_train).explain(rows)
    for ours, theirs in zip(batch, plain, strict=True):
        assert (ours.rule, ours.reference) == (theirs.rule, theirs.reference)
        assert ours.counterfactuals == theirs.counterfactuals
    report(name, {f"{algorithm} rows": len(rows)})
