"""Explanations written out by hand, and a frame that they describe."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from adawhips import AdaWHIPS
from adawhips._results.parts import (
    Counterfactual,
    Estimate,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Unfamiliar,
)
from adawhips.explanation import Explanation
from adawhips.rule import Rule

MARKUP = "</script></style><img src=x onerror=alert(1)><!-- \"'& {{ 7*7 }} $\\nope{$"

SOUND = Explanation(
    prediction=1,
    class_name="admit",
    rule=Rule.parse("age > 65 AND (bmi <= 30.5 or missing) AND ward in {ER, ICU}"),
    reference=Figures(1000, 192, 188, 2, 150, 300),
    holdout=HoldoutFigures(400, 80, 76, 2, 60, 100),
    counterfactuals=(
        Counterfactual(200, 50, 0, "discharge"),
        Counterfactual(80, 60, 1, "admit"),
        Counterfactual(0, 0, None, None),
    ),
    row_values=(RowValue(71.0), RowValue(None, imputed=27.25), RowValue("ICU")),
    prior=0.31,
    margin=0.4,
    provenance=Provenance("0.1.0", {"target_stability": 0.95, "tolerance": 0.1}, "ab12", "cd34"),
    index="P-17",
    estimate=Estimate(16_000, 3000, 2895, 0.965),
    probabilities=(0.28, 0.72),
    class_names=("discharge", "admit"),
)
ESTIMATED = replace(SOUND, holdout=None)
WEAK = replace(ESTIMATED, reference=Figures(1000, 12, 8, 2), estimate=Estimate(16_000, 99, 60, 0.6))
UNFAMILIAR = replace(SOUND, unfamiliar=Unfamiliar("bmi", missing=True))
VERSION_1 = replace(ESTIMATED, estimate=None, probabilities=None, class_names=())
NO_COVERAGE = replace(SOUND, reference=Figures(1000, 0, 0, 2), holdout=HoldoutFigures(400, 0, 0, 2))
NO_TERMS = replace(WEAK, rule=Rule(), counterfactuals=(), row_values=())
USUAL = replace(NO_TERMS, prior=0.97)
NO_ROW = replace(SOUND, row_values=None, margin=None, index=None)


def made_with(explanation, options=None, **provenance):
    options = explanation.provenance.options | (options or {})
    return replace(
        explanation, provenance=replace(explanation.provenance, options=options, **provenance)
    )


def with_rule(text, *values):
    rule = Rule.parse(text) if isinstance(text, str) else text
    spaces = [Counterfactual(100, 10 + 7 * i, 0, "discharge") for i in range(len(values))]
    row_values = tuple(map(RowValue, values))
    return replace(SOUND, rule=rule, counterfactuals=tuple(spaces), row_values=row_values)


def patients(n=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.uniform(20, 95, n),
            "bmi": np.where(rng.random(n) < 0.1, np.nan, rng.normal(28, 5, n)),
            "ward": rng.choice(np.array(["ER", "general", "ICU", "day", None], dtype=object), n),
            "smoker": rng.integers(0, 2, n),
            "lab": np.where(rng.random(n) < 0.1, -999, rng.normal(5, 2, n)),
            "clinic": [f"c{i}" for i in rng.integers(0, 40, n)],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
        }
    )


def measurements(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4)).round(3), columns=["a", "b", "c", MARKUP])
    score = frame.to_numpy() @ [2, 1, 0.5, 1] + rng.normal(0, 0.5, n)
    return frame, np.digitize(score, [-1, 1.5])


def cohort(n=321):
    """Rows to explain, with two columns that the model does not read."""
    frame = measurements(n, 2)[0].set_axis([f"{MARKUP}{i}" for i in range(n)])
    sites = np.random.default_rng(3).choice(np.array(["north", MARKUP, None], dtype=object), n)
    return frame.assign(site=sites, secret=np.arange(n) + 0.123456)


@cache
def explainer(class_names=("low", MARKUP, "high")):
    """Three classes, with some rules that reach the target and some that do not."""
    X, y = measurements(800, 0)
    model = RandomForestClassifier(12, max_depth=4, random_state=0).fit(X, y)
    unfitted = AdaWHIPS(model, class_names=class_names, target_stability=0.9)
    return unfitted.fit(X, y, X_holdout=measurements(300, 1)[0])


def explained(n=321, **options):
    return explainer(**options).explain(cohort(n))
