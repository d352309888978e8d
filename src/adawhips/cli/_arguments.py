"""The command's options."""

from __future__ import annotations

import argparse
import csv
import inspect
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from .._version import __version__
from ..explainer import AdaWHIPS
from ..rule import Rule

SLIPPED = 3  # the exit status of an audit in which some rule slipped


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


def _ranges(text: str) -> dict[str, Any]:
    """The `ranges` of a what-if question, written as a rule."""
    try:
        terms = Rule.parse(text).terms
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None
    ranges: dict[str, Any] = {}
    seen: dict[str, set[str]] = {}
    for term in terms:
        ops = seen.setdefault(term.feature, set())
        is_plain = term.op in ("<=", ">=", "in") and not term.missing and term.exception is None
        if not is_plain or (ops and {*ops, term.op} != {"<=", ">="}) or term.op in ops:
            raise argparse.ArgumentTypeError(
                f"cannot take {str(term)!r}; expected for each column its ends, with <= and >=, or "
                "its levels, as in '18 <= age <= 65 and ward in {ER, ICU}'"
            )
        ops.add(term.op)
        if term.op == "in":
            ranges[term.feature] = list(term.levels)
        else:
            low, high = ranges.get(term.feature, (None, None))
            ranges[term.feature] = (term.value, high) if term.op == ">=" else (low, term.value)
    return ranges


# By keyword of the Python API: type, placeholder, help. The defaults stay with the API.
Keywords = dict[str, tuple[Any, str, str]]
_MODEL: Keywords = {
    "threshold": (float, "P", "decide the second of two classes from this probability on"),
    "class_names": (_names, "A,B", "names of the classes, in the model's order"),
    "n_jobs": (int, "N", "threads (default: all the cores)"),
}
_RULES: Keywords = {
    "target_stability": (float, "SHARE", "the precision that a rule aims for"),
    "max_terms": (int, "N", "most terms in a rule"),
    "exclude_features": (_names, "A,B", "columns that no rule may use"),
    "search": (str, "{beam,greedy}", "the beam finds wider rules; greedy is the paper's method"),
    "coverage_weight": (float, "WEIGHT", "beam only: stability given up for a unit of coverage"),
    "top_fraction": (float, "SHARE", "share of a row's ranked terms that a search may draw on"),
    "n_bootstraps": (int, "N", "resamples in which a term must help"),
    "tolerance": (float, "SHARE", "prune a term whose contrast is smaller than this"),
    "random_state": (int, "SEED", "seed of the simulated rows and the resamples"),
    "memory_limit": (int, "BYTES", "refuse a fit that needs more memory"),
}
_WHAT_IF: Keywords = {
    "to": (str, "CLASS", "the decision to reach (default: any other)"),
    "fixed": (_names, "A,B", "columns that may not change"),
    "only_increase": (_names, "A,B", "columns that may only rise"),
    "only_decrease": (_names, "A,B", "columns that may only fall"),
    "ranges": (_ranges, "RULE", "bounds on new values: '18 <= age <= 65 and ward in {ER, ICU}'"),
    "max_changes": (int, "N", "most columns changed"),
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"adawhips: error: {message}. See '{self.prog} --help'.\n")


def parser() -> argparse.ArgumentParser:
    top = _ArgumentParser(
        prog="adawhips", description="Explain a model's decisions with IF-THEN rules."
    )
    top.add_argument("--version", action="version", version=f"adawhips {__version__}")
    top.set_defaults(traceback=False)
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit a small model and explain it; needs no files")
    _add_explain(commands.add_parser("explain", help="write a rule for each row of a file"))
    audit = commands.add_parser(
        "audit",
        help="check whether stored rules still hold on new rows",
        epilog=f"The exit status is {SLIPPED} if some rule slipped.",
    )
    _add_audit(audit)
    return top


def _add_explain(command: argparse.ArgumentParser) -> None:
    add = _files_group(command)
    add("--reference", help="rows on which rules are chosen; not with a saved explainer")
    add("--data", required=True, help="rows to explain")
    add("--output", required=True, help=".csv, .parquet, .jsonl or .html")
    add("--holdout", help="unseen rows on which each rule is checked")
    add = _reading_group(command)
    add("--id", metavar="COLUMN", help="column of --data to copy to the output, as text")
    add("--outcome", metavar="COLUMN", help="column of true labels in --reference and --holdout")
    _add_keywords(command.add_argument_group("model"), _MODEL)
    rules = command.add_argument_group("rules")
    _add_keywords(rules, _RULES)
    imitate = "take terms from trees that imitate the model, even if its own can be read"
    rules.add_argument("--stand-in", action="store_true", default=None, help=imitate)
    what_if = command.add_argument_group("what would change the decision")
    what_if.add_argument("--what-if", action="store_true", help="add a change that would alter it")
    _add_keywords(what_if, _WHAT_IF)


def _add_audit(command: argparse.ArgumentParser) -> None:
    add = _files_group(command)
    add("--rules", required=True, action="append", help="stored JSON, or a table from 'explain'")
    add("--data", required=True, help="all the rows of a period, whatever their decision")
    add("--output", help=".txt, .html, .csv, .parquet or .jsonl (default: print the text)")
    _reading_group(command)("--outcome", metavar="COLUMN", help="column of true labels in --data")
    _add_keywords(command.add_argument_group("model"), _MODEL)
    command.set_defaults(id=None)


def _files_group(command: argparse.ArgumentParser) -> Callable[..., Any]:
    """Add what every command says of files, and return what adds one more."""
    command.add_argument("--traceback", action="store_true", help="show where an error arose")
    add = command.add_argument_group("files", "Rows are CSV, Parquet or JSON Lines.").add_argument
    add("model", type=Path, metavar="MODEL", help="a model's file, or a saved explainer")
    add("--trust", action="store_true", help="let MODEL run code, as pickle and joblib files do")
    return partial(add, type=Path, metavar="FILE")


def _reading_group(command: argparse.ArgumentParser) -> Callable[..., Any]:
    add = command.add_argument_group("reading").add_argument
    add("--features", type=_names, metavar="A,B", help="columns of a model without names, in order")
    missing = "more words or numbers that stand for a missing value"
    add("--missing", type=_names, action="extend", default=[], metavar="A,B", help=missing)
    add("--encoding", type=_encoding, default="utf-8-sig", help="of text files (default: UTF-8)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', where a file is unclear")
    add("--keep-unseen", action="store_true", help="accept new categories that resemble known ones")
    return add


def _add_keywords(group: Any, keywords: Keywords) -> None:
    defaults = {name: p.default for name, p in inspect.signature(AdaWHIPS).parameters.items()}
    for name, (kind, placeholder, text) in keywords.items():
        if defaults.get(name) not in (None, ()):
            text += f" (default: {defaults[name]})"
        # A second list adds to the first: a column that the user fixed must stay fixed.
        action = "extend" if kind is _names else "append" if kind is _ranges else "store"
        group.add_argument(flag(name), type=kind, action=action, metavar=placeholder, help=text)


def flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def _given(options: argparse.Namespace, keywords: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in keywords if (value := getattr(options, name)) is not None}


def model_options(options: argparse.Namespace) -> dict[str, Any]:
    return _given(options, _MODEL)


def explainer_options(options: argparse.Namespace) -> dict[str, Any]:
    return _given(options, [*_MODEL, *_RULES, "stand_in"])


def what_if_options(options: argparse.Namespace) -> dict[str, Any]:
    return _given(options, _WHAT_IF)
