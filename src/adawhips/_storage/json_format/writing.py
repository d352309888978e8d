"""Write the current version of the JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, pairwise, repeat
from math import isfinite
from typing import Any

import numpy as np

from ..._results.batch_data import BatchData
from ..._results.catalogue import Catalogue
from ..._results.explanation_data import ExplanationData
from ..._results.parts import Estimate, Figures, Provenance, RowValue, Unfamiliar
from ..._results.reason import reason_text
from ...rule import term_dict
from .values import (
    BATCH,
    ONE,
    VERSION,
    copied_option,
    derived_figures,
    optional,
    write_label,
    write_scalar,
)

Members = dict[str, Any]
_ROWS_AT_ONCE = 2**14


def dumps(document: Any, indent: int | None = None) -> str:
    return _encoder(indent).encode(document)


@lru_cache(maxsize=8)
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(allow_nan=False, check_circular=False, indent=indent)


def to_document(one: ExplanationData) -> Members:
    values, probabilities = one.row_values, one.probabilities
    return {
        **_header(ONE, one.provenance),
        "class_names": [*map(str, one.class_names)],
        "index": write_label(one.index),
        "margin": optional(float, one.margin),
        "probabilities": None if probabilities is None else [*map(float, probabilities)],
        "row_values": None if values is None else [*map(_row_value, values)],
        **_status_members(one),
        "rule": one.rule.to_dict(),
        **_figure_members(one),
    }


def dump_batch(batch: BatchData[Any]) -> str:
    header = _header(BATCH, batch.provenance)
    header["classes"] = [*map(write_label, batch.classes)]
    header["class_names"] = [*map(str, batch.class_names)]
    return "".join(["{", _members_text(header), ', "explanations": [', *_row_pieces(batch), "]}"])


def _row_pieces(batch: BatchData[Any]) -> Iterator[str]:
    """The text of the rows' objects, in pieces. What follows from a rule is made into text once."""
    catalogue, context = batch._catalogue, batch._context
    parts = [catalogue.parts(rule, context) for rule in range(len(catalogue.counts))]
    # The reason is worded for an explained row, though it does not depend on that row's values.
    rules = [context.explanation(ExplanationData, one, row_values=()) for one in parts]
    statuses = np.array([_members_text(_status_members(rule)) for rule in rules], dtype=object)
    endings = [
        f', "rule": {text}, {_members_text(_figure_members(rule))}}}'
        for text, rule in zip(_rule_texts(catalogue), rules, strict=True)
    ]
    status_of_row = statuses[catalogue.rule_of_row]
    unfamiliar = np.flatnonzero(batch._rows.unfamiliar)  # only these have a status of their own
    if len(unfamiliar):
        status_of_row[unfamiliar] = [_members_text(_status_members(x)) for x in batch[unfamiliar]]
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        openings = chain([", {" if start else "{"], repeat(", {"))
        shared = map(endings.__getitem__, catalogue.rule_of_row[rows].tolist())
        columns = _own_texts(batch, rows), status_of_row[rows].tolist(), shared
        yield from chain.from_iterable(zip(openings, *columns, strict=False))


def _rule_texts(catalogue: Catalogue) -> Iterator[str]:
    """Each rule's `to_dict` as text. Rules share their terms, so each of those is written once."""
    terms = [dumps(term_dict(term)) for term in catalogue.terms]
    listed = [terms[at] for at in catalogue.term_ids.tolist()]
    for text, (start, stop) in zip(
        catalogue.texts, pairwise(catalogue.offsets.tolist()), strict=True
    ):
        yield f'{{"text": {dumps(text)}, "terms": [{", ".join(listed[start:stop])}]}}'


