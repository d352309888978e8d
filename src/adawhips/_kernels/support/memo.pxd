# Counts remembered within one call. Rows try the same sets of terms again and again, and on many
# reference rows one lookup is far cheaper than one pass.

from libc.stdint cimport int32_t, int64_t, uint64_t

from .types cimport MEMO_SIZE, Counts, Key, Memo, Work


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 31)) * 0x9e3779b97f4a7c15ULL
    x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9ULL
    return x ^ (x >> 32)


cdef inline Key with_item(Key key, int64_t item) noexcept nogil:
    """A set's key is the sum of its items', in 128 bits, so that two never clash in practice."""
    key.low += scramble(2 * item + 1)
    key.high += scramble(2 * item + 2)
    return key


cdef inline Key with_set(Key key, Key other) noexcept nogil:
    return Key(low=key.low + other.low, high=key.high + other.high)


cdef inline Key empty_key(const Work* work, int32_t label) noexcept nogil:
    return with_item(Key(low=0, high=0), -2 - work.call * (1 << 24) - label)


cdef inline bint recall(const Work* work, Key key, Counts* counts) noexcept nogil:
    cdef const Memo* slot = work.memo + (key.low & (MEMO_SIZE - 1))
    counts[0] = slot.counts
    return slot.key.low == key.low and slot.key.high == key.high


cdef inline void remember(Work* work, Key key, Counts counts) noexcept nogil:
    cdef Memo* slot = work.memo + (key.low & (MEMO_SIZE - 1))
    slot.key, slot.counts = key, counts
