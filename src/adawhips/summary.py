"""A batch in a few rules: for each class, those that together cover most of its rows."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._data import bitsets
from ._data.grouping import groups
from ._data.levels import plain
from ._results.batch_data import BatchData
from ._results.leading import Leading
from ._results.parts import Figures, HoldoutFigures
from ._results.reason import USUAL_PRIOR, disclosures
from ._results.status import Status
from ._results.text import paragraph
from ._results.wording import PLAIN, cases, class_text, leading_text, outcome_text, percent
from ._runtime.checks import whole
from .rule import Rule

Positions = NDArray[np.intp]

MAX_SUBGROUPS = 1000
# Trying every rule on every row would be quadratic. Subgroups share the allowance by size.
MAX_CANDIDATES, MIN_CANDIDATES = 5000, 100
# A weak rule is chosen only if it adds more than this many times the rows of any other.
WEAK_HANDICAP = 4


@dataclass(frozen=True, slots=True)
class ListedRule:
    """A rule that explains some rows of one class."""

    rule: Rule
    n_explained: int  # rows that were given this very rule
    status: Status
    reference: Figures
    holdout: HoldoutFigures | None
    expected_precision: float | None

    @property
    def weak(self) -> bool:
        return self.status != "reached"

    @property
    def leading(self) -> Leading:
        """The precision to quote. It is never counted on the summarized rows."""
        return Leading.among(self.reference, self.holdout, self.expected_precision)

    @property
    def outcomes(self) -> Figures | None:
        """The rows to show true outcomes on, if they are known for any that the rule covers."""
        applies = self.status is not Status.UNFAMILIAR
        return self.leading.with_outcomes(self.reference) if applies else None

    @property
    def note(self) -> str:
        """The rule's precision, or why it has none to show."""
        return {
            Status.NO_TERMS: "no rule was found",
            Status.UNFAMILIAR: "these cases are unlike those that the rule was tested on",
        }.get(self.status, f"precision {leading_text(self.leading)}")

    def to_dict(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return counts | {
            "rule": self.rule.to_dict(),
            "status": str(self.status),
            "reference": asdict(self.reference),
            "holdout": self.holdout and asdict(self.holdout),
        }


@dataclass(frozen=True, slots=True)
class CoveringRule(ListedRule):
    """A rule of the cover, counted on the summarized rows.

    Those may have been picked by their decision, so these counts give no precision.
    """

    n_covered: int  # rows of any class that pass it
    n_agreeing: int  # those of this class
    n_new: int  # those of this class that no earlier rule covers


@dataclass(frozen=True, slots=True, eq=False)
class ClassSummary:
    """The rows that the model puts in one class. Rows are positions in the batch."""

    prediction: Any
    class_name: str
    n_rows: int
    rules: tuple[CoveringRule, ...]
    left_over: Positions  # covered by none of `rules`
    features: dict[str, int]  # rows whose own rule uses each feature, most used first
    weak_rules: tuple[ListedRule, ...]  # the most frequent of `n_weak_rules`
    n_weak_rules: int
    weak_rows: Positions
    n_usual: int  # those of `weak_rows` that have no rule because this is the usual decision

    @property
    def n_covered(self) -> int:
        return self.n_rows - len(self.left_over)

    def to_dict(self) -> dict[str, Any]:
        return {
            "prediction": plain(self.prediction),
            "class_name": self.class_name,
            "n_rows": self.n_rows,
            "rules": [rule.to_dict() for rule in self.rules],
            "left_over": self.left_over.tolist(),
            "features": dict(self.features),
            "weak_rules": [rule.to_dict() for rule in self.weak_rules],
            "n_weak_rules": self.n_weak_rules,
            "weak_rows": self.weak_rows.tolist(),
            "n_usual": self.n_usual,
        }

    def __str__(self) -> str:
        lines = [
            f"{class_text(self.class_name)}: {cases(self.n_rows)}; {self.n_covered:,} covered "
            f"below, {len(self.left_over):,} left over"
        ]
        if self.n_usual:
            lines.append(
                f"  The usual decision, with no rule that says more: {cases(self.n_usual)}"
            )
        for number, listed in enumerate(self.rules, 1):
            rule = PLAIN.rule(listed.rule) + "  [weak]" * listed.weak
            lines += [f"  {number}. {rule}", f"     adds {cases(listed.n_new)}; {listed.note}"]
            if (known := listed.outcomes) is not None:
                rate = percent(known.outcome_rate or 0)
                lines.append(f"     true outcome {rate} ({outcome_text(known)})")
        if self.features:
            uses = [f"{class_text(name)} ({n:,})" for name, n in self.features.items()]
            more = [f"{len(uses) - 8} more"] * (len(uses) > 8)
            lines.append(paragraph(f"  Features used (cases): {', '.join(uses[:8] + more)}", 4))
        if self.n_weak_rules:
            lines.append(f"  Weak rules: {self.n_weak_rules:,}, for {cases(len(self.weak_rows))}")
            for weak in self.weak_rules:
                lines += [
                    f"   - {PLAIN.rule(weak.rule)}",
                    f"     {cases(weak.n_explained)}; {weak.note}",
                ]
        return "\n".join(lines)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Summary:
    """A batch, or one subgroup of it. Classes that have no rows are left out."""

    rows: Positions  # positions in the batch
    classes: tuple[ClassSummary, ...]
    features: dict[str, int]  # as in ClassSummary, over all classes
    subgroup: Any = None  # a subgroup's value; None if that is missing, and for the whole batch
    subgroups: tuple[Summary, ...] = ()
    notes: tuple[str, ...] = ()  # what the rules leave unsaid, such as an excluded column

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_weak(self) -> int:
        """How many rows have a weak rule."""
        return sum(len(part.weak_rows) for part in self.classes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "n_rows": self.n_rows,
            "classes": [part.to_dict() for part in self.classes],
            "features": dict(self.features),
            "subgroup": self.subgroup,
            "subgroups": [part.to_dict() for part in self.subgroups],
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        parts = [
            f"{cases(self.n_rows)}, {self.n_weak:,} with a weak rule or none",
            *map(str, self.classes),
        ]
        parts += [f"== {subgroup_name(part.subgroup)}: {part}" for part in self.subgroups]
        return "\n\n".join([*parts, *map(paragraph, self.notes)])

    __repr__ = __str__


def subgroup_name(value: Any) -> str:
    return "(missing)" if value is None else str(value)


def summarize(
    batch: BatchData[Any], *, by: Any = None, max_rules: int = 5, max_weak: int = 5
) -> Summary:
    """Summarize a batch, and each subgroup if `by` names a column or gives a value for each row.

    Each class gets up to `max_rules` of its rows' own rules, by greedy set cover, and its
    `max_weak` most frequent weak rules. With `max_rules=0` the batch's rows are not needed.
    """
    max_rules, max_weak = whole("max_rules", max_rules, 0), whole("max_weak", max_weak, 0)
    summarizer = _Summarizer(batch, max_rules, max_weak)
    subgroups = []
    if by is not None:
        codes, values = batch._subgroups(by)
        rows_of = groups(codes)
        if len(rows_of) > MAX_SUBGROUPS:
            raise ValueError(
                f"`by` has {len(rows_of):,} distinct values; expected at most {MAX_SUBGROUPS:,} "
                "subgroups. Put the values into bands first."
            )
        subgroups = [
            summarizer.summary(rows, plain(values[code])) for code, rows in rows_of.items()
        ]
    of_all = summarizer.summary(np.arange(len(batch)))
    return replace(of_all, subgroups=tuple(subgroups), notes=tuple(disclosures(batch.provenance)))


def distinct_rules(batch: BatchData[Any]) -> tuple[Positions, Positions]:
    """The first row of each group that has one rule, class and status; and each row's group."""
    catalogue = batch._catalogue
    # A row's status follows from its rule, unless the row is unfamiliar.
    keys = 2 * catalogue.same_rule[catalogue.rule_of_row] + batch._rows.unfamiliar.astype(bool)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


class _Summarizer:
    """What the summaries of a batch's subgroups share."""

    def __init__(self, batch: BatchData[Any], max_rules: int, max_weak: int) -> None:
        self.batch, self.max_rules, self.max_weak = batch, max_rules, max_weak
        self.catalogue = catalogue = batch._catalogue
        self.class_index, self.n_agreeing = batch.class_index, batch.n_agreeing
        self.weak = np.asarray(batch.status) != "reached"
        self.n_terms = catalogue.n_terms
        self.is_usual = (batch.n_terms == 0) & (batch.prior > USUAL_PRIOR)
        self.group_of_row = distinct_rules(batch)[1]
        self.names, of_term = np.unique(
            np.array([term.feature for term in catalogue.terms], dtype=object), return_inverse=True
        )
        # Boolean, so that both sides of an interval are one use of its feature.
        self.uses = sparse.csr_array(
            (
                np.ones(len(catalogue.term_ids), dtype=bool),
                (
                    np.repeat(np.arange(len(self.n_terms)), self.n_terms),
                    of_term[catalogue.term_ids],
                ),
            ),
            shape=(len(self.n_terms), len(self.names)),
        )

    @cached_property
    def bitsets(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.batch._term_masks(), self.catalogue.offsets, self.catalogue.term_ids

    def summary(self, rows: Positions, subgroup: Any = None) -> Summary:
        by_class = groups(self.class_index[rows]).values()
        classes = tuple(self.of_class(rows[places], rows) for places in by_class)
        return Summary(rows, classes, self.features(rows), subgroup)

    def features(self, rows: Positions) -> dict[str, int]:
        rules, counts = np.unique(self.catalogue.rule_of_row[rows], return_counts=True)
        uses = counts @ self.uses[rules]
        return {self.names[i]: int(uses[i]) for i in np.argsort(-uses, kind="stable") if uses[i]}

    def of_class(self, rows: Positions, group: Positions) -> ClassSummary:
        # The rows of a group have one set of figures, so any one of them can stand for it.
        _, first, counts = np.unique(self.group_of_row[rows], return_index=True, return_counts=True)
        order = np.lexsort((first, -self.n_agreeing[rows[first]], -counts))
        examples, counts = rows[first[order]], counts[order]
        weak = np.flatnonzero(self.weak[examples])
        rules, left_over = self.cover(examples, counts, rows, group)
        label = self.class_index[rows[0]]
        return ClassSummary(
            prediction=plain(self.batch.classes[label]),
            class_name=str(self.batch.class_names[label]),
            n_rows=len(rows),
            rules=rules,
            left_over=left_over,
            features=self.features(rows),
            weak_rules=tuple(
                ListedRule(*self.listing(examples[i], counts[i])) for i in weak[: self.max_weak]
            ),
            n_weak_rules=len(weak),
            weak_rows=rows[self.weak[rows]],
            n_usual=int(self.is_usual[rows].sum()),
        )

    def cover(
        self, examples: Positions, counts: NDArray[Any], rows: Positions, group: Positions
    ) -> tuple[tuple[CoveringRule, ...], Positions]:
        """Greedy set cover of `rows` by the rules of `examples`; the earlier wins a tie."""
        rules = self.catalogue.rule_of_row[examples]
        limit = max(MAX_CANDIDATES * len(group) // len(self.batch), MIN_CANDIDATES)
        # A rule without terms would cover every row and say nothing.
        candidates = np.flatnonzero(self.n_terms[rules])[:limit]
        if not (self.max_rules and len(candidates)):
            return (), rows
        within = np.stack([self.pack(group), self.pack(rows)])
        left = within[1:].copy()
        # Just over the handicap, so that a tie goes against the weak rule.
        worth = np.where(self.weak[examples[candidates]], 1, WEAK_HANDICAP + 1e-9)
        chosen: list[CoveringRule] = []
        while len(chosen) < self.max_rules:
            gains = bitsets.count_rules(*self.bitsets, rules[candidates], left)
            if not gains.any():
                break
            best = np.argmax(gains * worth)
            pick = candidates[best]
            covered, agreeing = bitsets.count_rules(
                *self.bitsets, rules[[pick, pick]], within, np.arange(2)
            ).tolist()
            listing = self.listing(examples[pick], counts[pick])
            chosen.append(CoveringRule(*listing, covered, agreeing, int(gains[best])))
            left &= ~bitsets.rule_masks(*self.bitsets, rules[[pick]])
        return tuple(chosen), np.flatnonzero(bitsets.unpack(left[0], len(self.batch)))

    def listing(
        self, row: int, count: int
    ) -> tuple[Rule, int, Status, Figures, HoldoutFigures | None, float | None]:
        """The fields of a `ListedRule`, from one of its rows."""
        one = self.batch[int(row)]
        return one.rule, int(count), one.status, one.reference, one.holdout, one.expected_precision

    def pack(self, rows: Positions) -> NDArray[np.uint64]:
        flags = np.zeros(len(self.batch), dtype=bool)
        flags[rows] = True
        return bitsets.pack(flags)
