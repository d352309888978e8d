# Counterfactual spaces (Eq. 9), and the pruning that rests on them.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .support.bitset cimport count, count_all, flip_of, left_mask, precision, reserve_masks, store_and
from .support.memo cimport empty_key, recall, remember, with_item
from .merge cimport is_tighter
from .support.types cimport CATEGORICAL, MARKER, MISSING, Counts, Draft, Key, Bitsets, Space, Splits, Work


cdef inline bint implies(const Splits* splits, int32_t a, int32_t b) noexcept nogil:
    """Of two members of one condition, whether `a` is a tighter bound, and passes no more gaps."""
    cdef uint8_t flags = splits.flags[a]
    if flags & (CATEGORICAL | (MISSING | MARKER) & ~splits.flags[b]):
        return False
    return is_tighter(a, b)


cdef inline void drop_implied(const Splits* splits, Draft* draft) noexcept nogil:
    """Shed the bounds that a later one replaced, as each would cost two passes in every round."""
    cdef Py_ssize_t i, j, n = 0
    cdef bint is_implied
    for i in range(draft.n_members):
        is_implied = False
        for j in range(i + 1, draft.n_members):
            if draft.condition[j] == draft.condition[i]:
                is_implied |= implies(splits, draft.term[j], draft.term[i])
        draft.term[n], draft.condition[n] = draft.term[i], draft.condition[i]
        n += not is_implied
    draft.n_members = n


cdef inline void settle_flags(const Splits* splits, Work* work) noexcept nogil:
    """A condition passes what all its members pass.

    An interval is printed as one, so neither bound passes missing values unless both do.
    """
    cdef const Draft* draft = &work.draft
    cdef uint8_t* flags = work.condition_flags
    cdef Py_ssize_t i, j
    for i in range(draft.n_conditions):
        flags[i] = 255
    for i in range(draft.n_members):
        flags[draft.condition[i]] &= splits.flags[draft.term[i]]
    for i in range(draft.n_members):
        for j in range(draft.n_members if flags[draft.condition[i]] & MISSING else 0):
            if splits.column[draft.term[i] >> 1] == splits.column[draft.term[j] >> 1]:
                flags[draft.condition[i]] &= splits.flags[draft.term[j]] | ~MISSING


cdef inline const uint64_t* narrow(
    const Bitsets* rows, const Splits* splits, const Work* work, Py_ssize_t member,
    const uint64_t* before, uint64_t* out, uint64_t* scratch,
) noexcept nogil:
    """The rows of `before` that pass one member of the draft."""
    cdef int32_t gaps, term = work.draft.term[member]
    cdef uint8_t lost = splits.flags[term] & ~work.condition_flags[work.draft.condition[member]]
    store_and(out, before, left_mask(rows, splits, term, scratch), flip_of(term), rows.words)
    if lost & (MISSING | CATEGORICAL) == MISSING:
        gaps = rows.special[2 * splits.column[term >> 1]]
        if gaps >= 0:
            store_and(out, out, rows.masks + gaps * rows.words, flip_of(1), rows.words)
    return out


