"""The data sets and fitted models that the benchmarks and the study share."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
import pandas as pd
import sklearn
from sklearn import datasets
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

CACHE = Path(__file__).resolve().parent.parent / ".study"
ALGORITHMS = ("SAMME", "SAMME.R")
T = TypeVar("T")


def load(folder: Path | None = None) -> dict[str, pd.DataFrame]:
    """Every CSV file in `folder`, or scikit-learn's bundled data, with the class in `target`.

    The class column of a file is the one named `target`, or else the last.
    """
    if folder is None:
        names = ("breast_cancer", "digits", "iris", "wine")
        return {name: getattr(datasets, f"load_{name}")(as_frame=True).frame for name in names}
    frames = {}
    for path in sorted([*Path(folder).glob("*.csv"), *Path(folder).glob("*.csv.gz")]):
        name = path.name.removesuffix(".gz").removesuffix(".csv")
        if name in frames:
            raise ValueError(f"{folder} holds both {name}.csv and {name}.csv.gz; keep one.")
        # "None" and "N/A" are answers in a survey; only an empty cell is missing.
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
        target = "target" if "target" in frame else frame.columns[-1]
        frames[name] = frame.rename(columns={target: "target"})
    if not frames:
        raise ValueError(f"Found no *.csv or *.csv.gz file in {folder}.")
    return frames


def cached(path: Path, compute: Callable[[], T]) -> T:
    """What `path` holds, computed and stored first if it is not there."""
    if path.exists():
        return pickle.loads(path.read_bytes())
    value = compute()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a reader or an interrupted run never sees half a file.
    partial = path.with_suffix(f".{os.getpid()}.tmp")
    partial.write_bytes(pickle.dumps(value))
    partial.replace(path)
    return value


@dataclass
class Case:
    """A data set split 70/30, and AdaBoost fitted on it. The defaults give the standard case.

    `train` and `test` are the raw feature frames. `X_train` and `X_test` are their one-hot
    float32 arrays, with columns `feature_names`; `model` takes those.
    """

    name: str
    frame: pd.DataFrame = field(repr=False)
    algorithm: str = "SAMME"
    n_estimators: int = 400
    depth: int = 4
    seed: int = 123
    cache: Path = field(default=CACHE, repr=False)

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm is {self.algorithm!r}; expected one of {ALGORITHMS}.")
        raw = self.frame.drop(columns="target")
        one_hot = pd.get_dummies(raw, dtype=float)
        self.feature_names = list(one_hot.columns)
        X = np.ascontiguousarray(one_hot, dtype=np.float32)
        y = np.array(self.frame["target"].tolist())
        self.train, self.test, self.X_train, self.X_test, self.y_train, self.y_test = (
            train_test_split(raw, X, y, test_size=0.3, random_state=self.seed)
        )

    @cached_property
    def key(self) -> str:
        """A file name that changes with the data, the settings and scikit-learn's version."""
        data = (self.X_train, self.y_train, self.X_test, "\0".join(self.feature_names))
        digest = joblib.hash((data, self.depth, self.seed, sklearn.__version__))
        return f"{self.name}-{self.algorithm}-{self.n_estimators}-{digest[:12]}"

    def estimator(self) -> Any:
        """The model, not yet fitted."""
        tree = DecisionTreeClassifier(max_depth=self.depth)
        settings = {"n_estimators": self.n_estimators, "random_state": self.seed}
        if self.algorithm == "SAMME.R":
            from adawhips.samme_r import SAMMERClassifier

            return SAMMERClassifier(tree, **settings)
        if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 6):  # SAMME.R by default
            return AdaBoostClassifier(tree, algorithm="SAMME", **settings)
        return AdaBoostClassifier(tree, **settings)

    @cached_property
    def model(self) -> Any:
        path = self.cache / "models" / f"{self.key}.pkl"
        return cached(path, lambda: self.estimator().fit(self.X_train, self.y_train))


def bulk_rows(X: Any, n: int, seed: int = 0) -> Any:
    """`n` distinct rows, each a cell-by-cell mix of two rows of the array or frame `X`.

    One-hot columns mix one by one; pass the raw frame where categories must stay valid.
    """
    frame, rng = pd.DataFrame(X), np.random.default_rng(seed)
    rows = frame.iloc[:0]
    for attempt in range(20):
        first, second = rng.integers(len(frame), size=(2, 2 * n, 1))
        donors = np.where(rng.random((2 * n, frame.shape[1])) < 0.5, first, second)
        if attempt >= 10:  # a tiny table has too few pairs, so each cell gets its own donor
            donors = rng.integers(len(frame), size=donors.shape)
        mixed = pd.DataFrame({c: frame[c].array.take(donors[:, j]) for j, c in enumerate(frame)})
        rows = pd.concat([rows, mixed]).drop_duplicates(ignore_index=True)
        if len(rows) >= n:
            return rows[:n] if isinstance(X, pd.DataFrame) else np.ascontiguousarray(rows[:n])
    raise ValueError(f"Mixing {len(frame)} rows gave only {len(rows)} distinct rows, not {n}.")
