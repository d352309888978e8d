"""Rerun the paper's study. Models, folds and the peers' rules are cached, so a run resumes."""

from __future__ import annotations

import argparse
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from ..cases import ALGORITHMS, CACHE, Case, load
from . import charts, methods, peers, tables
from .selection import tune

DESIGNS = {"small": ((200, 400), 3), "full": (range(200, 1601, 200), 10)}  # trees, folds


def at_least(least: int):
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"got {text}, expected at least {least}")
        return int(text)

    return whole_number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.study",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add, positive = parser.add_argument, at_least(1)
    add("--data", type=Path, help="a folder of CSV files; without it, scikit-learn's bundled data")
    add("--algorithms", nargs="+", choices=ALGORITHMS, default=ALGORITHMS, help="models to fit")
    design = parser.add_mutually_exclusive_group().add_argument
    design("--full", action="store_true", help="10 folds, 200 to 1,600 trees; else 3, 200 or 400")
    design("--trees", type=positive, help="this many trees, without cross-validation")
    add("--rows", type=positive, default=1000, help="test rows to explain, a case")
    add("--reference-rows", type=at_least(0), default=3, help="the same, for the reference")
    add("--peers-python", type=Path, help="the peers' interpreter; without it, cached rows only")
    add("--peers", nargs="+", choices=peers.PEERS, default=peers.PEERS, help="peers to run")
    add("--budget", type=positive, default=120, help="CPU seconds for a peer on a case")
    add("--timeout", type=positive, default=60, help="CPU seconds for a peer on a row")
    add("--cache", type=Path, default=CACHE, help="where the cache and the results go")
    add("--page", type=Path, help="also refresh this page's tables, and its chart in img/")
    return parser


def main(argv: list[str] | None = None) -> None:
    parser = make_parser()
    options = parser.parse_args(argv)
    for path in (options.peers_python, options.page):
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    try:
        frames = load(options.data)
    except ValueError as error:
        parser.error(str(error))

    cases = [
        Case(name, frame, algorithm, options.trees or Case.n_estimators, cache=options.cache)
        for algorithm in dict.fromkeys(options.algorithms)
        for name, frame in frames.items()
    ]
    if options.trees:
        run, title = str(options.trees), f"{options.trees} trees"
    else:
        run, title = "full" if options.full else "small", "Trees chosen by cross-validation"
        cases = [tune(case, *DESIGNS[run]) for case in cases]
    if options.peers_python:
        ask = partial(peers.ask, options.peers_python)
        peers.run(ask, options.peers, cases, options.rows, options.budget, options.timeout)

    with threadpool_limits(1):
        results = [methods.evaluate(case, options.rows, options.reference_rows) for case in cases]
    facts, parts = zip(*results, strict=True)
    scores = pd.concat(parts, ignore_index=True)
    tests = tables.wilcoxon_tests(scores)
    sections = tables.build(facts, scores, tests)

    out = options.cache / "results" / run
    out.mkdir(parents=True, exist_ok=True)
    scores.to_csv(out / "scores.csv", index=False)
    tests.to_csv(out / "wilcoxon.csv", index=False)
    report = "".join(f"## {name}\n\n{table}\n\n" for name, table in sections.items())
    (out / "tables.md").write_text(report, encoding="utf-8")
    chart = out / f"study-{run}.png"
    charts.draw(scores, f"{title}: each method's mean on the rows it ran", chart)
    if page := options.page:
        text = tables.fill(page.read_text(encoding="utf-8"), run, sections)
        page.write_text(text, encoding="utf-8")
        (page.parent / "img").mkdir(exist_ok=True)
        shutil.copy(chart, page.parent / "img")
    print(f"{sections['summary']}\n\nAll tables, scores and the chart are in {out}")


if __name__ == "__main__":
    main()
