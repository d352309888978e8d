"""Packed bitsets of a set of labelled rows, one for the left side of each split."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data import bitsets
from .._data.bitsets import Bits
from .._ensemble import Ensemble
from .._models.node_inputs import goes_left
from .splits import FLAGS, Splits

# Past both of these, a column keeps only some bitsets, and the others are made from them on use.
FULL_MASKS = 4096
FULL_BYTES = 2**27
SPARE_BYTES = 2**24  # in place of FULL_BYTES for made-up rows, whose bitsets are seldom needed
FEW_CLASSES = 4
FEWEST_CHECKPOINTS = 32  # they take as much room as the list of rows that replaces the others


def mask_allowance(n_rows: int, n_bytes: int = FULL_BYTES) -> int:
    """How many bitsets of these rows may be stored."""
    return max(FULL_MASKS, n_bytes // max(8 * bitsets.n_words(n_rows), 1))


class SortedRows:
    """Labelled rows in the order of their bits: by class, each class padded to whole words."""

    def __init__(self, labels: NDArray[Any], outcomes: NDArray[Any] | None, n_classes: int) -> None:
        self.n_rows = len(labels)
        self.class_size = sizes = np.bincount(labels, minlength=n_classes)
        # Counting is quickest where a class fills whole vectors, if that wastes little.
        words = bitsets.n_words(sizes) if n_classes <= FEW_CLASSES else (sizes + 63) // 64
        self.class_start = np.concatenate([[0], np.cumsum(words)])
        self.words = bitsets.n_words(64 * int(self.class_start[-1]))
        shift = 64 * self.class_start[:-1] - (np.cumsum(sizes) - sizes)
        slots = np.arange(len(labels)) + np.repeat(shift, sizes)
        # Padding repeats row 0, and `valid` keeps it out of every count.
        self.order = np.zeros(64 * self.words, dtype=np.intp)
        self.order[slots] = np.argsort(labels.astype(np.min_scalar_type(n_classes)), kind="stable")
        filled = np.zeros(len(self.order), dtype=np.bool_)
        filled[slots] = True
        self.valid = bitsets.pack(filled)
        self.outcomes = None
        if outcomes is not None:
            self.outcomes = np.array([self.pack(outcomes == k) for k in range(n_classes)])

    def pack(self, flags: NDArray[np.bool_]) -> Bits:
        return bitsets.pack(flags[self.order])

    def resamples(self, n_resamples: int, seed: int) -> Bits:
        """Draw bootstrap resamples, each kept as the binary digits of its rows' multiplicities."""
        rng, n = np.random.default_rng(seed), self.n_rows
        planes = np.zeros((n_resamples, 1, self.words), dtype=np.uint64)
        for resample in range(n_resamples):
            drawn = np.bincount(rng.integers(n, size=n), minlength=n)
            digits = int(drawn.max()).bit_length()
            if digits > planes.shape[1]:
                planes = np.pad(planes, [(0, 0), (0, digits - planes.shape[1]), (0, 0)])
            for digit in range(digits):
                planes[resample, digit] = self.pack(drawn >> digit & 1 == 1)
        return planes


class SplitMasks:
    """Every split's bitset, as `Bitsets` in the kernels' types has them.

    `below` and `above` are these rows' nearest values on each side of each cut; see `Splits` there.
    """

    def __init__(
        self,
        rows: SortedRows,
        column_of: Callable[[int], NDArray[np.float64]],
        ensemble: Ensemble,
        splits: Splits,
        n_bytes: int = FULL_BYTES,
    ) -> None:
        self._ensemble, self._splits = ensemble, splits
        columns, n_splits = list(splits.by_column()), len(splits.cut)
        counts = np.array([part.stop - part.start for _, part in columns], dtype=np.int64)
        allowance = mask_allowance(len(rows.order), n_bytes)
        self.extra: Any = None
        if counts.sum() > allowance:
            numeric = [ensemble.columns[column].levels is None for column, _ in columns]
            counts[numeric] = counts[numeric].clip(
                max=max(allowance // len(counts), FEWEST_CHECKPOINTS)
            )
            self.extra = np.zeros((n_splits, 2), dtype=np.int64)
        # Whatever a column leaves unused is never touched, and so takes no memory.
        self.masks = bitsets.zeros(int(counts.sum()) + 2 * len(columns), rows.words)
        self.mask_of = np.empty(n_splits, dtype=np.int32)
        self.special = np.full((len(ensemble.columns), 2), -1, dtype=np.int32)
        self.below, self.above = np.full(n_splits, -np.inf), np.full(n_splits, np.inf)
        self._n_masks = self._n_extra_rows = 0
        self._extra_rows: list[NDArray[Any]] = [np.zeros(0, dtype=np.int32)]
        for (column, part), count in zip(columns, counts.tolist(), strict=True):
            self._add_column(column, column_of(column).take(rows.order), part, count)
        self.extra_rows = np.concatenate(self._extra_rows)
        self._extra_rows.clear()

    def _next(self, count: int) -> Bits:
        self._n_masks += count
        return self.masks[self._n_masks - count : self._n_masks]

    def _add_column(self, position: int, values: NDArray[Any], part: slice, count: int) -> None:
        column = self._ensemble.columns[position]
        marked = None if column.marker is None else values == column.marker
        for kind, rows in enumerate([np.isnan(values), marked]):
            if rows is not None and rows.any():
                self.special[position, kind] = self._n_masks
                bitsets.pack(rows, self._next(1)[0])
        first = self._n_masks
        self.mask_of[part] = np.arange(first, first + part.stop - part.start)
        if column.levels is None:
            self._add_cuts(values, marked, part, count)
        else:
            self._add_sets(values, len(column.levels), part)
        for index, flag in zip(self.special[position].tolist(), ["missing", "marker"], strict=True):
            if index >= 0 and self.mask_of[part.start] >= 0:
                for at in np.flatnonzero(self._splits.flags[part, 0] & FLAGS[flag]):
                    self.masks[first + at] |= self.masks[index]

    def _add_sets(self, values: NDArray[np.float64], n_levels: int, part: slice) -> None:
        codes = np.nan_to_num(values.clip(max=n_levels), nan=n_levels + 1).astype(np.intp)
        sizes = np.bincount(codes, minlength=n_levels + 2)[:-1]
        for split in range(part.start, part.stop):
            left = goes_left(self._ensemble, self._splits.node[split])
            bitsets.pack(np.append(left, False)[codes], self._next(1)[0])
            for nearest, side in (self.below, left), (self.above, ~left):
                if (counted := sizes * side).any():
                    nearest[split] = counted.argmax()

    def _add_cuts(self, values: NDArray[np.float64], marked: Any, part: slice, count: int) -> None:
        n_cuts = part.stop - part.start
        bins, least, greatest = _core.bin_column(values, self._splits.cut[part])
        self.below[part] = np.maximum.accumulate(greatest[:-1])
        self.above[part] = np.minimum.accumulate(least[:0:-1])[::-1]
        if marked is not None:
            bins[marked] = n_cuts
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
        self.extra[part] = self._n_extra_rows + np.column_stack([ends[kept][checkpoint], ends])
        in_order = np.argsort(bins.astype(np.min_scalar_type(n_cuts)), kind="stable")
        self._extra_rows.append(in_order[: ends[-1]].astype(np.int32))
        self._n_extra_rows += ends[-1]
