"""The distinct rules in stored explanations, whatever form they were stored in."""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._data.levels import plain
from .._data.source import Source
from .._results.leading import Leading
from .._results.parts import Figures, HoldoutFigures
from .._results.reason import disclosures
from .._runtime.checks import fault
from .._storage import json_format
from ..explanation import Explanation
from ..explanations import Explanations
from ..rule import Rule

_EXPECTED = "a batch, explanations, their JSON text, or a table with the columns of to_frame()"
_REQUIRED = ("rule", "prediction", "n_covered", "n_agreeing", "coverage")
_OPTIONAL = (
    *("outcome_rate", "expected_precision", "model_fingerprint", "threshold"),
    *("holdout_n_covered", "holdout_n_agreeing", "holdout_coverage", "holdout_outcome_rate"),
)
_MOST_ROWS = 2**31
_NOT_SPACE = re.compile(r"\S")


class StoredRules:
    """What was stated of each distinct rule and prediction, where it first occurs."""

    def __init__(self, explanations: Any) -> None:
        self.stated: dict[tuple[Rule, Any], Leading] = {}
        self.class_names: dict[Any, str] = {}
        self.fingerprints: list[str] = []
        self.notes: set[str] = set()
        self.thresholds: set[float | None] = set()
        self._parse = lru_cache(None)(Rule.parse)
        self._add(explanations)
        if not self.stated:
            raise ValueError(f"explanations holds no rules; expected {_EXPECTED}.")

    def threshold(self) -> float | None:
        """The cut-off under which the rules were made."""
        if len(self.thresholds) > 1:
            raise ValueError(
                f"The rules were made under several thresholds, {self.thresholds}; expected "
                "one. Audit them apart, or pass threshold= to judge them all under that one."
            )
        return next(iter(self.thresholds))

    def by_class(self, classes: Sequence[Any]) -> dict[tuple[Rule, int], Leading]:
        """`stated`, with each prediction as its position among a model's classes."""
        # A file may have turned a label into text, or text into a number or a boolean.
        position: dict[Any, int] = {_as_text(label): at for at, label in enumerate(classes)}
        position |= {plain(label): at for at, label in enumerate(classes)}
        found: dict[tuple[Rule, int], Leading] = {}
        for (rule, prediction), stated in self.stated.items():
            at = position.get(prediction, position.get(_as_text(prediction)))
            if at is None:
                raise ValueError(
                    f"A stored rule predicts {prediction!r}, but the model's classes are "
                    f"{reprlib.repr(classes)}. Audit the rules against a model with their classes."
                )
            found.setdefault((rule, at), stated)
        return found

    def _add(self, given: Any) -> None:
        if isinstance(given, Explanation):
            self._add_explanation(given)
        elif isinstance(given, Explanations):
            self.class_names |= zip(map(plain, given.classes), given.class_names, strict=True)
            for row in _first_rows(given._catalogue.rule_of_row):
                self._add_explanation(given[row])
        elif isinstance(given, bytes):
            self._add_text(given.decode())
        elif isinstance(given, str):
            self._add_text(given)
        elif isinstance(given, Mapping) and not sparse.issparse(given):
            self._add_mapping(given)
        elif isinstance(nw.from_native(given, pass_through=True), nw.DataFrame | nw.LazyFrame):
            self._add_table(Source(given, "explanations"))
        elif isinstance(given, Iterable) and not sparse.issparse(given):
            for part in given:
                self._add(part)
        else:
            raise TypeError(
                f"explanations holds a {type(given).__name__}; expected {_EXPECTED}. For a file, "
                "pass its contents."
            )

    def _add_text(self, text: str) -> None:
        """One JSON document, or several in a row, as in JSON Lines."""
        text, end, decoder = text.removeprefix("\ufeff"), 0, json.JSONDecoder()
        while first := _NOT_SPACE.search(text, end):
            try:
                document, end = decoder.raw_decode(text, first.start())
                self._add(document)
            except (json.JSONDecodeError, RecursionError) as error:
                raise ValueError(
                    f"Cannot read explanations as JSON ({error}); expected the text that to_json "
                    "returns, or JSON Lines. For a file, pass its contents."
                ) from None

    def _add_mapping(self, given: Mapping[str, Any]) -> None:
        if given.get("format") == json_format.BATCH:
            self._add(Explanations.from_json(json.dumps(given)))
        elif "format" in given:
            self._add(Explanation.from_dict(dict(given)))
        elif isinstance(given.get("rule", ""), str):
            self._add_row(given)
        else:  # columns, as `to_columns` gives them
            for values in zip(*given.values(), strict=True):
                self._add_row(dict(zip(given, values, strict=True)))

    def _add_table(self, source: Source) -> None:
        names = [*_REQUIRED, *(name for name in _OPTIONAL if name in (source.names or ()))]
        columns = dict(zip(names, map(source.codes, source.positions(names)), strict=True))
        for row in _first_rows(*(codes for codes, _ in columns.values())):
            self._add_row({name: values[codes[row]] for name, (codes, values) in columns.items()})

    def _add_explanation(self, one: Explanation) -> None:
        self.class_names[plain(one.prediction)] = one.class_name
        self._note_model(one.provenance.model_fingerprint, one.provenance.options.get("threshold"))
        self.notes.update(disclosures(one.provenance))
        self.stated.setdefault((one.rule, plain(one.prediction)), Leading.of(one))

    def _add_row(self, row: Mapping[str, Any]) -> None:
        if absent := [name for name in _REQUIRED if plain(row.get(name)) is None]:
            raise ValueError(f"A stored explanation has no {absent[0]!r}; expected {_EXPECTED}.")
        self._note_model(plain(row.get("model_fingerprint")), _number(row, "threshold", 1))
        if (key := (self._parse(str(row["rule"])), plain(row["prediction"]))) not in self.stated:
            self.stated[key] = Leading.among(
                Figures(*_counts(row, "")),
                HoldoutFigures(*_counts(row, "holdout_")),
                _number(row, "expected_precision", 1),
            )

    def _note_model(self, fingerprint: Any, threshold: float | None) -> None:
        self.thresholds.add(threshold)
        if fingerprint and str(fingerprint) not in self.fingerprints:
            self.fingerprints.append(str(fingerprint))


