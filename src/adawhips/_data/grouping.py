"""Array routines for numbering keys, grouping by them, and picking out ranges."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def distinct(*keys: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Number the distinct tuples of keys in sorted order. Also gives one holder of each."""
    order = np.lexsort(keys[::-1])
    is_new = np.zeros(len(order), dtype=np.bool_)
    is_new[:1] = True
    for key in keys:
        ordered = key[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(len(order), dtype=np.int32)
    numbers[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return numbers, order[is_new]


def groups(keys: NDArray[Any]) -> dict[int, NDArray[np.intp]]:
    """The positions of each key, in order of key."""
    order = np.argsort(keys, kind="stable")
    found, starts = np.unique(keys[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts[1:]), strict=False))


def runs(starts: NDArray[Any], sizes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The indices in some ranges, laid end to end, and the offsets of the ranges among them."""
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes), offsets
