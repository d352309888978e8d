"""What a reader must know about one explanation, in sentences that the text and the card share."""

from __future__ import annotations

from collections.abc import Iterator

from .explanation_data import ExplanationData
from .leading import Basis, Leading
from .parts import Provenance, counted
from .status import FEWEST_REAL_ROWS, Cause
from .wording import PLAIN, Wording, class_text, listing, percent

USUAL_PRIOR = 0.5  # a decision that more cases than this get is the usual one
MOST_PROBABILITIES = 3


def is_usual(explanation: ExplanationData) -> bool:
    """Whether the decision is the usual one, and no rule says more than that."""
    says_nothing = explanation.cause in (Cause.NO_TERMS, Cause.LIKE_THE_PRIOR)
    return says_nothing and explanation.prior > USUAL_PRIOR


def has_evidence(explanation: ExplanationData) -> bool:
    """Whether the rule has figures that apply to the explained row, and so may be shown."""
    if not explanation.rule.terms or explanation.unfamiliar is not None:
        return False
    return Leading.of(explanation).precision is not None


def status_text(explanation: ExplanationData) -> str:
    """The status in two or three words."""
    if is_usual(explanation):
        return "Usual decision"
    return {
        Cause.REACHED: "Strong rule",
        Cause.NO_TERMS: "No rule found",
        Cause.UNFAMILIAR: "Unfamiliar case",
        Cause.NO_COVERAGE: "Untested rule",
    }.get(explanation.cause, "Weak rule")


def reason_text(explanation: ExplanationData) -> str:
    """Why the rule has its status, and what would help."""
    remedy = remedy_text(explanation)
    return why_text(explanation) + (f" {remedy}" if remedy else "")


def why_text(explanation: ExplanationData, wording: Wording = PLAIN) -> str:
    cause, leading = explanation.cause, Leading.of(explanation)
    goal = explanation.provenance.options["target_stability"]
    target = f"the {100 * goal:g}% target"
    holdout = explanation.holdout
    real = counted(explanation.n_covered + (holdout.n_covered if holdout else 0), "real case")
    if is_usual(explanation):
        rule = "The rule says little" if explanation.rule.terms else "No rule was found that says"
        return (
            f"This is the model's usual decision: {percent(explanation.prior)} of the reference "
            f"cases get it. {rule} more than that."
        )
    if cause is Cause.NO_TERMS:
        return "The search found no condition that makes this decision more likely."
    if cause is Cause.NO_COVERAGE:
        return "No reference case meets the rule, so it could not be tested on them."
    if (odd := explanation.unfamiliar) is not None:
        name = wording.name(odd.feature)
        what = f"has no value for {name}" if odd.missing else f"has an unusual value for {name}"
        return (
            f"This case {what}, unlike the cases that the rule was tested on, so their figures "
            "do not apply to it."
        )
    if explanation.expected_precision is None:
        side = "meets" if cause is Cause.REACHED else "is under"
        return f"The rule's stability {side} {target} on the reference cases, which chose it."
    if cause is Cause.IMPRECISE:
        just = "just " * (goal - (leading.precision or 0) < 0.01)
        return (
            f"Precision is {just}under {target}: the rule leaves out part of what the model uses."
        )
    return {
        Cause.FEW_ROWS: f"The rule rests on only {real}, and needs {FEWEST_REAL_ROWS}.",
        Cause.CONTRADICTED: (
            f"The {'estimate' if leading.basis is Basis.ESTIMATE else 'holdout figure'} meets "
            f"{target}, but the other figures do not bear it out."
        ),
        Cause.LIKE_THE_PRIOR: "The rule is not clearly better than knowing nothing of the case.",
        Cause.REACHED: f"The rule meets {target} and rests on {real}.",
    }[cause]


def remedy_text(explanation: ExplanationData) -> str:
    """What would give a better rule; nothing if none is needed."""
    cause, provenance = explanation.cause, explanation.provenance
    if cause is Cause.REACHED or is_usual(explanation):
        return ""
    if cause is Cause.UNFAMILIAR:
        return "Check the value. If it is right, reference cases like this one would help."
    if cause is Cause.CONTRADICTED:
        return "More holdout cases would help to settle it."
    remedies = ["more reference cases (they need no outcomes)"]
    if cause in (Cause.IMPRECISE, Cause.NO_TERMS) and explanation.row_values is not None:
        options, n_terms = provenance.options, len(explanation.rule.terms)
        if provenance.hidden_features and options.get("exclude_features"):
            remedies.insert(0, "fewer exclude_features")
        elif n_terms == options.get("max_terms"):
            remedies.insert(0, "a higher max_terms")
        elif options.get("search") == "greedy":
            remedies.insert(0, 'search="beam"')
        elif n_terms and options.get("coverage_weight"):
            remedies.append("a lower coverage_weight, for a narrower rule")
    return f"What would help: {', or '.join(remedies)}."


def probabilities_text(explanation: ExplanationData) -> str:
    """The model's probability of the decided class, and then of the likeliest others."""
    pairs = zip(explanation.class_names, explanation.probabilities or (), strict=False)
    ranked = sorted(pairs, key=lambda pair: (pair[0] != explanation.class_name, -pair[1]))
    shown = ranked[:MOST_PROBABILITIES]
    return ", ".join(f"{percent(chance)} for {class_text(name)}" for name, chance in shown)


def threshold_text(explanation: ExplanationData) -> str:
    threshold = explanation.provenance.options.get("threshold")
    if threshold is None or len(explanation.class_names) != 2:
        return ""
    return f"It decides {class_text(explanation.class_names[1])} from {100 * threshold:g}% up."


def disclosures(provenance: Provenance, wording: Wording = PLAIN) -> Iterator[str]:
    """What the rules of one explainer leave unsaid."""
    if hidden := provenance.hidden_features:
        yield (
            f"The model also uses {listing([*map(wording.name, hidden)])}, which no rule was "
            "allowed to mention."
        )
    if provenance.stand_in:
        yield (
            "The conditions come from a stand-in that imitates the model. Decisions and figures "
            "come from the model itself."
        )
