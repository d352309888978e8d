"""Run Anchors and LORE a row at a time in their own environment, and keep every answer."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from ..cases import Case, cached

PEERS = ("Anchors", "LORE")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass
class Coded:
    """A case as the peers expect it: one column a feature, with categories as codes.

    `source` and `level` lead back to the model's columns (see `peer_worker.one_hot`).
    """

    train: np.ndarray
    test: np.ndarray
    n_levels: dict[int, int]
    source: np.ndarray
    level: np.ndarray


def code(case: Case) -> Coded:
    raw = pd.concat([case.train, case.test])
    columns, n_levels, origin = [], {}, {}
    for j, (name, cells) in enumerate(raw.items()):
        if pd.api.types.is_numeric_dtype(cells):
            columns.append(cells.to_numpy(np.float32))
            origin[name] = (j, np.nan)
            if cells.isin([0, 1]).all():  # quartiles cannot split a flag that is mostly 1
                n_levels[j] = 2
        else:
            codes, levels = pd.factorize(cells, sort=True, use_na_sentinel=False)
            columns.append(codes)
            origin |= {f"{name}_{level}": (j, i) for i, level in enumerate(levels)}
            n_levels[j] = len(levels)
    train, test = np.split(np.column_stack(columns).astype(float), [len(case.train)])
    source, level = zip(*(origin[name] for name in case.feature_names), strict=True)
    return Coded(train, test, n_levels, np.array(source), np.array(level, dtype=float))


def ask(python: Path, peer: str, case: Case, row: int, timeout: float) -> dict:
    """One row's answer, from a new process of the interpreter `python`."""
    coded = code(case)
    job = {"peer": peer, "model": case.model, "x": coded.test[row], "seed": row, "timeout": timeout}
    with tempfile.TemporaryDirectory() as folder:
        job_path, answer_path = Path(folder, "job.pkl"), Path(folder, "answer.json")
        job_path.write_bytes(pickle.dumps(vars(coded) | job))
        worker = Path(__file__).with_name("peer_worker.py")
        done = subprocess.run(
            [python, "-P", worker, job_path, answer_path],
            env=os.environ | ONE_THREAD,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(
                f"{peer} could not run under {python}. Set that environment up as "
                f"docs/study.md says, with this one's scikit-learn.\n{done.stderr[-2000:]}"
            )
        return json.loads(answer_path.read_text())


def _path(peer: str, case: Case, row: int) -> Path:
    return case.cache / "peers" / case.key / f"{peer}-{row}.pkl"


def answers(peer: str, case: Case) -> list[dict]:
    """What `peer` has answered so far, for the test rows from the first on."""
    paths = takewhile(Path.exists, (_path(peer, case, row) for row in count()))
    return [pickle.loads(path.read_bytes()) for path in paths]


def run(
    ask: Callable[[str, Case, int, float], dict],
    peers: Sequence[str],
    cases: Sequence[Case],
    rows: int,
    budget: float,
    timeout: float,
) -> None:
    """Take the cases in turn, a row each, so that a stop at any time leaves an even sample.

    A peer starts no row of a case on which it has spent `budget` CPU seconds, in any run.
    """
    spent = {(peer, case.key): 0.0 for peer in peers for case in cases}
    for row in range(rows):
        for case in cases:
            for peer in peers:
                if row >= len(case.test) or spent[peer, case.key] >= budget:
                    continue
                path, compute = _path(peer, case, row), partial(ask, peer, case, row, timeout)
                is_new, answer = not path.exists(), cached(path, compute)
                if answer.get("timeout", timeout) < timeout:  # it gets more time than it had
                    path.unlink()
                    is_new, answer = True, cached(path, compute)
                spent[peer, case.key] += answer["seconds"]
                if is_new:
                    outcome = f"{answer.get('error', answer['status'])}, {answer['seconds']:.1f} s"
                    print(f"{peer}, {case.key}, row {row}: {outcome}", flush=True)
