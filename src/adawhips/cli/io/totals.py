"""The row of totals with which a spreadsheet may end. It would be explained as a patient."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .fields import Field

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?")
_SUMMARY = re.compile(rf"({_TOTAL.pattern}|sum|mean|average)\b")
_ENOUGH_VALUES = 5  # fewer may add up by chance


class Totals:
    """Adds up a file's numeric columns, chunk by chunk."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._names = [field.name for field in fields if field.kind in ("number", "whole")]
        self._sums, self._n_present, self._n_nonzero, self._last = np.zeros((4, len(self._names)))

    def add(self, frame: pd.DataFrame) -> None:
        values = frame[self._names].to_numpy(np.float64, na_value=np.nan)
        present = np.isfinite(values)
        with np.errstate(over="ignore"):
            self._sums += values.sum(axis=0, where=present)
        self._n_nonzero += (present & (values != 0)).sum(axis=0)
        self._n_present += present.sum(axis=0)
        self._last = values[-1].copy()

    def ends_in_totals(self, cells: Sequence[str]) -> bool:
        """Whether the last row so far, which is written as `cells`, sums up those above it."""
        levels = {str(level).lower() for field in self._fields for level in field.levels}
        words = [word for cell in cells if (word := cell.strip(' "\r\n').lower())]
        if words and words[0] not in levels and _TOTAL.fullmatch(words[0]):
            return True
        last, present = self._last, np.isfinite(self._last)
        with np.errstate(all="ignore"):
            above = self._sums - last
            is_sum = (last != 0) & np.isclose(last, above, rtol=1e-3, atol=0)
            is_mean = (last != 0) & np.isclose(last, above / (self._n_present - 1), 1e-2, 0)
        # A procedure may be called "Total knee", so a word needs figures to bear it out.
        if any(_SUMMARY.match(word) for word in words if word not in levels):
            return bool(2 * (is_sum | is_mean).sum() > present.sum())
        n_sums = (is_sum & (self._n_nonzero > _ENOUGH_VALUES)).sum()
        return bool(2 * n_sums >= present.sum() and n_sums >= (2 if present.all() else 1))
