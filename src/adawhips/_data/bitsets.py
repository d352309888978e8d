"""Sets of rows as packed bits, in whole groups of eight 64-bit words."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core

Bits = NDArray[np.uint64]


def n_words(n_rows: Any) -> Any:
    return (n_rows + 511) // 512 * 8


def zeros(n_masks: int, words: int) -> Bits:
    """Empty bitsets that start on a cache line, which a vector load should not straddle."""
    block = np.zeros(n_masks * words + 8, dtype=np.uint64)
    skip = -block.ctypes.data % 64 // 8
    return block[skip : skip + n_masks * words].reshape(n_masks, words)


def pack(flags: NDArray[np.bool_], out: Bits | None = None) -> Bits:
    """A boolean vector as words, written into the empty bitset `out` if there is one."""
    out = zeros(1, n_words(len(flags)))[0] if out is None else out
    out.view(np.uint8)[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return out


def unpack(words: Bits, n_rows: int) -> NDArray[np.bool_]:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=n_rows, bitorder="little").view(np.bool_)


def rule_masks(term_masks: Bits, offsets: NDArray[Any], term_ids: NDArray[Any], rules: Any) -> Bits:
    """The rows of each listed rule. A rule with no terms has every bit set, padding included."""
    out = zeros(len(rules), term_masks.shape[1])
    for mask, rule in zip(out, rules, strict=True):
        np.bitwise_and.reduce(term_masks[term_ids[offsets[rule] : offsets[rule + 1]]], out=mask)
    return out


def count_rules(
    term_masks: Bits,
    offsets: ArrayLike,
    term_ids: ArrayLike,
    rules: Any,
    within: Bits,
    within_of_rule: ArrayLike | None = None,
) -> NDArray[np.int64]:
    """For each listed rule, how many rows of one of the bitsets `within` it covers."""
    chosen = np.zeros(len(rules)) if within_of_rule is None else within_of_rule
    offsets, term_ids, rules, chosen = (
        np.ascontiguousarray(a, dtype=np.int64) for a in (offsets, term_ids, rules, chosen)
    )
    term_masks, within = (np.ascontiguousarray(a) for a in (term_masks, np.atleast_2d(within)))
    return _core.count_rules(term_masks, offsets, term_ids, rules, within, chosen)
