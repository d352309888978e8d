"""Read every version of the JSON, and trust none of it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from ..._results.explanation_data import ExplanationData
from ..._results.parts import (
    Counterfactual,
    Estimate,
    Figures,
    HoldoutFigures,
    Provenance,
    RowValue,
    Unfamiliar,
)
from ..._syntax.json_members import NULL, NUMBER, checked, damaged, member
from ...rule import Rule
from . import version_1
from .values import (
    BATCH,
    ONE,
    VERSION,
    copied_option,
    derived_figures,
    optional,
    read_label,
    read_scalar,
)

_READERS = {ONE: "Explanation.from_json", BATCH: "Explanations.from_json"}
_RULE_MEMBERS = (
    *("prediction", "class_name", "prior", "expected_precision", "rule"),
    *("counterfactuals", "holdout", "estimate", "reference"),
)
_MAX_COUNT = 2**53

AnyFigures = TypeVar("AnyFigures", bound=Figures)
Item = TypeVar("Item", bound=ExplanationData)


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


def from_document(data: Any, kind: type[Item]) -> Item:
    if _version(data, ONE) == 1:
        data = version_1.upgraded_single(data)
    return _with_row(_read_rule(data, _read_provenance(data), _read_names(data), kind), data)


def load_batch(
    text: str | bytes, kind: type[Item]
) -> tuple[list[Item], Provenance, list[Any], tuple[str, ...]]:
    """The explanations, their provenance, the classes and the class names."""
    data = loads(text)
    if _version(data, BATCH) == 1:
        data = version_1.upgraded_batch(data)
    provenance, names = _read_provenance(data), _read_names(data)
    classes = [read_label(label) for label in member(data, "classes", list)]
    if not classes or not len(set(classes)) == len(classes) == len(set(names)) == len(names):
        raise damaged("'classes'", classes, "distinct labels, one for each class name")
    known = set(zip(classes, names, strict=True))
    explanations: list[Item] = []
    seen: dict[str, tuple[list[Any], Item]] = {}  # rows repeat their rules, so each is checked once
    for row in member(data, "explanations", list):
        members = [member(row, name) for name in _RULE_MEMBERS]
        key = f"{member(row, 'class_name', str)} {member(row, 'rule', dict).get('text')}"
        if key not in seen or seen[key][0] != members:
            seen[key] = members, _read_rule(row, provenance, names, kind)
            _check_belongs(seen[key][1], explanations[0] if explanations else seen[key][1], known)
        explanations.append(_with_row(seen[key][1], row))
    if len({one.probabilities is None for one in explanations}) > 1:
        raise damaged("a row's 'probabilities'", None, "a list in every row of the batch, or none")
    return explanations, provenance, classes, names


def _check_belongs(
    one: ExplanationData, first: ExplanationData, known: set[tuple[Any, str]]
) -> None:
    used = {
        (space.prediction, space.class_name) for space in one.counterfactuals if space.n_covered
    }
    if strays := (used | {(one.prediction, one.class_name)}) - known:
        raise damaged("a label with its name", strays.pop(), "one of the batch's classes")
    if one.reference.n_classes != len(known):
        raise damaged("'n_classes'", one.reference.n_classes, f"the batch's {len(known)}")
    if _measured_on(one) != _measured_on(first):
        raise damaged("a row's 'n_rows'", _measured_on(one), "the same rows throughout the batch")


def _measured_on(one: ExplanationData) -> list[Any]:
    real = [
        rows and (rows.n_rows, rows.n_observed is None) for rows in (one.reference, one.holdout)
    ]
    return [*real, one.estimate and one.estimate.n_rows]


def _version(data: Any, kind: str) -> int:
    if (found := member(data, "format", str)) != kind:
        if found in _READERS:
            raise ValueError(f"This is {found} data; expected {kind}. Use {_READERS[found]}.")
        raise damaged("'format'", found, repr(kind))
    if not 1 <= (version := member(data, "format_version", int)) <= VERSION:
        raise ValueError(
            f"The data has format version {version}; this adawhips reads versions 1 to {VERSION}. "
            "Upgrade adawhips."
        )
    return version


def _read_provenance(data: Any) -> Provenance:
    source = member(data, "provenance", dict)
    options = copied_option(member(source, "options", dict))
    _bounded(options, "target_stability", 0, 1, *NUMBER)
    member(options, "tolerance", *NUMBER)
    if "threshold" in options:
        _bounded(options, "threshold", 0, 1, *NUMBER, NULL)
    return Provenance(
        member(source, "version", str),
        options,
        member(source, "model_fingerprint", str),
        member(source, "reference_fingerprint", str),
        _read_names(source, "hidden_features"),
        member(source, "stand_in", bool),
    )


def _read_names(data: Any, key: str = "class_names") -> tuple[str, ...]:
    return tuple(checked(name, f"one of '{key}'", str) for name in member(data, key, list))


def _bounded(data: Any, key: str, low: float, high: float, *kinds: type) -> Any:
    value = member(data, key, *kinds)
    if value is not None and not low <= value <= high:
        raise damaged(f"'{key}'", value, f"a value from {low} to {high}")
    return value


def _agrees(found: Any, expected: Any) -> bool:
    """Other programs may rewrite a float's last digits, so those are let go."""
    if type(expected) is list:
        is_list = type(found) is list and len(found) == len(expected)
        return is_list and all(map(_agrees, found, expected))
    if expected is None:
        return found is None
    return type(found) in NUMBER and expected - 1e-9 < found < expected + 1e-9


