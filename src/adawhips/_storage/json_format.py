"""Explanations as strict JSON, format version 1. docs/rules.md describes it.

Counts are the record. Figures derived from them are written for readers, and checked on reading.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from .._data.source import plain
from .._results import figures as _figures
from .._results.parts import Counterfactual, Figures, HoldoutFigures, Provenance, RowValue
from .._syntax.json_members import NULL, NUMBER, SCALAR, checked, damaged, member
from ..rule import Rule

if TYPE_CHECKING:
    from ..explanation import Explanation

VERSION = 1
ONE, BATCH = "adawhips.explanation", "adawhips.explanations"
_READERS = {ONE: "Explanation.from_json", BATCH: "Explanations.from_json"}
_MAX_COUNT = 2**53
_MAX_OPTION_DEPTH = 16

F = TypeVar("F", bound=Figures)


def dumps(document: Any, indent: int | None = None) -> str:
    return _encoder(indent).encode(document)


@lru_cache(maxsize=8)
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(allow_nan=False, check_circular=False, indent=indent)


def loads(text: str | bytes) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse, object_pairs_hook=_object)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(
            f"Cannot read the JSON ({error}); expected the text that to_json returns. For a file, "
            "pass its contents."
        ) from None


def _refuse(token: str) -> NoReturn:
    raise ValueError(f"{token} is not strict JSON")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(pairs)) != len(pairs):  # readers disagree on which one counts
        raise ValueError("an object has two members of one name")
    return data


def to_document(explanation: Explanation) -> dict[str, Any]:
    return (
        _header(ONE, explanation.provenance)
        | _rule_members(explanation)
        | _row_members(explanation)
    )


def from_document(data: Any, kind: type[Explanation]) -> Explanation:
    return _read_body(data, _read_header(data, ONE), kind)


def dump_batch(
    explanations: Iterable[Explanation],
    provenance: Provenance,
    classes: Iterable[Any],
    class_names: Iterable[str],
) -> str:
    header = _header(BATCH, provenance)
    header |= {"classes": [*map(_label, classes)], "class_names": [*map(str, class_names)]}
    # What follows from the rule is written once for all the rows that share the rule's objects.
    written: dict[tuple[int, ...], tuple[str, Explanation]] = {}
    pieces, rest = [dumps(header)[:-1], ', "explanations": ['], iter(explanations)
    while some := list(islice(rest, 32)):
        # One call for many rows. Its text splits safely, as a quote inside a string is escaped.
        rows = f"}}, {dumps([*map(_row_members, some)])[1:-2]}".split('}, {"index"')[1:]
        for one, row in zip(some, rows, strict=True):
            key = id(one.rule), id(one.reference), id(one.holdout), id(one.prediction)
            if key not in written:  # the row is held, so that its ids stay its own
                written[key] = f'{dumps(_rule_members(one))[:-1]}, "index"', one
            pieces += written[key][0], row, "}, "
    return "".join([*pieces[:-1], "}]}"] if written else [*pieces, "]}"])


def load_batch(
    text: str | bytes, kind: type[Explanation]
) -> tuple[list[Explanation], Provenance, list[Any], tuple[str, ...]]:
    """The explanations, their provenance, the classes and the class names."""
    data = loads(text)
    provenance = _read_header(data, BATCH)
    classes = [_read_label(label) for label in member(data, "classes", list)]
    names = tuple(checked(name, "a class name", str) for name in member(data, "class_names", list))
    if not classes or not len(set(classes)) == len(classes) == len(names):
        raise damaged("'classes'", classes, "distinct labels, one for each class name")
    known = set(zip(classes, names, strict=True))
    bodies = member(data, "explanations", list)
    explanations = [_read_body(body, provenance, kind) for body in bodies]
    for one in explanations:
        _check_belongs(one, explanations[0], known)
    return explanations, provenance, classes, names


def _check_belongs(one: Explanation, first: Explanation, known: set[tuple[Any, str]]) -> None:
    used = {
        (space.prediction, space.class_name) for space in one.counterfactuals if space.n_covered
    }
    if strays := (used | {(one.prediction, one.class_name)}) - known:
        raise damaged("a label with its name", strays.pop(), "one of the batch's classes")
    if one.reference.n_classes != len(known):
        raise damaged("'n_classes'", one.reference.n_classes, f"the batch's {len(known)}")
    if _measured_on(one) != _measured_on(first):
        raise damaged("a row's 'n_rows'", _measured_on(one), "the same rows throughout the batch")


def _measured_on(one: Explanation) -> list[tuple[int, bool] | None]:
    both = one.reference, one.holdout
    return [None if f is None else (f.n_rows, f.n_observed is not None) for f in both]


def _header(kind: str, provenance: Provenance) -> dict[str, Any]:
    return {
        "format": kind,
        "format_version": VERSION,
        "provenance": {
            "version": provenance.version,
            "options": _copied_option(provenance.options),
            "model_fingerprint": provenance.model_fingerprint,
            "reference_fingerprint": provenance.reference_fingerprint,
        },
    }


def _read_header(data: Any, kind: str) -> Provenance:
    if (found := member(data, "format", str)) != kind:
        if found in _READERS:
            raise ValueError(f"This is {found} data; expected {kind}. Use {_READERS[found]}.")
        raise damaged("'format'", found, repr(kind))
    if (version := member(data, "format_version", int)) != VERSION:
        raise ValueError(
            f"The data has format version {version}; this adawhips reads version {VERSION}. "
            "Upgrade adawhips."
        )
    source = member(data, "provenance", dict)
    options = _copied_option(member(source, "options", dict))
    _bounded(options, "target_stability", 0, 1, *NUMBER)
    member(options, "tolerance", *NUMBER)
    return Provenance(
        member(source, "version", str),
        options,
        member(source, "model_fingerprint", str),
        member(source, "reference_fingerprint", str),
    )


def _copied_option(value: Any, depth: int = 0) -> Any:
    """A copy that is known to be strict JSON, so that whatever was read can be written again."""
    if depth > _MAX_OPTION_DEPTH:
        raise damaged("an option", value, f"at most {_MAX_OPTION_DEPTH} levels of nesting")
    if isinstance(value, dict):
        return {checked(k, "a key", str): _copied_option(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_copied_option(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise damaged("an option", value, "a finite number")
    return plain(value)


def _scalar(value: Any) -> Any:
    if value is None or (type(value) is float and value - value == 0):  # most are
        return value
    value = plain(value)
    return {"float": repr(value)} if isinstance(value, float) and math.isinf(value) else value


def _read_scalar(data: Any) -> Any:
    if type(data) is dict and data in ({"float": "inf"}, {"float": "-inf"}):
        return float(data["float"])
    if type(data) is float and not math.isfinite(data):
        raise damaged("a value", data, "a finite number")
    return checked(data, "a value", *SCALAR, NULL)


def _label(value: Any) -> Any:
    return list(map(_scalar, value)) if isinstance(value, tuple) else _scalar(value)


def _read_label(data: Any) -> Any:
    return tuple(map(_read_scalar, data)) if type(data) is list else _read_scalar(data)


@lru_cache(maxsize=16384)  # a batch repeats its counts, and SciPy is slow on one pair
def _interval(n_agreeing: int, n_covered: int) -> tuple[float, ...]:
    return tuple(map(float, _figures.interval(n_agreeing, n_covered)))


def _derived(figures: Figures) -> dict[str, float | None]:
    return {
        "precision": _optional(float, figures.precision),
        "coverage": _optional(float, figures.coverage),
        "stability": _optional(float, figures.stability),
        "outcome_rate": _optional(float, figures.outcome_rate),
    }


def _optional(convert: Any, value: Any) -> Any:
    return None if value is None else convert(value)


def _figures_dict(figures: Figures) -> dict[str, Any]:
    n, m = int(figures.n_agreeing), int(figures.n_covered)
    data = {
        "n_rows": int(figures.n_rows),
        "n_covered": m,
        "n_agreeing": n,
        "n_classes": int(figures.n_classes),
        "n_observed": _optional(int, figures.n_observed),
        **_derived(figures),
    }
    if isinstance(figures, HoldoutFigures):
        return data | {"interval": list(_interval(n, m)) if m else None}
    return data


def _row_members(explanation: Explanation) -> dict[str, Any]:
    values = explanation.row_values
    return {
        "index": _label(explanation.index),
        "margin": _optional(float, explanation.margin),
        "row_values": None
        if values is None
        else [{"value": _scalar(row.value), "imputed": _scalar(row.imputed)} for row in values],
    }


def _rule_members(explanation: Explanation) -> dict[str, Any]:
    return {
        "prediction": _label(explanation.prediction),
        "class_name": str(explanation.class_name),
        "prior": float(explanation.prior),
        "status": explanation.status.value,
        "reason": explanation.reason,
        "rule": explanation.rule.to_dict(),
        "counterfactuals": [
            {
                "n_covered": int(space.n_covered),
                "n_agreeing": int(space.n_agreeing),
                "prediction": _label(space.prediction),
                "class_name": _optional(str, space.class_name),
                "contrast": _optional(float, contrast),
            }
            for space, contrast in zip(
                explanation.counterfactuals, explanation.contrasts, strict=True
            )
        ],
        "holdout": _optional(_figures_dict, explanation.holdout),
        "reference": _figures_dict(explanation.reference),
    }


def _bounded(data: Any, key: str, low: float, high: float, *kinds: type) -> Any:
    value = member(data, key, *kinds)
    if value is not None and not low <= value <= high:
        raise damaged(f"'{key}'", value, f"a value from {low} to {high}")
    return value


def _check_figure(found: Any, key: str, expected: float | None) -> None:
    """Other programs may rewrite a float's last digits, so those are let go."""
    if found is None and expected is None:
        return
    if (
        expected is None
        or type(found) not in NUMBER
        or not expected - 1e-9 < found < expected + 1e-9
    ):
        raise damaged(f"'{key}'", found, f"{expected}, which the counts give")


