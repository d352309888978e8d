"""The row of totals with which a spreadsheet may end. It would be explained as a patient."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

_LABEL = re.compile(r'(?:^|[,;\t|])[\s"]*(?:grand |sub-?)?(?:totals?|sum|mean|average)\b', re.I)
_ENOUGH_VALUES = 5  # fewer may add up by chance


class Totals:
    """Adds up a file's numeric columns, chunk by chunk."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._sums, self._n_nonzero = np.zeros(len(names)), np.zeros(len(names))
        self._n_present, self._last = np.zeros(len(names)), np.zeros(len(names))

    def add(self, frame: pd.DataFrame) -> None:
        values = frame[self._names].to_numpy(np.float64, na_value=np.nan)
        present = np.isfinite(values)
        with np.errstate(over="ignore"):
            self._sums += values.sum(axis=0, where=present)
        self._n_nonzero += (present & (values != 0)).sum(axis=0)
        self._n_present += present.sum(axis=0)
        self._last = values[-1].copy()

    def ends_in_totals(self, last_line: str) -> bool:
        """Whether the last row so far, written as `last_line`, sums up those above it."""
        last, present = self._last, np.isfinite(self._last)
        with np.errstate(all="ignore"):
            above = self._sums - last
            is_sum = present & (last != 0) & np.isclose(last, above, rtol=1e-3, atol=0)
            is_mean = np.isclose(last, above / (self._n_present - 1), rtol=1e-2, atol=0)
        if _LABEL.search(last_line):  # a procedure may be called Total too, so look further
            return bool(is_sum.any() or not present.any() or 2 * is_mean.sum() > present.sum())
        n_sums = (is_sum & (self._n_nonzero > _ENOUGH_VALUES)).sum()
        return bool(2 * n_sums >= present.sum() and n_sums >= (2 if present.all() else 1))
