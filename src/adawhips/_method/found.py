"""Rules as the kernels leave them, in records."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.grouping import runs


class RuleRecords(NamedTuple):
    """See `RuleRecord` and `TermRecord` in the kernels' types. Both are in one order."""

    rules: NDArray[Any]
    records: NDArray[Any]

    @classmethod
    def none(cls) -> RuleRecords:
        return cls(
            np.zeros(0, _core.DTYPES["RULE_RECORD"]), np.zeros(0, _core.DTYPES["TERM_RECORD"])
        )

    def take(self, which: NDArray[Any]) -> RuleRecords:
        rules = self.rules.take(which)
        records, offsets = runs(rules["start"], rules["n_records"])
        rules["start"] = offsets[:-1]
        return RuleRecords(rules, self.records.take(records))

    def joined(self, *others: RuleRecords) -> RuleRecords:
        parts = [self, *others]
        rules = _joined(part.rules for part in parts)
        rules["start"] = np.cumsum(rules["n_records"], dtype=np.int64) - rules["n_records"]
        return RuleRecords(rules, _joined(part.records for part in parts))


class Found(NamedTuple):
    """The records and scores of some rows, and those of their rules that are not in the book."""

    rows: NDArray[Any]
    scores: NDArray[np.float64]
    own: RuleRecords

    @classmethod
    def concat(cls, parts: list[Found], n_listed: int) -> Found:
        """`n_listed` is the number of rules in the book. The parts are changed."""
        if len(parts) == 1:
            return parts[0]
        n_own = 0
        for part in parts:
            rule = part.rows["rule"]
            rule += n_own * (rule >= n_listed)
            n_own += len(part.own.rules)
        scores = np.concatenate([part.scores for part in parts])
        own = RuleRecords.joined(*(part.own for part in parts))
        return cls(_joined(part.rows for part in parts), scores, own)


def _joined(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """As bytes, because NumPy joins records field by field, which is slow."""
    parts = list(arrays)
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
