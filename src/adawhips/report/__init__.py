"""Explanations as self-contained HTML: a card for one row, a report for a batch."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._results import audit_text
from .._results.audit_data import AuditData, Verdict
from .._results.wording import Wording, cases, interval_text, percent, points
from .._runtime.extras import require
from ..summary import Summary, subgroup_name, summarize

if TYPE_CHECKING:
    from ..explanation import Explanation
    from ..explanations import Explanations

__all__ = ["audit_html", "card_html", "cohort_html"]


def card_html(
    explanation: Explanation,
    *,
    display_names: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    title: str | None = None,
    fragment: bool = False,
) -> str:
    """One printable page for one explanation. It holds no other row.

    `display_names` and `units` go by column name. A `fragment` can stand inside another page.
    """
    template = _templates().get_template("card.html" if fragment else "card_page.html")
    return template.render(e=explanation, wording=Wording(display_names, units), title=title)


def cohort_html(
    batch: Explanations,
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


def _page_data(batch: Explanations, summary: Summary, wording: Wording) -> dict[str, Any]:
    """What cohort.js draws from, with each distinct term and rule written once."""
    catalogue = batch._catalogue
    # One rule can explain two classes, with other figures for each.
    pairs = catalogue.rule_of_row.astype(np.int64) * len(batch.classes) + batch.class_index
    _, first, of_row = np.unique(pairs, return_index=True, return_inverse=True)
    offsets, term_ids = catalogue.offsets.tolist(), catalogue.term_ids.tolist()
    columns = batch.to_columns()
    figures = [
        [columns[f"{rows}{count}"][first].tolist() for count in ("n_agreeing", "n_covered")]
        for rows in ("holdout_", "")
        if f"{rows}n_covered" in columns
    ]
    subgroup = np.zeros(len(batch), dtype=np.intp)
    for number, group in enumerate(summary.subgroups):
        subgroup[group.rows] = number
    return {
        "terms": [wording.condition(term) for term in catalogue.terms],
        "classes": [str(name) for name in batch.class_names],
        "subgroups": [subgroup_name(group.subgroup) for group in summary.subgroups],
        "rules": {
            "terms": [term_ids[offsets[i] : offsets[i + 1]] for i in catalogue.rule_of_row[first]],
            "decision": batch.class_index[first].tolist(),
            "weak": (columns["status"][first] != "reached").astype(int).tolist(),
            "figures": figures,
        },
        "rows": {
            "label": [str(label) for label in batch.index.tolist()],
            "rule": of_row.tolist(),
            "subgroup": subgroup.tolist() if summary.subgroups else None,
            "left_over": [row for part in summary.classes for row in part.left_over.tolist()],
        },
    }


@cache
def _templates() -> Any:
    jinja2 = require("jinja2", "report")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters.update(
        n="{:,}".format, percent=percent, points=points, cases=cases, subgroup_name=subgroup_name
    )
    templates.filters["interval"] = interval_text
    return templates
