"""The summaries of format 1, whose values stand in the order that their classes had then."""

from __future__ import annotations

from typing import Any

from ....summary import ClassSummary, CoveringRule, ListedRule

_LISTED = ("rule", "n_explained", "status", "reference", "holdout")
_COVERING = (*_LISTED, "n_covered", "n_agreeing", "n_new")


def restore_rule(rule: ListedRule, values: list[Any]) -> None:
    names = _COVERING if isinstance(rule, CoveringRule) else _LISTED
    type(rule).__init__(rule, **dict(zip(names, values, strict=True)), expected_precision=None)


def restore_class(summary: ClassSummary, values: list[Any]) -> None:
    ClassSummary.__init__(summary, *values, n_usual=0)  # type: ignore[misc]