def _own_texts(batch: BatchData[Any], rows: slice) -> list[str]:
    """The members of `to_document` that are a row's own, without making its object."""
    indexes = _texts(batch.index[rows], _label_text)
    margins = _texts(batch._rows.margin[rows], _label_text)
    probabilities = ["null"] * len(margins)
    if batch.probabilities is not None:
        probabilities = _texts(batch.probabilities[rows], dumps)
    values = batch._row_values(rows)  # equal values are one object, so they are written once too
    written = {
        key: f'{{"value": {_label_text(cell.value)}, "imputed": {_label_text(cell.imputed)}}}'
        for key, cell in {id(cell): cell for cell in chain.from_iterable(values)}.items()
    }
    cells = [", ".join([written[id(cell)] for cell in row]) for row in values]
    return [
        f'"index": {index}, "margin": {margin}, "probabilities": {shares}, "row_values": [{own}], '
        for index, margin, shares, own in zip(indexes, margins, probabilities, cells, strict=True)
    ]


def _texts(array: Any, text_of: Callable[[Any], str]) -> list[str]:
    """Python prints finite numbers, and lists of them, as JSON does, and sooner."""
    is_numbers = isinstance(array.dtype, np.dtype) and array.dtype.kind in "iuf"
    return [*map(repr if is_numbers and np.isfinite(array).all() else text_of, array.tolist())]


def _text(value: Any, convert: Callable[[Any], Any] | None = None) -> str:
    """As `dumps`, which takes longer to start than to write a number."""
    if type(value) is int or (type(value) is float and isfinite(value)):
        return repr(value)
    return "null" if value is None else dumps(value if convert is None else convert(value))


def _label_text(value: Any) -> str:
    return _text(value, write_label)


def _members_text(members: Members) -> str:
    """Some members of an object, to stand beside others between one pair of braces."""
    return ", ".join([f'"{name}": {_text(value)}' for name, value in members.items()])


def _header(kind: str, provenance: Provenance) -> Members:
    return {
        "format": kind,
        "format_version": VERSION,
        "provenance": {
            "version": provenance.version,
            "options": copied_option(provenance.options),
            "model_fingerprint": provenance.model_fingerprint,
            "reference_fingerprint": provenance.reference_fingerprint,
            "hidden_features": list(provenance.hidden_features),
            "stand_in": provenance.stand_in,
        },
    }


def _row_value(cell: RowValue) -> Members:
    return {"value": write_scalar(cell.value), "imputed": write_scalar(cell.imputed)}


def _status_members(one: ExplanationData) -> Members:
    return {
        "status": one.status.value,
        "reason": reason_text(one),
        "unfamiliar": optional(_unfamiliar, one.unfamiliar),
    }


def _unfamiliar(column: Unfamiliar) -> Members:
    return {"feature": column.feature, "missing": bool(column.missing)}


def _figure_members(one: ExplanationData) -> Members:
    return {
        "prediction": write_label(one.prediction),
        "class_name": str(one.class_name),
        "prior": float(one.prior),
        "expected_precision": optional(float, one.expected_precision),
        "counterfactuals": [
            {
                "n_covered": int(space.n_covered),
                "n_agreeing": int(space.n_agreeing),
                "prediction": write_label(space.prediction),
                "class_name": optional(str, space.class_name),
                "contrast": optional(float, contrast),
            }
            for space, contrast in zip(one.counterfactuals, one.contrasts, strict=True)
        ],
        "holdout": optional(_figures, one.holdout),
        "estimate": optional(_counts, one.estimate),
        "reference": _figures(one.reference),
    }


def _counts(rows: Figures | Estimate) -> Members:
    return {
        "n_rows": int(rows.n_rows),
        "n_covered": int(rows.n_covered),
        "n_agreeing": int(rows.n_agreeing),
    }


def _figures(figures: Figures) -> Members:
    return {
        **_counts(figures),
        "n_classes": int(figures.n_classes),
        "n_observed": optional(int, figures.n_observed),
        "n_observed_in_all": optional(int, figures.n_observed_in_all),
        **derived_figures(figures),
    }
