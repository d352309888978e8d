# A rule under construction, as terms of the model's splits: its masks, its counts and its pruning.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .merge cimport is_tighter
from .prune cimport prune_conditions
from .support.bitset cimport flip_of, left_mask, reserve_masks, store_and
from .support.memo cimport with_item
from .support.types cimport (
    CATEGORICAL, MARKER, MISSING, Bitsets, Condition, Counts, Draft, Key, Splits, Work,
)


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


cdef inline int32_t barred_gaps(
    const Bitsets* rows, const Splits* splits, const Work* work, Py_ssize_t member
) noexcept nogil:
    """The mask of the gaps that a member passes and its condition does not, or -1."""
    cdef int32_t term = work.draft.term[member]
    cdef uint8_t lost = splits.flags[term] & ~work.condition_flags[work.draft.condition[member]]
    if lost & (MISSING | CATEGORICAL) != MISSING:
        return -1
    return rows.special[2 * splits.column[term >> 1]]


cdef inline const uint64_t* narrow(
    const Bitsets* rows, const Splits* splits, const Work* work, Py_ssize_t member,
    const uint64_t* before, uint64_t* out, uint64_t* scratch,
) noexcept nogil:
    """The rows of `before` that pass one member of the draft."""
    cdef int32_t term = work.draft.term[member], gaps = barred_gaps(rows, splits, work, member)
    store_and(out, before, left_mask(rows, splits, term, scratch), flip_of(term), rows.words)
    if gaps >= 0:
        store_and(out, out, rows.masks + gaps * rows.words, flip_of(1), rows.words)
    return out


cdef inline const uint64_t* draft_mask(
    const Bitsets* rows, const Splits* splits, Work* work
) noexcept nogil:
    """The rows that a settled draft covers. The mask lasts until work.masks is next used."""
    cdef uint64_t* masks = reserve_masks(work, 2 * rows.words)
    cdef const uint64_t* covered = rows.valid
    cdef Py_ssize_t i
    for i in range(work.draft.n_members if masks != NULL else 0):
        covered = narrow(rows, splits, work, i, covered, masks + rows.words, masks)
    return covered


cdef inline Condition condition_of(
    const Bitsets* rows, const Splits* splits, const Work* work, int32_t place, uint64_t* room,
    uint64_t* scratch,
) noexcept nogil:
    """A lone member lends its stored mask; any other condition is made in `room`."""
    cdef const Draft* draft = &work.draft
    cdef Condition made = Condition(mask=rows.valid, flip=0, key=Key(low=0, high=0), place=place)
    cdef Py_ssize_t i, last = 0, n_members = 0
    cdef int64_t passes_gaps = work.condition_flags[place] & MISSING
    for i in range(draft.n_members):
        if draft.condition[i] == place:
            made.key = with_item(made.key, passes_gaps << 32 | draft.term[i])
            last, n_members = i, n_members + 1
    if n_members == 1 and barred_gaps(rows, splits, work, last) < 0:
        made.mask = left_mask(rows, splits, draft.term[last], room)
        made.flip = flip_of(draft.term[last])
        return made
    for i in range(draft.n_members):
        if draft.condition[i] == place:
            made.mask = narrow(rows, splits, work, i, made.mask, room, scratch)
    return made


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


cdef inline Counts prune_draft(
    const Bitsets* rows, const Splits* splits, double tolerance, int32_t label, Work* work
) noexcept nogil:
    """Settle and prune work.draft, fill work.spaces, and count what is left."""
    cdef Py_ssize_t i, k = work.draft.n_conditions, words = rows.words
    cdef uint64_t* masks = reserve_masks(work, (2 * k + 1) * words)
    if masks == NULL:
        return Counts(m=0, n=0)
    drop_implied(splits, &work.draft)
    settle_flags(splits, work)
    for i in range(k):
        work.conditions[i] = condition_of(rows, splits, work, i, masks + (k + 1 + i) * words, masks)
    cdef Counts counts = prune_conditions(rows, tolerance, label, &k, masks, work)
    for i in range(work.draft.n_conditions - 1, -1, -1):
        if k and work.conditions[k - 1].place == i:
            k -= 1
        else:
            drop_condition(work, i)
    return counts