def _read_figures(data: Any, kind: type[F]) -> F:
    n_rows = _bounded(data, "n_rows", 0, _MAX_COUNT, int)
    m = _bounded(data, "n_covered", 0, n_rows, int)
    figures = kind(
        n_rows,
        m,
        _bounded(data, "n_agreeing", 0, m, int),
        _bounded(data, "n_classes", 1, _MAX_COUNT, int),
        _bounded(data, "n_observed", 0, m, int, NULL),
    )
    for key, expected in _derived(figures).items():
        _check_figure(member(data, key), key, expected)
    if kind is HoldoutFigures:
        ends = member(data, "interval", list if m else NULL)
        if m:
            if len(ends) != 2:
                raise damaged("'interval'", ends, "its two ends")
            for end, expected in zip(ends, _interval(figures.n_agreeing, m), strict=True):
                _check_figure(end, "interval", expected)
    return figures


def _read_counterfactual(data: Any, reference: Figures) -> Counterfactual:
    m = _bounded(data, "n_covered", 0, reference.n_rows - reference.n_covered, int)
    return Counterfactual(
        m,
        _bounded(data, "n_agreeing", 0, m, int),
        _read_label(member(data, "prediction") if m else member(data, "prediction", NULL)),
        member(data, "class_name", str if m else NULL),
    )


