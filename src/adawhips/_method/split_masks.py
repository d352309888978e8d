"""Packed bitsets of a set of labelled rows, one for the left side of each split."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data import bitsets
from .._data.bitsets import Bits
from .._data.table import Table
from .._ensemble import Ensemble
from .._models.node_inputs import goes_left
from .splits import FLAGS, Splits

# Past both of these, a column keeps only some bitsets, and the others are made from them on use.
FULL_MASKS = 4096
FULL_BYTES = 2**27
FEWEST_CHECKPOINTS = 32  # they take as much room as the list of rows that replaces the others


def mask_allowance(n_rows: int) -> int:
    """How many bitsets of these rows may be stored."""
    return max(FULL_MASKS, FULL_BYTES // max(8 * bitsets.n_words(n_rows), 1))


class Masks:
    """The fields of `Bitsets` in the kernels' types."""

    def __init__(self, labels: NDArray[Any], outcomes: NDArray[Any] | None, n_classes: int) -> None:
        self.n_rows = len(labels)
        self.class_size = sizes = np.bincount(labels, minlength=n_classes)
        self.class_start = np.concatenate([[0], np.cumsum(bitsets.n_words(sizes))])
        self.words = int(self.class_start[-1])
        shift = 64 * self.class_start[:-1] - (np.cumsum(sizes) - sizes)
        slots = np.arange(len(labels)) + np.repeat(shift, sizes)
        # Padding repeats row 0, and `valid` keeps it out of every count.
        self.order = np.zeros(64 * self.words, dtype=np.intp)
        self.order[slots] = np.argsort(labels.astype(np.min_scalar_type(n_classes)), kind="stable")
        filled = np.zeros(len(self.order), dtype=np.bool_)
        filled[slots] = True
        self.valid = bitsets.pack(filled)
        self.outcomes = self.planes = self.extra = self.extra_rows = self.special = None  # type: Any
        if outcomes is not None:
            self.outcomes = np.array([self.pack(outcomes == k) for k in range(n_classes)])
        self.masks: Bits = bitsets.zeros(0, self.words)
        self.mask_of = np.zeros(0, dtype=np.int32)

    def pack(self, flags: NDArray[np.bool_]) -> Bits:
        return bitsets.pack(flags[self.order])

    def resample(self, n_resamples: int, seed: int) -> None:
        """Draw bootstrap resamples, each kept as the binary digits of its rows' multiplicities."""
        rng, n = np.random.default_rng(seed), self.n_rows
        self.planes = np.zeros((n_resamples, 1, self.words), dtype=np.uint64)
        for resample in range(n_resamples):
            drawn = np.bincount(rng.integers(n, size=n), minlength=n)
            digits = int(drawn.max()).bit_length()
            if digits > self.planes.shape[1]:
                self.planes = np.pad(
                    self.planes, [(0, 0), (0, digits - self.planes.shape[1]), (0, 0)]
                )
            for digit in range(digits):
                self.planes[resample, digit] = self.pack(drawn >> digit & 1 == 1)

    def add_splits(self, table: Table, ensemble: Ensemble, splits: Splits, *, real: bool) -> None:
        """Make every split's bitset. `real` rows also narrow the range of short thresholds."""
        columns = list(splits.by_column())
        counts = np.array([part.stop - part.start for _, part in columns], dtype=np.int64)
        allowance = mask_allowance(len(self.order))
        if counts.sum() > allowance:
            numeric = [column not in table.levels for column, _ in columns]
            counts[numeric] = counts[numeric].clip(
                max=max(allowance // len(counts), FEWEST_CHECKPOINTS)
            )
            self.extra = np.zeros((len(splits.cut), 2), dtype=np.int64)
        # Whatever a column leaves unused is never touched, and so takes no memory.
        self.masks = bitsets.zeros(int(counts.sum()) + 2 * len(columns), self.words)
        self.mask_of = np.empty(len(splits.cut), dtype=np.int32)
        self.special = np.full((len(ensemble.columns), 2), -1, dtype=np.int32)
        self._extra_rows: list[NDArray[Any]] = [np.zeros(0, dtype=np.int32)]
        self._n_masks = 0
        for (column, part), count in zip(columns, counts.tolist(), strict=True):
            values = table.column(column)[self.order]
            marker = ensemble.columns[column].marker
            marked = values == (np.nan if marker is None else marker)
            for kind, rows in enumerate([np.isnan(values), marked]):
                if rows.any():
                    self.special[column, kind] = self._n_masks
                    bitsets.pack(rows, self._next(1)[0])
            first = self._n_masks
            self.mask_of[part] = np.arange(first, first + part.stop - part.start)
            if column in table.levels:
                self._add_sets(values, [goes_left(ensemble, node) for node in splits.node[part]])
            else:
                self._add_cuts(values, marker, splits, part, count, real)
            for index, flag in zip(self.special[column], ["missing", "marker"], strict=True):
                if index >= 0 and self.mask_of[part.start] >= 0:
                    for at in np.flatnonzero(splits.flags[part, 0] & FLAGS[flag]):
                        self.masks[first + at] |= self.masks[index]
        self.extra_rows = np.concatenate(self.__dict__.pop("_extra_rows"))

    def _next(self, count: int) -> Bits:
        self._n_masks += count
        return self.masks[self._n_masks - count : self._n_masks]

    def _add_sets(self, values: NDArray[np.float64], lookups: list[NDArray[np.bool_]]) -> None:
        unseen = len(lookups[0]) - 1
        codes = np.nan_to_num(values.clip(max=unseen), nan=unseen + 1).astype(np.intp)
        for left, mask in zip(lookups, self._next(len(lookups)), strict=True):
            bitsets.pack(np.append(left, False)[codes], mask)

    def _add_cuts(
        self,
        values: NDArray[np.float64],
        marker: float | None,
        splits: Splits,
        part: slice,
        count: int,
        real: bool,
    ) -> None:
        n_cuts = part.stop - part.start
        bins, least, greatest = _core.bin_column(values, splits.cut[part])
        if real:
            below, above = splits.below[part], splits.above[part]
            np.maximum(below, np.maximum.accumulate(greatest[:-1]), out=below)
            np.minimum(above, np.minimum.accumulate(least[:0:-1])[::-1], out=above)
        if marker is not None:
            bins[values == marker] = n_cuts
        if count == n_cuts:
            _core.fill_prefixes(bins, np.arange(n_cuts + 1, dtype=np.int32), self._next(n_cuts))
            return
        # Checkpoints at even steps through the sorted rows; a split adds the rows since its own.
        ends = np.cumsum(np.bincount(bins, minlength=n_cuts + 1)[:n_cuts])
        stretch = ends // (len(bins) // count + 1)
        _, kept, checkpoint = np.unique(stretch, return_index=True, return_inverse=True)
        self.mask_of[part] = ~(self._n_masks + checkpoint)
        mask_of_bin = np.searchsorted(kept, np.arange(n_cuts + 1)).astype(np.int32)
        _core.fill_prefixes(bins, mask_of_bin, self._next(len(kept)))
        offset = sum(map(len, self._extra_rows))
        self.extra[part] = offset + np.column_stack([ends[kept][checkpoint], ends])
        self._extra_rows.append(np.argsort(bins, kind="stable")[: ends[-1]].astype(np.int32))
