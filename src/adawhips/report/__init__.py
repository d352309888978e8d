"""Explanations as self-contained HTML: a card for one row, a report for a batch."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from .._results import audit_text, reason
from .._results.answer import CAVEAT, Answer
from .._results.audit_data import AuditData, Verdict
from .._results.batch_data import BatchData
from .._results.explanation_data import ExplanationData
from .._results.leading import Leading
from .._results.wording import (
    Wording,
    agreeing_text,
    cases,
    interval_text,
    leading_text,
    outcome_text,
    percent,
    share,
    source_text,
)
from .._runtime.extras import require
from ..summary import Summary, distinct_rules, subgroup_name, summarize

__all__ = ["audit_html", "card_html", "cohort_html"]

FEWEST_FOR_A_BAR = 5  # on fewer rows, a condition would look decisive by chance


def card_html(
    explanation: ExplanationData,
    *,
    display_names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    title: str | None = None,
    fragment: bool = False,
    what_if: Answer | None = None,
) -> str:
    """One printable page for one explanation. It holds no other row.

    `display_names` and `units` go by column name. A `fragment` can stand inside another page.
    `what_if` is an answer for the same row, from `AdaWHIPS.what_if_instance`.
    """
    if what_if is not None:
        _check_answer(what_if, explanation)
    template = _templates().get_template("card.html" if fragment else "card_page.html")
    return template.render(
        e=explanation,
        leading=Leading.of(explanation),
        wording=Wording(display_names, units),
        title=title,
        what_if=what_if,
        caveat=CAVEAT,
        fewest_for_a_bar=FEWEST_FOR_A_BAR,
    )


def _check_answer(answer: Answer, explanation: ExplanationData) -> None:
    """One person's answer must not end up on another's card."""
    if not isinstance(answer, Answer):
        raise TypeError(
            f"what_if is a {type(answer).__name__}; expected one answer, such as "
            "explainer.what_if_instance(row)."
        )
    own = zip(explanation.rule.terms, explanation.row_values or (), strict=False)
    differs = any(
        term.feature in answer.changes and not _same(answer.changes[term.feature].old, row.value)
        for term, row in own
    )
    if differs or answer.prediction != explanation.prediction:
        raise ValueError(
            "what_if starts from another decision or other values than this explanation does. "
            "Pass the answer for the same row, from the same explainer."
        )


def _same(one: Any, other: Any) -> bool:
    """Equal, but for the digits that a float32 gains when it is widened."""
    are_floats = isinstance(one, float) and isinstance(other, float)
    return math.isclose(one, other, rel_tol=1e-6) if are_floats else bool(one == other)


def cohort_html(
    batch: BatchData[Any],
    *,
    by: Any = None,
    display_names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    title: str | None = None,
) -> str:
    """A batch's summary, and a searchable table of its rows' rules.

    Of each row it holds the index label, decision, rule and subgroup, and no other value.
    """
    templates, wording = _templates(), Wording(display_names, units)
    has_rows = batch._table is not None
    summary = summarize(batch, by=by, max_rules=5 if has_rows else 0)
    script = templates.get_template("cohort.js").render()
    return templates.get_template("cohort.html").render(
        summary=summary,
        has_rows=has_rows,
        by=wording.name(by) if isinstance(by, str) else None,
        data=_page_data(batch, summary, wording),
        provenance=batch.provenance,
        wording=wording,
        title=title,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def audit_html(
    audit: AuditData,
    *,
    display_names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    title: str | None = None,
) -> str:
    """One printable page with every audited rule, then and now. It holds no row."""
    return (
        _templates()
        .get_template("audit.html")
        .render(
            audit=audit,
            words=audit_text,
            by_verdict={verdict: audit.with_verdict(verdict) for verdict in Verdict},
            wording=Wording(display_names, units),
            title=title,
        )
    )


def _page_data(batch: BatchData[Any], summary: Summary, wording: Wording) -> dict[str, Any]:
    """What cohort.js draws from, with each distinct term and rule written once."""
    terms = batch._catalogue.terms
    term_id = {term: at for at, term in enumerate(terms)}
    first, of_row = distinct_rules(batch)
    examples = list(batch[first])
    subgroup = np.zeros(len(batch), dtype=np.intp)
    for number, group in enumerate(summary.subgroups):
        subgroup[group.rows] = number
    return {
        "terms": [wording.condition(term) for term in terms],
        "classes": [str(name) for name in batch.class_names],
        "subgroups": [subgroup_name(group.subgroup) for group in summary.subgroups],
        "rules": {
            "terms": [[term_id[term] for term in one.rule.terms] for one in examples],
            "decision": batch.class_index[first].tolist(),
            "weak": [
                "" if one.status == "reached" else reason.status_text(one).lower()
                for one in examples
            ],
            "figures": [*map(_figures, examples)],
        },
        "rows": {
            "label": [str(label) for label in batch.index.tolist()],
            "rule": of_row.tolist(),
            "subgroup": subgroup.tolist() if summary.subgroups else None,
            "left_over": [row for part in summary.classes for row in part.left_over.tolist()],
        },
    }


def _figures(one: ExplanationData) -> list[str]:
    """A row's cells for its first figure and its reference counts."""
    if not reason.has_evidence(one):
        return ["", ""]
    return [leading_text(Leading.of(one)), agreeing_text(one.reference)]


@cache
def _templates() -> Any:
    jinja2 = require("jinja2", "report")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.globals.update(reason=reason, share=share)
    templates.filters.update(
        n="{:,}".format,
        percent=percent,
        interval=interval_text,
        leading=leading_text,
        source=source_text,
        outcome=outcome_text,
        cases=cases,
        subgroup_name=subgroup_name,
    )
    return templates
