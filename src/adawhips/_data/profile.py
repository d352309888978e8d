"""What the rows show about their columns: how finely they are measured, and which are dummies."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from math import lgamma, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Table

_FIRST_LOOK = 64  # values; they rule out most guesses before a whole column is read
_MOST_DECIMALS = 22  # higher powers of ten are not exact in float64
_EVIDENCE = log(200)  # a table of independent flags yields a group about once in 200 times
_MOST_SCATTERED = 64  # groups whose columns need not be neighbours; each has a bit in a word


def resolution(values: NDArray[Any]) -> float:
    """The largest power of ten, at most 1, of which every finite value is a multiple; else 0.0.

    A decimal that was rounded to float32, or lost its last bits in arithmetic, still counts.
    """
    values = np.asarray(values, dtype=np.float64)
    values = values[np.isfinite(values)]
    if (values == np.rint(values)).all():
        return 1.0
    largest = np.abs(values).max()
    for decimals in range(_MOST_DECIMALS + 1):
        scale = 10.0**decimals
        if largest * scale > 1e12:  # any float64 is close to a multiple of so fine a step
            break
        in_float32 = largest * scale <= 2**24
        if all(_are_multiples(part, scale, in_float32) for part in (values[:_FIRST_LOOK], values)):
            return 1 / scale
    return 0.0


def _are_multiples(values: NDArray[np.float64], scale: float, in_float32: bool) -> bool:
    nearest = np.rint(values * scale) / scale
    close = np.abs(nearest - values) <= 1e-14 * np.abs(values)
    return bool(close.all() or (in_float32 and (close | (nearest.astype("f4") == values)).all()))


def dummy_groups(table: Table) -> list[list[int]]:
    """The groups of 0/1 columns that form one one-hot code, as sorted lists of positions.

    No row has a one in two columns of a group. A row may have none, as after `drop_first` or for
    a gap. Rare flags may never coincide by chance, so columns are grouped only if that would be
    very unlikely for independent flags, or if every row has exactly one of them.
    """
    flags = _flags(table)
    if len(flags) < 2:
        return []
    needed = _EVIDENCE + log(len(flags))
    groups = _join_scattered(_join_neighbours(flags, len(table), needed), len(table), needed)
    return sorted(sorted(group.columns) for group in groups if len(group.columns) > 1)


@dataclass
class _Group:
    """One or more 0/1 columns that never coincide."""

    columns: list[int]
    rows: NDArray[Any]  # those with a one


def _flags(table: Table) -> list[_Group]:
    """Each column of zeros, ones and gaps, as a group of its own."""
    first = table.dense(slice(_FIRST_LOOK))
    flags = []
    may_be_flags = ((first == 0) | (first == 1) | np.isnan(first)).all(axis=0)
    for position in np.flatnonzero(may_be_flags).tolist():
        if tuple(table.levels.get(position, (0, 1))) != (0, 1):  # codes that are not the values
            continue
        rows, values = table.entries(position)
        is_one = values == 1
        if is_one.all():
            flags.append(_Group([position], rows))
        elif (is_one | (values == 0) | np.isnan(values)).all():
            flags.append(_Group([position], rows[is_one]))
    return flags


def _evidence(counts: list[int], n_rows: int) -> float:
    """Minus the log of the chance that independent flags with these counts never coincide."""

    def log_placements(count: int) -> float:
        return lgamma(n_rows + 1) - lgamma(n_rows - count + 1)

    return sum(map(log_placements, counts)) - log_placements(sum(counts))


def _is_one_code(parts: list[_Group], n_rows: int, needed: float) -> bool:
    counts = [len(part.rows) for part in parts]
    return max(counts) < sum(counts) == n_rows or _evidence(counts, n_rows) > needed


def _joined(parts: list[_Group]) -> _Group:
    columns = [column for part in parts for column in part.columns]
    return _Group(columns, np.concatenate([part.rows for part in parts]))


def _join_neighbours(flags: list[_Group], n_rows: int, needed: float) -> list[_Group]:
    """Join runs of flags, the most convincing first. Encoders write a code's columns together."""
    last_one = np.full(n_rows, -1, dtype=np.int32)
    runs, start = [], 0
    for at, flag in enumerate(flags):
        clash = int(last_one[flag.rows].max(initial=-1))
        last_one[flag.rows] = at
        if clash >= start:
            runs.append((start, at))
            start = clash + 1
    runs.append((start, len(flags)))

    counts = [len(flag.rows) for flag in flags]
    queue = sorted((-_evidence(counts[a:b], n_rows), a, b) for a, b in runs if b - a > 1)
    groups, is_free = [], np.ones(len(flags), dtype=np.bool_)
    while queue:
        _, start, stop = heapq.heappop(queue)
        if is_free[start:stop].all():
            if _is_one_code(flags[start:stop], n_rows, needed):
                groups.append(_joined(flags[start:stop]))
                is_free[start:stop] = False
        elif len(left := start + np.flatnonzero(is_free[start:stop])) > 1:
            start, stop = left[0], left[-1] + 1  # a better run took an end of this one
            if stop - start == len(left):
                heapq.heappush(queue, (-_evidence(counts[start:stop], n_rows), start, stop))
    return groups + [flag for flag, free in zip(flags, is_free, strict=True) if free]


def _join_scattered(parts: list[_Group], n_rows: int, needed: float) -> list[_Group]:
    """Join parts that stand apart, as after a shuffle of the columns, the commonest first."""
    needed += log(min(len(parts), _MOST_SCATTERED))  # each part is tried against that many groups
    groups: list[_Group] = []
    member_of = np.zeros(n_rows, dtype=np.uint64)  # for each row, a bit for each of the groups
    complete = [part for part in parts if len(part.rows) == n_rows]
    others = []
    for part in sorted(parts, key=lambda part: -len(part.rows)):
        if len(part.rows) == n_rows:
            continue
        clashes = int(np.bitwise_or.reduce(member_of[part.rows]))
        free = [at for at in range(len(groups)) if not clashes >> at & 1]
        at = max(free, key=lambda at: len(groups[at].rows), default=len(groups))
        if free and _is_one_code([groups[at], part], n_rows, needed):
            groups[at] = _joined([groups[at], part])
        elif (at := len(groups)) < _MOST_SCATTERED:
            groups.append(part)
        else:
            others.append(part)
            continue
        member_of[part.rows] |= np.uint64(1 << at)
    return complete + groups + others