def _read_row_value(data: Any) -> RowValue:
    return RowValue(_read_scalar(member(data, "value")), _read_scalar(member(data, "imputed")))


def _per_term(data: Any, key: str, rule: Rule, *kinds: type) -> Sequence[Any]:
    items = member(data, key, *kinds)
    if items is not None and len(items) != len(rule.terms):
        raise damaged(f"the length of '{key}'", len(items), f"{len(rule.terms)}, one for each term")
    return items


def _read_body(data: Any, provenance: Provenance, kind: type[Explanation]) -> Explanation:
    rule = Rule.from_dict(member(data, "rule", dict))
    reference = _read_figures(member(data, "reference", dict), Figures)
    holdout = member(data, "holdout", dict, NULL)
    if holdout is not None:
        holdout = _read_figures(holdout, HoldoutFigures)
        if holdout.n_classes != reference.n_classes:
            raise damaged("the holdout's 'n_classes'", holdout.n_classes, "that of the reference")
    spaces = _per_term(data, "counterfactuals", rule, list)
    values = _per_term(data, "row_values", rule, list, NULL)
    explanation = kind(
        _read_label(member(data, "prediction")),
        member(data, "class_name", str),
        rule,
        reference,
        holdout,
        tuple(_read_counterfactual(space, reference) for space in spaces),
        None if values is None else tuple(map(_read_row_value, values)),
        float(_bounded(data, "prior", 0, 1, *NUMBER)),
        _optional(float, _bounded(data, "margin", -1e308, 1e308, *NUMBER, NULL)),
        provenance,
        _read_label(member(data, "index")),
    )
    for space, contrast in zip(spaces, explanation.contrasts, strict=True):
        _check_figure(member(space, "contrast"), "contrast", contrast)
    if member(data, "status", str) != explanation.status:
        raise damaged("'status'", data["status"], f"'{explanation.status}', which the counts give")
    return explanation
