# Counterfactual spaces (Eq. 9), and the pruning that rests on them, for any conditions on any rows.

from libc.stdint cimport int32_t, int64_t, uint64_t

from .support.bitset cimport count, count_class, precision, store_and
from .support.memo cimport empty_key, recall, remember, with_item, with_set
from .support.types cimport Bitsets, Condition, Counts, Key, Space, Work


cdef inline int32_t usual_class(
    const Bitsets* rows, const uint64_t* a, const uint64_t* b, const uint64_t* rule
) noexcept nogil:
    """The class most often given to the rows in both a and b but outside the rule."""
    cdef Py_ssize_t k
    cdef int64_t n, most = 0
    cdef int32_t usual = -1
    for k in range(rows.n_classes):
        n = count_class(rows, k, a, b) - count_class(rows, k, rule, rule)
        if n > most:
            most, usual = n, <int32_t>k
    return usual


cdef inline const uint64_t* within(
    const Bitsets* rows, const uint64_t* before, const Condition* condition, uint64_t* out
) noexcept nogil:
    store_and(out, before, condition.mask, condition.flip, rows.words)
    return out


cdef inline Counts measure_spaces(
    const Bitsets* rows, int32_t label, Py_ssize_t k, uint64_t* masks, Work* work
) noexcept nogil:
    """Fill work.spaces for the first k of work.conditions, and count their rule.

    A condition's space is what the others cover, less what the rule does. The others are a
    prefix and a suffix, so the passes grow with the length of the rule, not with its square.
    `masks` has room for k + 1.
    """
    cdef Py_ssize_t i, words = rows.words
    cdef uint64_t* suffixes = masks + words
    cdef const uint64_t* prefix = rows.valid
    cdef const uint64_t* suffix = rows.valid
    cdef const uint64_t* rule
    cdef Counts counts, others
    cdef Space* space
    for i in range(k - 1, -1, -1):
        suffix = within(rows, suffix, work.conditions + i, suffixes + i * words)
    rule = suffix
    counts = count(rows, label, rule, rule, 0)
    for i in range(k):
        if i:
            prefix = within(rows, prefix, work.conditions + i - 1, masks)
        suffix = prefix
        if i + 1 < k:
            suffix = suffixes + (i + 1) * words
        others = count(rows, label, prefix, suffix, 0)
        space = work.spaces + i
        space.m, space.n = <int32_t>(others.m - counts.m), <int32_t>(others.n - counts.n)
        if space.m == 0:
            space.label = -1
        elif 2 * space.n > space.m:
            space.label = label
        elif rows.n_classes == 2:
            space.label = 0 if 2 * space.n == space.m else 1 - label
        else:
            space.label = usual_class(rows, prefix, suffix, rule)
    return counts


cdef inline Counts spaces_of(
    const Bitsets* rows, int32_t label, Py_ssize_t k, uint64_t* masks, Work* work
) noexcept nogil:
    """As measure_spaces, but from memory where these conditions have been measured before."""
    if rows != work.memo_rows:
        return measure_spaces(rows, label, k, masks, work)
    cdef Key key = with_item(empty_key(work, label), -1)  # apart from the merge's own keys
    cdef Counts counts, space
    cdef Py_ssize_t i
    for i in range(k):
        key = with_set(key, work.conditions[i].key)
    cdef bint known = recall(work, key, &counts)
    for i in range(k):  # a space's key has its condition twice
        known = known and recall(work, with_set(key, work.conditions[i].key), &space)
        if known:
            work.spaces[i] = Space(m=space.m, n=space.n & 0xffffffffU, label=(space.n >> 32) - 1)
    if known:
        return counts
    counts = measure_spaces(rows, label, k, masks, work)
    remember(work, key, counts)
    for i in range(k):
        space.m = work.spaces[i].m
        space.n = work.spaces[i].n | <int64_t>(work.spaces[i].label + 1) << 32  # with its class
        remember(work, with_set(key, work.conditions[i].key), space)
    return counts


cdef inline double fall_in(const Space* space, Counts counts) noexcept nogil:
    """Minus a condition's contrast. An empty space counts as no fall."""
    return precision(counts.n, counts.m) - precision(space.n, space.m) if space.m else 0.0


cdef inline Counts prune_conditions(
    const Bitsets* rows, double tolerance, int32_t label, Py_ssize_t* k, uint64_t* masks, Work* work
) noexcept nogil:
    """Drop the weakest of k conditions while reversing it costs at most `tolerance`."""
    cdef Counts counts
    cdef Py_ssize_t i, weakest
    cdef double fall, least
    while True:
        counts = spaces_of(rows, label, k[0], masks, work)
        least, weakest = 2.0, 0
        for i in range(k[0]):
            fall = fall_in(work.spaces + i, counts)
            if fall < least:
                least, weakest = fall, i
        if k[0] <= 1 or least > tolerance:
            return counts
        k[0] -= 1
        for i in range(weakest, k[0]):
            work.conditions[i] = work.conditions[i + 1]
