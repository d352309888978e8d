"""The command's options."""

from __future__ import annotations

import argparse
import csv
import inspect
from pathlib import Path
from typing import Any, NoReturn

from .._version import __version__
from ..explainer import AdaWHIPS


def _names(text: str) -> list[str]:
    """Names with commas between them, quoted as in CSV where they hold one."""
    return [name for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"{name!r} is unknown; expected a name such as utf-8, cp1252 or utf-16"
        ) from None
    return name


# Keyword of AdaWHIPS: type, placeholder, help. The defaults stay with AdaWHIPS.
_EXPLAINER: dict[str, tuple[Any, str, str]] = {
    "target_stability": (float, "SHARE", "stop adding terms at this stability"),
    "top_fraction": (float, "SHARE", "share of the ranked terms that a rule may draw on"),
    "tolerance": (float, "SHARE", "prune a term whose contrast is smaller than this"),
    "max_terms": (int, "N", "most terms in a rule"),
    "n_bootstraps": (int, "N", "resamples in which a term must help"),
    "random_state": (int, "SEED", "seed of the resamples"),
    "search": (str, "{greedy,beam}", "how terms are chosen"),
    "coverage_weight": (float, "WEIGHT", "the beam's balance of coverage against stability"),
    "exclude_features": (_names, "A,B", "columns that no rule may use"),
    "class_names": (_names, "A,B", "names of the classes, in the model's order"),
    "n_jobs": (int, "N", "threads (default: all the cores)"),
    "memory_limit": (int, "BYTES", "refuse a fit that needs more memory"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"adawhips: error: {message}. See '{self.prog} --help'.\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="adawhips", description="Explain a tree ensemble with short IF-THEN rules.")
    top.add_argument("--version", action="version", version=f"adawhips {__version__}")
    top.set_defaults(traceback=False)
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit a small model and explain it; needs no files")
    explain = commands.add_parser("explain", help="write a rule for each row of a file")

    add = explain.add_argument_group("files").add_argument
    add("model", type=Path, metavar="MODEL", help="a skops, XGBoost or LightGBM file")
    for name, required, text in (
        ("--reference", True, "CSV or Parquet rows on which rules are chosen: the training rows"),
        ("--data", True, "CSV or Parquet rows to explain"),
        ("--output", True, ".csv, .parquet, .jsonl or .html"),
        ("--holdout", False, "unseen rows on which each rule is checked"),
    ):
        add(name, type=Path, metavar="FILE", required=required, help=text)
    add("--trust", action="store_true", help="let MODEL run code, as pickle and joblib files do")

    add = explain.add_argument_group("reading").add_argument
    add("--id", metavar="COLUMN", help="column of --data to copy to the output, as text")
    add("--outcome", metavar="COLUMN", help="column of true labels in --reference and --holdout")
    add(
        "--features", type=_names, metavar="A,B", help="columns, in order, of a model without names"
    )
    add("--encoding", type=_encoding, default="utf-8-sig", help="of CSV files (default: UTF-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', where a file is unclear")
    add("--keep-unseen", action="store_true", help="accept new categories that resemble known ones")

    add = explain.add_argument_group("rules").add_argument
    defaults = inspect.signature(AdaWHIPS).parameters
    for name, (kind, placeholder, text) in _EXPLAINER.items():
        if (default := defaults[name].default) not in (None, ()):
            text += f" (default: {default})"
        add(f"--{name.replace('_', '-')}", type=kind, metavar=placeholder, help=text)
    explain.add_argument("--traceback", action="store_true", help="show where an error arose")
    return top


def explainer_options(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of AdaWHIPS that were given."""
    return {name: value for name in _EXPLAINER if (value := getattr(options, name)) is not None}
