"""Why a rule has its status, in words."""

from __future__ import annotations

from .explanation_data import ExplanationData
from .status import Cause


def reason_text(explanation: ExplanationData) -> str:
    target = explanation.provenance.options["target_stability"]
    return {
        Cause.NO_TERMS: "The rule has no terms, so it says no more than the prior.",
        Cause.NO_COVERAGE: "The rule covers no reference row, so its precision is unknown.",
        Cause.UNFAMILIAR: "This row is unlike the rows behind the rule's figures.",
        Cause.IMPRECISE: f"The rule's precision is under the target of {target}.",
        Cause.FEW_ROWS: "The rule covers too few real rows.",
        Cause.CONTRADICTED: f"Other evidence puts the rule under the target of {target}.",
        Cause.LIKE_THE_PRIOR: "The rule says little more than the prior.",
        Cause.REACHED: f"The rule reaches the target of {target}.",
    }[explanation.cause]
