"""Raw frames through an impute, scale and one-hot Pipeline, and what is done with the batch."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from adawhips import AdaWHIPS

from .cases import Case, bulk_rows, cached

N_ROWS = 10_000


def pipeline_around(model):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, model)


def test_pipeline(race, report, name, frame):
    case, rng = Case(name, frame), np.random.default_rng(0)
    train, test = (X.mask(rng.random(X.shape) < 0.03) for X in (case.train, case.test))
    model = cached(
        case.cache / "models" / f"pipeline-{case.key}.pkl",
        lambda: pipeline_around(case.estimator()).fit(train, case.y_train),
    )
    rows, explainer = bulk_rows(test, N_ROWS), AdaWHIPS(model).fit(train)
    # A batch caches its distinct rules, so every timed call gets a new one.
    fresh = [explainer.explain(rows) for _ in range(10)]
    assert (fresh.pop().predictions == model.predict(rows)).all()
    ours, predict, to_frame, evaluate, summary = race(
        lambda: explainer.explain(rows),
        lambda: model.predict(rows),
        lambda: fresh.pop().to_frame(),
        lambda: fresh.pop().evaluate(rows),
        lambda: fresh.pop().summary(),
        rounds=3,
    )
    figures = {
        "us a row": ours / N_ROWS * 1e6,
        "predict / ours (> 1)": predict / ours,
        "to_frame / explain (< 3)": to_frame / ours,
        "evaluate / explain (< 3)": evaluate / ours,
        "summary / explain (< 5)": summary / ours,
    }
    report(name, figures)


def wide_pipeline(n_columns):
    """500 rows, of which a tenth of the columns are categories."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(500, n_columns * 9 // 10)).round(2)).add_prefix("n")
    levels = pd.DataFrame(rng.choice(list("abc"), (500, n_columns // 10))).add_prefix("c")
    X, trees = pd.concat([numbers, levels], axis=1), RandomForestClassifier(30, random_state=0)
    return pipeline_around(trees).fit(X, X.n0 + X.n1 > 0), X


def test_pipeline_fit_against_columns(race, report):
    cases = [wide_pipeline(10_000), wide_pipeline(1_000)]
    wide, narrow = race(*(partial(AdaWHIPS(model).fit, X) for model, X in cases), rounds=1)
    report("seconds", {"1,000 columns": narrow, "10,000": wide, "ratio (< 10)": wide / narrow})
