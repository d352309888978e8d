"""An audit in words. The HTML page uses the same sentences."""

from __future__ import annotations

from collections.abc import Iterator

from .audit_data import AuditData, AuditedRule, Verdict
from .parts import HoldoutFigures, counted
from .text import paragraph, table
from .wording import PLAIN, class_text, leading_text, percent, share

MAX_LISTED = 10  # for each verdict
HEADINGS = {
    Verdict.SLIPPED: "Slipped",
    Verdict.TOO_FEW_ROWS: "Too few rows",
    Verdict.HOLDS: "Holds",
}
MEANINGS = {
    Verdict.SLIPPED: "Precision is lower than stated, by more than chance explains.",
    Verdict.TOO_FEW_ROWS: "Too few rows met the rule, then or now, to tell whether it holds.",
    Verdict.HOLDS: "Precision is no lower than stated, or lower by no more than chance explains.",
}


def headline(audit: AuditData) -> str:
    rules, rows = counted(len(audit.rules), "stored rule"), counted(audit.n_rows, "new row")
    return f"{audit.n_slipped:,} of {rules} slipped on {rows}."


def model_sentence(audit: AuditData) -> str:
    own = audit.model_fingerprint[:12]
    stored = ", ".join(fingerprint[:12] for fingerprint in audit.stored_fingerprints[:3])
    stored += ", ..." * (len(audit.stored_fingerprints) > 3)
    sentence = {
        True: f"The model is the one that made the rules (fingerprint {own}).",
        False: f"This is another model: its fingerprint is {own}. The rules came from {stored}.",
        None: (
            f"The rules do not say which model made them. This one's fingerprint is {own}."
            if own
            else "This model has no fingerprint, so it may not be the one that made the rules."
        ),
    }[audit.same_model]
    return sentence + ("" if audit.threshold is None else f" The threshold is {audit.threshold:g}.")


def cautions(audit: AuditData) -> Iterator[str]:
    """What a reader must know before trusting the verdicts."""
    decided = [part for part in audit.classes if part.n_rows]
    if len(decided) == 1 and audit.n_rows > 1:
        yield (
            f"The model decides {class_text(decided[0].class_name)} for every new row. If the rows "
            "were picked by their decision, precision on them means nothing: audit all the rows."
        )
    if others := [cut for cut in audit.stored_thresholds if cut != audit.threshold]:
        named = " or ".join("the model's own" if cut is None else f"{cut:g}" for cut in others)
        yield f"The rules were made under another threshold ({named}), which can make them slip."
    yield from audit.notes
    if n := sum(
        one.then.basis == "reference" and one.then.counts.n_covered > 0 for one in audit.rules
    ):
        yield (
            f"For {counted(n, 'rule')}, the stored precision was counted on the rows that chose "
            "the rule, which flatters it. Such a rule can slip although nothing has changed."
        )


def found_text(now: HoldoutFigures) -> str:
    if not now.n_covered:
        return "unknown"
    return f"{percent(now.precision)} ({now.n_agreeing:,} of {counted(now.n_covered, 'new row')})"


def _rule_lines(audited: AuditedRule) -> Iterator[str]:
    then, now = audited.then, audited.now
    yield f"  IF {PLAIN.rule(audited.rule)} THEN {class_text(audited.class_name)}"
    rows = [["", "Precision", "95% interval", "Coverage", "True outcome"]]
    for when, precision, ends, counts in (
        ("then", leading_text(then), then.interval, then.counts),
        ("now", found_text(now), now.interval, now),
    ):
        interval = " to ".join(map(percent, ends or ()))
        outcome = "" if counts.outcome_rate is None else percent(counts.outcome_rate)
        rows.append([f"    {when}", precision, interval, percent(counts.coverage), outcome])
    if then.counts.outcome_rate is None and now.outcome_rate is None:
        rows[0][-1] = ""
    yield from table(rows, "<<<>>")


def _class_lines(audit: AuditData) -> Iterator[str]:
    rows = [["  Decision", "New rows", "Under no rule for it", "True base rate"]]
    for part in audit.classes:
        uncovered = share(part.n_uncovered, part.n_rows)
        rate = "unknown" if part.n_observed is None else percent(part.n_observed / audit.n_rows)
        rows.append([f"  {class_text(part.class_name)}", f"{part.n_rows:,}", uncovered, rate])
    return table(rows, "<>>>")


def audit_text(audit: AuditData) -> str:
    lines = [headline(audit), paragraph(model_sentence(audit)), *map(paragraph, cautions(audit))]
    lines += ["", f"New rows that no stored rule covers: {share(audit.n_uncovered, audit.n_rows)}"]
    lines += _class_lines(audit)
    for verdict in Verdict:
        if found := audit.with_verdict(verdict):
            heading = f"{HEADINGS[verdict]}: {counted(len(found), 'rule')}. {MEANINGS[verdict]}"
            lines += ["", paragraph(heading)]
            listed = found[: MAX_LISTED if verdict is Verdict.SLIPPED else 2]
            lines += [line for audited in listed for line in _rule_lines(audited)]
            if n_more := len(found) - len(listed):
                lines.append(f"  ... and {n_more:,} more; the frame and the page list them all.")
    return "\n".join(lines)