def _counts(row: Mapping[str, Any], prefix: str) -> tuple[int, int, int, int, int | None]:
    """The fields of `Figures`, from a row of `to_frame`. That does not say how many classes."""
    n_covered = int(_number(row, f"{prefix}n_covered", _MOST_ROWS) or 0)
    n_agreeing = int(_number(row, f"{prefix}n_agreeing", n_covered) or 0)
    coverage = _number(row, f"{prefix}coverage", 1) or 0
    n_rows = round(n_covered / max(coverage, 1 / _MOST_ROWS))
    rate = _number(row, f"{prefix}outcome_rate", 1)
    return n_rows, n_covered, n_agreeing, 0, None if rate is None else round(rate * n_covered)


def _number(row: Mapping[str, Any], name: str, most: float) -> float | None:
    if (value := plain(row.get(name))) in (None, ""):
        return None
    try:
        if 0 <= (number := float(value)) <= most:
            return number
    except (ValueError, OverflowError):
        pass
    raise fault(f"A stored explanation's {name}", value, f"a number from 0 to {most:,}")


def _first_rows(*codes: np.ndarray) -> list[int]:
    """The first row with each combination of codes."""
    return sorted(np.unique(np.column_stack(codes), axis=0, return_index=True)[1].tolist())


def _as_text(label: Any) -> str:
    """A label, less what a CSV file does to it. Our own mark a formula with an apostrophe."""
    return str(plain(label)).removeprefix("'").removesuffix(".0").lower()
