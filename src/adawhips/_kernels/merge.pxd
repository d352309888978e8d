# Algorithm 2: the greedy merge.

from libc.stdint cimport int32_t, uint64_t

from .support.bitset cimport count, flip_of, left_mask, reserve_masks, stability, store_and
from .support.memo cimport empty_key, recall, remember, with_item
from .support.types cimport (
    CATEGORICAL, Bitsets, Counts, Cover, Draft, Key, Options, Splits, Weighted, Work,
)


cdef inline bint same_condition(const Splits* splits, int32_t a, int32_t b) noexcept nogil:
    """Bounds on one side of a column make one condition, as do all sets of its categories."""
    if splits.column[a >> 1] != splits.column[b >> 1]:
        return False
    return (a ^ b) & 1 == 0 or splits.flags[a] & CATEGORICAL


cdef inline bint is_tighter(int32_t a, int32_t b) noexcept nogil:
    """Of two bounds in one condition. A column's splits are in the order of their cuts."""
    return a > b if a & 1 else a < b


cdef inline Py_ssize_t condition_for(
    const Splits* splits, const Draft* draft, int32_t term
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(draft.n_members):
        if same_condition(splits, draft.term[i], term):
            return draft.condition[i]
    return draft.n_conditions


cdef inline void add_term(const Splits* splits, Draft* draft, int32_t term) noexcept nogil:
    cdef Py_ssize_t condition = condition_for(splits, draft, term)
    draft.term[draft.n_members] = term
    draft.condition[draft.n_members] = <int32_t>condition
    draft.n_members += 1
    draft.n_conditions += condition == draft.n_conditions


cdef inline double resampled_stability(
    const Bitsets* rows, int32_t label, const uint64_t* mask, Py_ssize_t resample
) noexcept nogil:
    cdef const uint64_t* planes = rows.planes + resample * rows.n_planes * rows.words
    cdef Counts digit, drawn = Counts(m=0, n=0)
    cdef Py_ssize_t plane
    for plane in range(rows.n_planes):
        digit = count(rows, label, mask, planes + plane * rows.words, 0)
        drawn.m += digit.m << plane
        drawn.n += digit.n << plane
    return stability(drawn, rows)


cdef inline bint rises_in_resamples(
    const Bitsets* rows, int32_t label, const uint64_t* before, const uint64_t* after
) noexcept nogil:
    """Whether stability rises in at least 95% of the resamples."""
    cdef Py_ssize_t resample, failures = 0
    for resample in range(rows.n_resamples):
        failures += not (
            resampled_stability(rows, label, after, resample)
            > resampled_stability(rows, label, before, resample)
        )
        if failures * 20 > rows.n_resamples:
            return False
    return True


cdef inline Cover new_cover(const Bitsets* rows, Key key, uint64_t* scratch) noexcept nogil:
    """The first mask of `scratch` is left free for left_mask; the second is the cover's."""
    cdef Cover cover
    cover.key, cover.mask, cover.room, cover.n_terms = key, rows.valid, scratch + rows.words, 0
    return cover


cdef inline Counts count_with(
    const Bitsets* rows, const Splits* splits, int32_t label, Cover* cover, int32_t term,
    uint64_t* scratch, Work* work,
) noexcept nogil:
    """The counts of work.draft with one further term."""
    cdef bint remembers = rows == work.memo_rows
    cdef Counts counts
    if remembers and recall(work, with_item(cover.key, term), &counts):
        return counts
    update_cover(rows, splits, cover, work.draft.term, work.draft.n_members, scratch)
    counts = count(rows, label, cover.mask, left_mask(rows, splits, term, scratch), flip_of(term))
    if remembers:
        remember(work, with_item(cover.key, term), counts)
    return counts


cdef inline void update_cover(
    const Bitsets* rows, const Splits* splits, Cover* cover, const int32_t* terms,
    Py_ssize_t n_terms, uint64_t* scratch,
) noexcept nogil:
    """Bring a rule's mask up to date. Until a count needs it, that is put off."""
    cdef const uint64_t* mask
    cdef int32_t term
    while cover.n_terms < n_terms:
        term = terms[cover.n_terms]
        mask = left_mask(rows, splits, term, scratch)
        store_and(cover.room, cover.mask, mask, flip_of(term), rows.words)
        cover.mask = cover.room
        cover.n_terms += 1


cdef inline void merge_rule(
    const Bitsets* rows, const Splits* splits, const Options* options, int32_t label,
    const Weighted* ranked, Py_ssize_t n_ranked, Work* work,
) noexcept nogil:
    """Go down the ranked terms, and leave the terms taken in work.draft."""
    cdef Draft* draft = &work.draft
    cdef uint64_t* scratch = reserve_masks(work, 3 * rows.words)
    draft.n_members = draft.n_conditions = 0
    if scratch == NULL:
        return
    cdef Cover cover = new_cover(rows, empty_key(work, label), scratch)
    cdef uint64_t* merged = scratch + 2 * rows.words
    cdef const uint64_t* mask
    cdef double trial, current = -1.0
    cdef Counts counts
    cdef int32_t term
    cdef Py_ssize_t i
    for i in range(n_ranked):
        term = ranked[i].term
        if draft.n_conditions == options.max_terms:
            if condition_for(splits, draft, term) == draft.n_conditions:
                continue
        counts = count_with(rows, splits, label, &cover, term, scratch, work)
        trial = stability(counts, rows)
        if not trial > current:
            continue
        if draft.n_members and rows.n_resamples:
            update_cover(rows, splits, &cover, draft.term, draft.n_members, scratch)
            mask = left_mask(rows, splits, term, scratch)
            store_and(merged, cover.mask, mask, flip_of(term), rows.words)
            if not rises_in_resamples(rows, label, cover.mask, merged):
                continue
        add_term(splits, draft, term)
        cover.key, current = with_item(cover.key, term), trial
        if current >= options.target_stability:
            break
