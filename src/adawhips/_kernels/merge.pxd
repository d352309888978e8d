# Algorithm 2: the greedy merge.

from libc.stdint cimport int32_t, uint64_t

from .bitset cimport count, flip_of, left_mask, reserve_masks, stability, store_and
from .types cimport CATEGORICAL, Counts, Draft, Options, Rows, Splits, Work


cdef inline bint same_condition(const Splits* splits, int32_t a, int32_t b) noexcept nogil:
    """Bounds on one side of a column make one condition, as do all sets of its categories."""
    if splits.column[a >> 1] != splits.column[b >> 1]:
        return False
    return (a ^ b) & 1 == 0 or splits.flags[a] & CATEGORICAL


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
    const Rows* rows, int32_t label, const uint64_t* mask, Py_ssize_t resample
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
    const Rows* rows, int32_t label, const uint64_t* before, const uint64_t* after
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


cdef inline void merge_rule(
    const Rows* rows, const Splits* splits, const Options* options, int32_t label,
    Py_ssize_t n_ranked, Work* work,
) noexcept nogil:
    """Go down work.ranked, and leave the terms taken in work.draft."""
    cdef Draft* draft = &work.draft
    cdef uint64_t* scratch = reserve_masks(work, 3 * rows.words)
    cdef const uint64_t* rule = rows.valid
    cdef const uint64_t* mask
    cdef uint64_t* merged
    cdef double trial, current = -1.0
    cdef int32_t term
    cdef Py_ssize_t i
    draft.n_members = draft.n_conditions = 0
    for i in range(n_ranked if scratch != NULL else 0):
        term = work.ranked[i].term
        if draft.n_conditions == options.max_terms:
            if condition_for(splits, draft, term) == draft.n_conditions:
                continue
        mask = left_mask(rows, splits, term, scratch)
        trial = stability(count(rows, label, rule, mask, flip_of(term)), rows)
        if not trial > current:
            continue
        merged = scratch + (1 + (draft.n_members & 1)) * rows.words
        store_and(merged, rule, mask, flip_of(term), rows.words)
        if draft.n_members and not rises_in_resamples(rows, label, rule, merged):
            continue
        add_term(splits, draft, term)
        rule, current = merged, trial
        if current >= options.target_stability:
            break
