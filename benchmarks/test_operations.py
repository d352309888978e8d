"""Every public operation, on made-up data of many shapes, through every kind of table.

Each figure is a time divided by that of `model.predict`: on the reference rows for `fit` and for
pickling, on one row for `explain_instance`, and else on the explained rows.
"""

import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS

from .cases import CACHE, cached
from .test_pipelines import pipeline_around

N_ROWS = 5_000
TRAINING_ROWS = 2_000


class Shape(NamedTuple):
    table: str = "array"
    reference: int = 5_000
    features: int = 30
    classes: int = 2
    depth: int = 4
    trees: int = 200

    def __str__(self):
        changed = [f"{k}={v}" for k, v in self._asdict().items() if v != self._field_defaults[k]]
        return ",".join(changed) or "base"


SHAPES = [
    Shape(),
    *(Shape(table=kind) for kind in ("pandas", "polars", "sparse", "pipeline")),
    *(Shape(reference=n) for n in (100, 100_000, 1_000_000)),
    Shape(features=5),
    *(Shape(table=kind, features=5_000) for kind in ("array", "pandas", "sparse")),
    Shape(classes=26),
    *(Shape(depth=depth) for depth in (1, 10)),
    *(Shape(trees=n) for n in (50, 1_600)),
]


def made_up(shape, n_rows, seed):
    """Classes from noisy linear scores of the first ten features."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, shape.features), dtype=np.float32).round(2)
    if shape.table == "sparse":
        X[:, 10:] *= rng.random((n_rows, shape.features - 10), dtype=np.float32) < 0.01
    weights = np.random.default_rng(0).normal(size=(min(shape.features, 10), shape.classes))
    y = (X[:, :10] @ weights + rng.normal(size=(n_rows, shape.classes))).argmax(axis=1)
    if shape.table in ("array", "sparse"):
        return (X if shape.table == "array" else sparse.csr_matrix(X)), y
    frame = pd.DataFrame(X).add_prefix("f")
    if shape.table == "pipeline":
        frame = frame.assign(**{f: frame[f].round().astype(str) for f in frame.columns[::3]})
    return (pl.from_pandas(frame) if shape.table == "polars" else frame), y


def model_for(shape):
    tree = DecisionTreeClassifier(max_depth=shape.depth, max_features=min(shape.features, 100))
    model = AdaBoostClassifier(tree, n_estimators=shape.trees, random_state=0)
    model = pipeline_around(model) if shape.table == "pipeline" else model
    path = CACHE / "models" / f"{shape._replace(reference=0)}-{sklearn.__version__}.pkl"
    return cached(path, lambda: model.fit(*made_up(shape, TRAINING_ROWS, 1)))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_operations(race, report, shape):
    model, reference, rows = (
        model_for(shape),
        made_up(shape, shape.reference, 2)[0],
        made_up(shape, N_ROWS, 3)[0],
    )
    explainer, rounds = AdaWHIPS(model).fit(reference), 1 if shape.reference > 10**5 else 2
    fresh, first = [explainer.explain(rows)], rows[:1]
    assert (fresh[0].predictions == model.predict(rows)).all()
    fresh += [fresh[0][:] for _ in range(5 * rounds)]  # without the cache of distinct rules
    one = fresh[0][0]
    on_rows = {
        "explain": lambda: explainer.explain(rows),
        "iterate": lambda: list(fresh[0]),
        "evaluate": lambda: fresh.pop().evaluate(rows),
        "summary": lambda: fresh.pop().summary(),
        "to_frame": lambda: fresh.pop().to_frame(),
        "to_html": lambda: fresh.pop().to_html(),
        "to_json": lambda: fresh.pop().to_json(),
        "predict": lambda: model.predict(rows),
    }
    on_one = {
        "one row": lambda: explainer.explain_instance(first),
        "its exports": lambda: (str(one), one.to_json(), one.to_html(), one.rule.to_sql()),
        "predict": lambda: model.predict(first),
    }
    on_reference = {
        "fit": lambda: AdaWHIPS(model).fit(reference),
        "pickle": lambda: pickle.loads(pickle.dumps(explainer)),
        "predict": lambda: model.predict(reference),
    }
    groups = on_rows, on_one, on_reference
    times = iter(race(*(call for group in groups for call in group.values()), rounds=rounds))
    for group in groups:
        *ours, predict = (next(times) for _ in group)
        report(str(shape), {name: time / predict for name, time in zip(group, ours, strict=False)})


def test_import(race, report):
    def importing(module):
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    ours, theirs = race(importing("adawhips"), importing("sklearn.ensemble"), rounds=3)
    report("adawhips", {"seconds": ours, "ours / sklearn.ensemble": ours / theirs})
