"""Beam against greedy on unseen rows: python -m benchmarks.beam_quality --data FOLDER."""

import argparse
from pathlib import Path

import pandas as pd

from adawhips import AdaWHIPS

from .cases import Case, load


def figures(case, n_rows, **options):
    explainer = AdaWHIPS(case.model, **options).fit(case.X_train)
    batch = explainer.explain(case.X_test[:n_rows])
    scores = batch.evaluate(case.X_test, leave_one_out=True)
    return {
        "coverage": scores.coverage.mean(),
        "precision": scores.precision.mean(),
        "stability": scores.stability.mean(),
        "terms": batch.n_terms.mean(),
        "over-fitted": (scores.n_covered == 0).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of CSV files")
    parser.add_argument("--only", nargs="+", help="the names of the data sets to run")
    parser.add_argument("--rows", type=int, default=300, help="test rows to explain")
    parser.add_argument("--seed", type=int, default=123, help="of the split and the model")
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--algorithm", default="SAMME")
    parser.add_argument("--coverage-weight", type=float, default=AdaWHIPS(None).coverage_weight)
    args = parser.parse_args()
    cases = [
        Case(name, frame, args.algorithm, depth=args.depth, seed=args.seed)
        for name, frame in load(args.data).items()
        if args.only is None or name in args.only
    ]
    tables = {}
    for search in ("greedy", "beam"):
        options = {"search": search, "coverage_weight": args.coverage_weight}
        table = pd.DataFrame({case.name: figures(case, args.rows, **options) for case in cases}).T
        table.loc["mean"] = table.mean()
        tables[search] = table
    print(pd.concat(tables, axis=1).round(3).to_string())
    greedy, beam = (table.loc["mean"] for table in tables.values())
    print(
        f"beam: coverage x{beam.coverage / greedy.coverage:.2f}, "
        f"precision {beam.precision - greedy.precision:+.4f}, "
        f"stability {beam.stability - greedy.stability:+.4f}, {beam.terms:.2f} terms, "
        f"over-fitted at most {tables['beam']['over-fitted'].max():.2%}"
    )


if __name__ == "__main__":
    main()