def _check_figure(data: Any, key: str, expected: Any) -> None:
    if not _agrees(member(data, key), expected):
        raise damaged(f"'{key}'", data[key], f"{expected}, which the counts give")


def _read_counts(data: Any) -> tuple[int, int, int]:
    n_rows = _bounded(data, "n_rows", 0, _MAX_COUNT, int)
    n_covered = _bounded(data, "n_covered", 0, n_rows, int)
    return n_rows, n_covered, _bounded(data, "n_agreeing", 0, n_covered, int)


def _read_figures(data: Any, kind: type[AnyFigures]) -> AnyFigures:
    n_rows, n_covered, n_agreeing = _read_counts(data)
    n_observed = _bounded(data, "n_observed", 0, n_covered, int, NULL)
    kinds = (NULL,) if n_observed is None or not n_rows else (int, NULL)
    figures = kind(
        n_rows,
        n_covered,
        n_agreeing,
        _bounded(data, "n_classes", 1, _MAX_COUNT, int),
        n_observed,
        _bounded(data, "n_observed_in_all", n_observed or 0, n_rows, *kinds),
    )
    for key, expected in derived_figures(figures).items():
        _check_figure(data, key, expected)
    return figures


def _read_estimate(data: Any) -> Estimate | None:
    counts = optional(_read_counts, member(data, "estimate", dict, NULL))
    kinds = (NULL,) if counts is None else (*NUMBER, NULL)
    precision = optional(float, _bounded(data, "expected_precision", 0, 1, *kinds))
    return None if counts is None else Estimate(counts[0], counts[1], counts[2], precision)


def _read_counterfactual(data: Any, reference: Figures) -> Counterfactual:
    m = _bounded(data, "n_covered", 0, reference.n_rows - reference.n_covered, int)
    return Counterfactual(
        m,
        _bounded(data, "n_agreeing", 0, m, int),
        read_label(member(data, "prediction") if m else member(data, "prediction", NULL)),
        member(data, "class_name", str if m else NULL),
    )


def _per_term(data: Any, key: str, rule: Rule, *kinds: type) -> Sequence[Any]:
    items = member(data, key, *kinds)
    if items is not None and len(items) != len(rule.terms):
        raise damaged(f"the length of '{key}'", len(items), f"{len(rule.terms)}, one for each term")
    return items


def _read_rule(
    data: Any, provenance: Provenance, class_names: tuple[str, ...], kind: type[Item]
) -> Item:
    """An explanation with all that follows from its rule, and nothing yet of its row."""
    rule = Rule.from_dict(member(data, "rule", dict))
    reference = _read_figures(member(data, "reference", dict), Figures)
    holdout = member(data, "holdout", dict, NULL)
    if holdout is not None:
        holdout = _read_figures(holdout, HoldoutFigures)
        if holdout.n_classes != reference.n_classes:
            raise damaged("the holdout's 'n_classes'", holdout.n_classes, "that of the reference")
    spaces = _per_term(data, "counterfactuals", rule, list)
    explanation = kind(
        prediction=read_label(member(data, "prediction")),
        class_name=member(data, "class_name", str),
        rule=rule,
        reference=reference,
        holdout=holdout,
        counterfactuals=tuple(_read_counterfactual(space, reference) for space in spaces),
        row_values=None,
        prior=float(_bounded(data, "prior", 0, 1, *NUMBER)),
        margin=None,
        provenance=provenance,
        estimate=_read_estimate(data),
        class_names=class_names,
    )
    if reference.n_covered:  # version 1 gave contrasts even to a rule that covers nothing
        for space, contrast in zip(spaces, explanation.contrasts, strict=True):
            _check_figure(space, "contrast", contrast)
    return explanation


def _with_row(rule: Item, data: Any) -> Item:
    values = _per_term(data, "row_values", rule.rule, list, NULL)
    explanation = replace(
        rule,
        row_values=None if values is None else tuple(map(_read_row_value, values)),
        margin=optional(float, _bounded(data, "margin", -1e308, 1e308, *NUMBER, NULL)),
        index=read_label(member(data, "index")),
        unfamiliar=optional(_read_unfamiliar, member(data, "unfamiliar", dict, NULL)),
        probabilities=_read_probabilities(data, rule),
    )
    if member(data, "status", str) != explanation.status:
        raise damaged("'status'", data["status"], f"'{explanation.status}', which the counts give")
    return explanation


def _read_row_value(data: Any) -> RowValue:
    return RowValue(read_scalar(member(data, "value")), read_scalar(member(data, "imputed")))


def _read_unfamiliar(data: Any) -> Unfamiliar:
    return Unfamiliar(member(data, "feature", str), member(data, "missing", bool))


def _read_probabilities(data: Any, rule: ExplanationData) -> tuple[float, ...] | None:
    if (shares := member(data, "probabilities", list, NULL)) is None:
        return None
    names = rule.class_names
    if not len(shares) == len(names) == rule.reference.n_classes or rule.class_name not in names:
        raise damaged("'probabilities'", shares, f"one for each of the classes {names}")
    # A library's own rounding may take a probability just past its bounds.
    if not all(type(share) in NUMBER and -1e-6 <= share <= 1 + 1e-6 for share in shares):
        raise damaged("'probabilities'", shares, "numbers from 0 to 1")
    return tuple(map(float, shares))