cdef inline const uint64_t* condition_mask(
    const Bitsets* rows, const Splits* splits, const Work* work, Py_ssize_t condition,
    const uint64_t* before, uint64_t* out, uint64_t* scratch,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(work.draft.n_members):
        if work.draft.condition[i] == condition:
            before = narrow(rows, splits, work, i, before, out, scratch)
    return before


cdef inline void drop_condition(Work* work, Py_ssize_t condition) noexcept nogil:
    cdef Draft* draft = &work.draft
    cdef Py_ssize_t i, n = 0
    cdef int32_t own
    for i in range(draft.n_members):
        own = draft.condition[i]
        draft.term[n] = draft.term[i]
        draft.condition[n] = own - (own > condition)
        n += own != condition
    draft.n_members = n
    draft.n_conditions -= 1
    for i in range(condition, draft.n_conditions):
        work.condition_flags[i] = work.condition_flags[i + 1]


cdef inline int32_t usual_class(
    const Bitsets* rows, const uint64_t* a, const uint64_t* b, const uint64_t* rule
) noexcept nogil:
    """The class most often given to the rows in both a and b but outside the rule."""
    cdef Py_ssize_t k, at, words
    cdef int64_t n, most = 0
    cdef int32_t usual = -1
    for k in range(rows.n_classes):
        at = rows.class_start[k]
        words = rows.class_start[k + 1] - at
        n = count_all(a + at, b + at, words) - count_all(rule + at, rule + at, words)
        if n > most:
            most, usual = n, <int32_t>k
    return usual


cdef inline Counts measure_spaces(
    const Bitsets* rows, const Splits* splits, int32_t label, uint64_t* masks, Work* work
) noexcept nogil:
    """Fill work.spaces, and count the rule.

    A condition's space is what the others cover, less what the rule does. The others are a
    prefix and a suffix, so the passes grow with the length of the rule, not with its square.
    """
    cdef Py_ssize_t i, k = work.draft.n_conditions, words = rows.words
    cdef uint64_t* suffixes = masks + 2 * words
    cdef const uint64_t* prefix = rows.valid
    cdef const uint64_t* suffix = rows.valid
    cdef const uint64_t* rule
    cdef Counts counts, others
    cdef Space* space
    for i in range(k - 1, -1, -1):
        suffix = condition_mask(rows, splits, work, i, suffix, suffixes + i * words, masks)
    rule = suffix
    counts = count(rows, label, rule, rule, 0)
    for i in range(k):
        if i:
            prefix = condition_mask(rows, splits, work, i - 1, prefix, masks + words, masks)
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
    const Bitsets* rows, const Splits* splits, int32_t label, uint64_t* masks, Work* work
) noexcept nogil:
    """As measure_spaces, but from memory where this draft has been measured before."""
    if rows != work.memo_rows:
        return measure_spaces(rows, splits, label, masks, work)
    cdef const Draft* draft = &work.draft
    cdef int64_t spaces = (<int64_t>1) << 61  # items that no term can be
    cdef Key own, key = with_item(empty_key(work, label), spaces)
    cdef Counts counts, space
    cdef Py_ssize_t i
    cdef int64_t member
    for i in range(draft.n_members):
        member = draft.condition[i] << 1 | (work.condition_flags[draft.condition[i]] & MISSING != 0)
        key = with_item(key, member << 32 | draft.term[i])
    cdef bint known = recall(work, key, &counts)
    for i in range(draft.n_conditions):
        own = with_item(key, spaces + 1 + i)
        known = known and recall(work, own, &space)
        if known:
            work.spaces[i] = Space(m=space.m, n=space.n & 0xffffffffU, label=(space.n >> 32) - 1)
    if known:
        return counts
    counts = measure_spaces(rows, splits, label, masks, work)
    remember(work, key, counts)
    for i in range(draft.n_conditions):
        own = with_item(key, spaces + 1 + i)
        space.m = work.spaces[i].m
        space.n = work.spaces[i].n | <int64_t>(work.spaces[i].label + 1) << 32  # with its class
        remember(work, own, space)
    return counts


cdef inline Counts prune_rule(
    const Bitsets* rows, const Splits* splits, double tolerance, int32_t label, Work* work
) noexcept nogil:
    """Drop conditions of work.draft while reversing one costs at most `tolerance`."""
    cdef uint64_t* masks = reserve_masks(work, (work.draft.n_conditions + 2) * rows.words)
    cdef Counts counts = Counts(m=0, n=0)
    cdef Py_ssize_t i, weakest
    cdef double own, fall, least
    drop_implied(splits, &work.draft)
    settle_flags(splits, work)
    while masks != NULL:
        counts = spaces_of(rows, splits, label, masks, work)
        own, least, weakest = precision(counts.n, counts.m), 2.0, 0
        for i in range(work.draft.n_conditions):
            fall = own - precision(work.spaces[i].n, work.spaces[i].m) if work.spaces[i].m else 0.0
            if fall < least:
                least, weakest = fall, i
        if work.draft.n_conditions <= 1 or least > tolerance:
            break
        drop_condition(work, weakest)
    return counts


cdef inline Counts count_draft(
    const Bitsets* rows, const Splits* splits, int32_t label, Work* work, int32_t* observed
) noexcept nogil:
    """Count a settled draft on any rows, and those whose true outcome is the label."""
    cdef uint64_t* masks = reserve_masks(work, 2 * rows.words)
    cdef const uint64_t* rule = rows.valid
    cdef Py_ssize_t i
    if masks == NULL:
        return Counts(m=0, n=0)
    for i in range(work.draft.n_members):
        rule = narrow(rows, splits, work, i, rule, masks + rows.words, masks)
    if rows.outcomes != NULL:
        observed[0] = <int32_t>count_all(rule, rows.outcomes + label * rows.words, rows.words)
    return count(rows, label, rule, rule, 0)
