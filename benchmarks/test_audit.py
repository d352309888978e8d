"""An audit of 1,000 rules on a million rows, beside the model's own predict."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from adawhips import Rule, audit

N_COLUMNS = 30
MODELS = {
    "XGBoost": lambda: XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1),
    # Its predict is all but free, so this shows what the audit itself costs.
    "linear": LogisticRegression,
}


@cache
def rows():
    X = np.random.default_rng(0).standard_normal((10**6, N_COLUMNS), dtype=np.float32)
    return pd.DataFrame(X).add_prefix("v"), (X[:, 0] + X[:, 1] * X[:, 2] > 1).astype(int)


def stored_rules():
    """Harder than real ones: no two of these rules share a term."""
    rng = np.random.default_rng(1)
    texts = [
        " AND ".join(
            f"v{column} {rng.choice(['>', '<='])} {rng.normal():.6f}"
            for column in rng.choice(N_COLUMNS, 3 + at % 2, replace=False)
        )
        for at in range(1000)
    ]
    figures = {"n_covered": 500, "n_agreeing": 400, "coverage": 0.1, "expected_precision": 0.8}
    return pd.DataFrame({"rule": texts, "prediction": np.arange(1000) % 2, **figures})


@pytest.mark.parametrize("family", MODELS)
def test_audit_of_a_million_rows(race, report, family):
    (X, y), rules = rows(), stored_rules()
    model = MODELS[family]().fit(X[:5000], y[:5000])
    megabytes = {}
    for n in (len(X) // 4, len(X)):
        tracemalloc.start()
        result = audit(rules, model, X[:n], y[:n])
        megabytes[f"MB, {n:,} rows"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    last, agrees = result.rules[-1], model.predict(X) == result.rules[-1].prediction
    assert last.now.n_agreeing == (Rule.parse(rules.rule.iloc[-1]).covers(X) & agrees).sum()
    ours, theirs = race(lambda: audit(rules, model, X, y), lambda: model.predict(X), rounds=3)
    report(
        family, {"audit, s": ours, "predict, s": theirs, "beyond (< 1)": ours - theirs} | megabytes
    )
