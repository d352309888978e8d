"""Rerun the paper's study and print its results as Markdown. A stopped run resumes."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from ..cases import CACHE, Case, load
from . import anchors, methods, tables
from .selection import tune

START, END = "<!-- results -->\n", "<!-- end of results -->"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text}, expected at least 1")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.study",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--data", type=Path, help="a folder of CSV files; without it, scikit-learn's bundled data")
    size = parser.add_mutually_exclusive_group().add_argument
    size("--trees", type=positive, default=Case.n_estimators, help="trees in each model")
    size("--full", action="store_true", help="choose 200 to 1,600 trees by ten folds")
    add("--rows", type=positive, default=1000, help="test rows to explain in each data set")
    add("--anchors-rows", type=positive, default=30, help="rows of each kind for Anchors")
    add("--budget", type=positive, default=1500, help="CPU seconds for Anchors in all")
    add("--cached-only", action="store_true", help="use Anchors' cached rules, and run no more")
    add("--cache", type=Path, default=CACHE, help="where the cache and each row's scores go")
    add("--page", type=Path, help="also put the results into this page")
    return parser


def around_results(page: Path) -> tuple[str, str]:
    """The page's text before and after its results."""
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} needs the lines {START.strip()} and {END} around its results.")
    return before + START, END + after


def main(argv: list[str] | None = None) -> None:
    parser = make_parser()
    options = parser.parse_args(argv)
    try:
        if options.page:
            around_results(options.page)  # refuse a wrong page before the long run
        frames = load(options.data)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not options.cached_only and not find_spec("anchor"):
        parser.error("Anchors is not installed. See docs/study.md, or pass --cached-only.")

    cases = [
        Case(name, frame, n_estimators=options.trees, cache=options.cache)
        for name, frame in frames.items()
    ]
    if options.full:
        cases = [tune(case, range(200, 1601, 200), folds=10) for case in cases]
    with threadpool_limits(1):
        if not options.cached_only:
            anchors.fill_cache(cases, options.anchors_rows, options.budget)
        results = [methods.evaluate(case, options.rows, options.anchors_rows) for case in cases]
    facts, parts = zip(*results, strict=True)
    scores = pd.concat(parts, ignore_index=True)
    scores.to_csv(options.cache / "scores.csv", index=False)

    report = tables.report(facts, scores)
    print(report)
    if options.page:
        before, after = around_results(options.page)
        options.page.write_text(f"{before}\n{report}\n\n{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
