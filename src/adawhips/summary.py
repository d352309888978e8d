"""A batch in a few rules: for each class, those that together cover most of its rows."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._data import bitsets
from ._data.source import plain

if TYPE_CHECKING:
    from ._results.parts import Figures, HoldoutFigures
    from ._results.status import Status
    from .explanations import Explanations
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

    @property
    def weak(self) -> bool:
        return self.status != "reached"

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
    """A rule of the cover, counted on the summarized rows."""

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
        }

    def __str__(self) -> str:
        lines = [
            f"{self.class_name}: {_rows(self.n_rows)}; {self.n_covered:,} covered below, "
            f"{len(self.left_over):,} left over"
        ]
        for number, listed in enumerate(self.rules, 1):
            lines += [
                f"  {number}. {listed.rule}{'  [weak]' * listed.weak}",
                f"     adds {_rows(listed.n_new)}; the model agrees on {listed.n_agreeing:,} of "
                f"the {listed.n_covered:,} that it covers",
            ]
        if self.features:
            uses = [f"{name} ({n:,})" for name, n in self.features.items()]
            more = [f"{len(uses) - 8} more"] * (len(uses) > 8)
            lines.append(f"  Features used (rows): {', '.join(uses[:8] + more)}")
        if self.n_weak_rules:
            lines.append(f"  Weak rules: {self.n_weak_rules:,}, for {_rows(len(self.weak_rows))}")
            lines += [f"   - {weak.rule}  ({_rows(weak.n_explained)})" for weak in self.weak_rules]
        return "\n".join(lines)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Summary:
    """A batch, or one subgroup of it. Classes that have no rows are left out."""

    rows: Positions  # positions in the batch
    classes: tuple[ClassSummary, ...]
    features: dict[str, int]  # as in ClassSummary, over all classes
    subgroup: Any = None  # a subgroup's value; None if that is missing, and for the whole batch
    subgroups: tuple[Summary, ...] = ()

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
        }

    def __str__(self) -> str:
        parts = [f"{_rows(self.n_rows)}, {self.n_weak:,} with a weak rule", *map(str, self.classes)]
        parts += [f"== {subgroup_name(part.subgroup)}: {part}" for part in self.subgroups]
        return "\n\n".join(parts)

    __repr__ = __str__


def subgroup_name(value: Any) -> str:
    return "(missing)" if value is None else str(value)


def summarize(
    batch: Explanations, *, by: Any = None, max_rules: int = 5, max_weak: int = 5
) -> Summary:
    """Summarize a batch, and each subgroup if `by` names a column or gives a value for each row.

    Each class gets up to `max_rules` of its rows' own rules, by greedy set cover, and its
    `max_weak` most frequent weak rules. With `max_rules=0` the batch's rows are not needed.
    """
    for name, limit in (("max_rules", max_rules), ("max_weak", max_weak)):
        if not isinstance(limit, Integral) or limit < 0:
            raise ValueError(f"{name} is {limit!r}; expected a whole number, 0 or more.")
    summarizer = _Summarizer(batch, max_rules, max_weak)
    subgroups = []
    if by is not None:
        codes, values = batch._subgroups(by)
        groups = _split(np.arange(len(batch)), codes)
        if len(groups) > MAX_SUBGROUPS:
            raise ValueError(
                f"`by` has {len(groups):,} distinct values; expected at most {MAX_SUBGROUPS:,} "
                "subgroups. Put the values into bands first."
            )
        subgroups = [summarizer.summary(rows, plain(values[codes[rows[0]]])) for rows in groups]
    return summarizer.summary(np.arange(len(batch)), subgroups=tuple(subgroups))


class _Summarizer:
    """What the summaries of a batch's subgroups share."""

    def __init__(self, batch: Explanations, max_rules: int, max_weak: int) -> None:
        self.batch, self.max_rules, self.max_weak = batch, max_rules, max_weak
        self.catalogue = catalogue = batch._catalogue
        self.class_index, self.n_agreeing = batch.class_index, batch.n_agreeing
        self.weak = np.asarray(batch.status) != "reached"
        self.n_terms = np.diff(catalogue.offsets)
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

    def summary(
        self, rows: Positions, subgroup: Any = None, subgroups: tuple[Summary, ...] = ()
    ) -> Summary:
        classes = tuple(self.of_class(part, rows) for part in _split(rows, self.class_index[rows]))
        return Summary(rows, classes, self.features(rows), subgroup, subgroups)

    def features(self, rows: Positions) -> dict[str, int]:
        rules, counts = np.unique(self.catalogue.rule_of_row[rows], return_counts=True)
        uses = counts @ self.uses[rules]
        return {self.names[i]: int(uses[i]) for i in np.argsort(-uses, kind="stable") if uses[i]}

    def of_class(self, rows: Positions, group: Positions) -> ClassSummary:
        # Within a class a rule has one set of figures, so any one of its rows can stand for it.
        _, first, counts = np.unique(
            self.catalogue.rule_of_row[rows], return_index=True, return_counts=True
        )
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
        # The trifle settles a tie against the weak rule.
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
    ) -> tuple[Rule, int, Status, Figures, HoldoutFigures | None]:
        example = self.batch[int(row)]
        return example.rule, int(count), example.status, example.reference, example.holdout

    def pack(self, rows: Positions) -> NDArray[np.uint64]:
        flags = np.zeros(len(self.batch), dtype=bool)
        flags[rows] = True
        return bitsets.pack(flags)


def _split(rows: Positions, codes: NDArray[Any]) -> list[Positions]:
    """The rows that have each code, in order of code."""
    order = np.argsort(codes, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1) if len(rows) else []


def _rows(n: int) -> str:
    return f"{n:,} row{'s' * (n != 1)}"
