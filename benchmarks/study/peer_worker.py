"""Explain one row with Anchors or LORE. Runs in the peers' environment: `JOB ANSWER`.

The job is a pickled dict of plain arrays and the model; the answer is JSON. A term is
(column, operator, value) over the coded columns.
"""

from __future__ import annotations

import json
import pickle
import random
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import InconsistentVersionWarning


def one_hot(coded, source, level):
    """The model's columns: column j is `source[j]` itself, or whether that equals `level[j]`."""
    cells = np.asarray(coded, dtype=float)[:, source]
    return np.where(np.isnan(level), cells, cells == level).astype(np.float32)


def anchors(train, n_levels, predict):
    from anchor.anchor_tabular import AnchorTabularExplainer

    class Explainer(AnchorTabularExplainer):
        def add_names_to_exp(self, data_row, found, mapping):
            # Its printed rule rounds the cuts to two decimals, so take the exact ones.
            operators = {"eq": "==", "leq": "<=", "geq": ">"}
            found["terms"] = [
                (f, operators[op], v if op == "eq" else self.disc.maxs[f][v])
                for f, op, v in (mapping[i] for i in found["feature"])
            ]
            super().add_names_to_exp(data_row, found, mapping)

    names = [f"x{j}" for j in range(train.shape[1])]
    levels = {j: list(map(str, range(n))) for j, n in n_levels.items()}
    explainer = Explainer([], names, train, levels)
    return lambda x: explainer.explain_instance(x, predict, threshold=0.95).exp_map["terms"]


def lore(train, n_levels, predict):
    from types import SimpleNamespace

    import pandas as pd
    from lore_sa.dataset import TabularDataset
    from lore_sa.lore import TabularGeneticGeneratorLore

    frame = pd.DataFrame(train).add_prefix("x").assign(target=predict(train))
    dataset = TabularDataset(frame, "target", [*(f"x{j}" for j in n_levels), "target"])
    explainer = TabularGeneticGeneratorLore(SimpleNamespace(predict=predict), dataset)
    return lambda x: [
        (int(p["attr"][1:]), "==" if p["op"] == "=" else p["op"], p["val"])
        for p in explainer.explain(x)["rule"]["premises"]
    ]


class OutOfTime(BaseException):
    """Not an Exception, so that the peer cannot swallow it."""


def _interrupt(*_):
    raise OutOfTime


def answer(explain, x, timeout: float) -> dict:
    """The rule for `x` and its CPU time, or why there is none."""
    signal.signal(signal.SIGPROF, _interrupt)
    result: dict
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, timeout)
        terms = [(int(column), op, float(value)) for column, op, value in explain(x)]
        result = {"status": "done", "terms": terms}
    except OutOfTime:
        result = {"status": "time-out", "timeout": timeout}
    except Exception as error:  # a peer's failure on a row is a result of the study
        result = {"status": "error", "error": repr(error)}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return result | {"seconds": time.process_time() - start}


def main(job_path: str, answer_path: str) -> None:
    warnings.simplefilter("error", InconsistentVersionWarning)  # it must be the same model
    job = pickle.loads(Path(job_path).read_bytes())
    model = job["model"]

    def predict(coded):
        labels = model.predict(one_hot(coded, job["source"], job["level"]))
        return np.searchsorted(model.classes_, labels)

    peer = {"Anchors": anchors, "LORE": lore}[job["peer"]]
    explain = peer(job["train"], job["n_levels"], predict)
    random.seed(job["seed"])
    np.random.seed(job["seed"])  # noqa: NPY002 - both peers draw from the global generators
    Path(answer_path).write_text(json.dumps(answer(explain, job["x"], job["timeout"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
