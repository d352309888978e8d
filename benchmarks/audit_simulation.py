"""An audit's false alarms, and the fall that it catches.

    python -m benchmarks.audit_simulation [FOLDER ...]

False alarms are counted on real data. The model stays the same and the new rows come from the
same source, so every `slipped` is one. The fall that is caught is found from drawn counts.
"""

import argparse
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn

from adawhips import AdaWHIPS, audit
from adawhips._results.leading import Basis, Leading
from adawhips._results.parts import Figures
from adawhips.auditing.verdicts import judge

from .cases import CACHE, cached, load
from .flagged import MODELS, cases

SMALL_REFERENCE, MOST_EXPLAINED = 1000, 1000
STATED, N_RULES, N_DRAWS = 0.96, 100, 200


def long_quarters(folders):
    """Few training rows and many new ones, so that chance cannot hide a stated figure's bias."""
    for name, frame in (pair for folder in folders for pair in load(folder).items()):
        if len(frame) < 8 * SMALL_REFERENCE:
            continue
        frame = frame.sample(frac=1, random_state=0)
        X = pd.get_dummies(frame.drop(columns="target"), dtype=float).to_numpy(np.float32)
        y = np.unique(frame["target"].tolist(), return_inverse=True)[1]
        train = X[:SMALL_REFERENCE], y[:SMALL_REFERENCE]
        for family, make in MODELS.items():
            path = (
                CACHE / "models" / f"audit-{joblib.hash((train, family, sklearn.__version__))}.pkl"
            )
            model = cached(path, lambda: make().fit(*train))  # noqa: B023
            yield f"{name}, {family}", model, train[0], X[SMALL_REFERENCE:]


def audits(model, train, unseen):
    """For each kind of stated figure, the audit of some rows' rules on other unseen rows."""
    n = min(len(unseen) // 4, MOST_EXPLAINED)
    explained, holdout, new = np.split(unseen, [n, 2 * n])
    default = AdaWHIPS(model).fit(train).explain(explained)
    held_out = AdaWHIPS(model).fit(train, X_holdout=holdout).explain(explained)
    greedy = AdaWHIPS(model, search="greedy").fit(train).explain(explained).to_frame()
    stored = {
        "default": default,
        "with a holdout": held_out,
        "version 1": greedy.drop(columns="expected_precision"),
    }
    for kind, rules in stored.items():
        result = audit(rules, model, new)
        usual = max(result.classes, key=lambda part: part.n_rows).prediction
        frame = result.to_frame()
        yield frame.assign(stored=kind, flagged=frame.prediction != usual)


def false_alarms(folders):
    standard = ((f"{c.name}, {c.family}", c.model, c.train, c.test) for c in cases(folders))
    protocols = {"60/40 split": standard, "small reference": long_quarters(folders)}
    rules = pd.concat(
        frame.assign(protocol=protocol, case=case)
        for protocol, found in protocols.items()
        for case, *inputs in found
        for frame in audits(*inputs)
    )
    rules["slipped"] = rules.verdict == "slipped"
    keys, flagged = ["protocol", "stored"], rules[rules.flagged]
    by_case = rules.groupby([*keys, "case"]).slipped
    figures = {
        "audits": by_case.size().groupby(keys).size(),
        "with an alarm": by_case.any().groupby(keys).sum(),
        "rules": rules.groupby(keys).size(),
        "slipped": rules.groupby(keys).slipped.mean(),
        "worst audit": by_case.mean().groupby(keys).max(),
        "flagged slipped": flagged.groupby(keys).slipped.mean(),
        "flagged, worst audit": flagged.groupby([*keys, "case"]).slipped.mean().groupby(keys).max(),
        "flagged hold": (flagged.verdict == "holds").groupby([flagged[k] for k in keys]).mean(),
    }
    return pd.DataFrame(figures)


def share_caught(basis, n_then, n_now, fall, rng):
    """How often one fallen rule is caught, among many that are as stated."""
    caught = 0
    for _ in range(N_DRAWS):
        agreeing = rng.binomial(n_then, STATED, N_RULES).tolist()
        stated = [Leading(basis, n / n_then, Figures(n_then, n_then, n, 2)) for n in agreeing]
        now = rng.binomial(n_now, np.r_[STATED - fall, np.full(N_RULES - 1, STATED)])
        caught += judge(stated, np.full(N_RULES, n_now), now)[1][0] == "slipped"
    return caught / N_DRAWS


def falls_caught():
    """The smallest fall, in whole points, that is caught four times in five."""
    rng, table = np.random.default_rng(0), {}
    for basis in (Basis.HOLDOUT, Basis.ESTIMATE):
        for n_then in (50, 200, 1000):
            for n_now in (30, 100, 1000, 10_000):
                missed, caught = 0, 64
                while caught - missed > 1:
                    middle = (missed + caught) // 2
                    if share_caught(basis, n_then, n_now, middle / 100, rng) >= 0.8:
                        caught = middle
                    else:
                        missed = middle
                table.setdefault(f"{n_now:,} now", {})[basis, f"{n_then:,} then"] = caught
    return pd.DataFrame(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="of CSV files, for the false alarms")
    if folders := parser.parse_args().folders:
        print(false_alarms(folders).round(4).to_string(), end="\n\n")
    print(falls_caught().to_string())


if __name__ == "__main__":
    main()
