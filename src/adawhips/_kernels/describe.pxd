# From a finished draft to the records that Terms are made of.

from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.stdlib cimport realloc

from .merge cimport is_tighter
from .threshold cimport separates, short_threshold
from .support.types cimport (
    CATEGORICAL, CONTINUES, MARKED, MARKER, MISSING, Draft, Splits, TermRecord, Trees, Work,
)


cdef inline double threshold_for(const Splits* splits, Py_ssize_t split, double x) noexcept nogil:
    """The split's short threshold, unless the explained value has a say in it."""
    cdef double below = splits.below[split], above = splits.above[split], cut = splits.cut[split]
    cdef bint was_bounded = isfinite(above - below)
    if below < x <= cut:
        below = x
    elif cut < x < above:
        above = x
    if was_bounded and separates(splits.threshold[split], below, above):
        return splits.threshold[split]
    return short_threshold(cut, below, above)


cdef inline void write_condition(
    const Trees* trees, const Splits* splits, const double* row, Py_ssize_t condition, Work* work
) noexcept nogil:
    """One record for a bound, its tightest member; one for each member of a category set."""
    cdef const Draft* draft = &work.draft
    cdef TermRecord* record = NULL
    cdef int32_t term, flags = work.condition_flags[condition]
    cdef Py_ssize_t i
    for i in range(draft.n_members):
        if draft.condition[i] != condition:
            continue
        term = draft.term[i]
        if record == NULL or flags & CATEGORICAL:
            if record != NULL:
                flags |= CONTINUES
            record = work.records + work.n_records
            work.n_records += 1
        elif not is_tighter(term, record.term):
            continue
        record.term, record.flags, record.column = term, flags, splits.column[term >> 1]
        record.row_value = row[record.column]
        record.m, record.n = work.spaces[condition].m, work.spaces[condition].n
        record.label = work.spaces[condition].label
        record.threshold = threshold_for(splits, term >> 1, record.row_value)
        # The row took this side, whether or not a reference row shares its kind of value.
        if record.row_value != record.row_value:
            record.flags |= MISSING
        elif record.row_value == trees.marker[record.column]:
            record.flags |= MARKER | MARKED


cdef inline int32_t first_member(const Draft* draft, Py_ssize_t condition) noexcept nogil:
    cdef Py_ssize_t i = 0
    while draft.condition[i] != condition:
        i += 1
    return draft.term[i]


cdef inline void write_rule(
    const Trees* trees, const Splits* splits, const double* row, bint pair_bounds, Work* work
) noexcept nogil:
    """Append the draft to work.records. With `pair_bounds`, an interval's bounds are adjacent."""
    cdef const Draft* draft = &work.draft
    cdef Py_ssize_t i, j, partner, needed = work.n_records + draft.n_members
    cdef int32_t term
    cdef void* grown
    if needed > work.records_size:
        grown = realloc(work.records, 2 * needed * sizeof(TermRecord))
        if grown == NULL:
            work.out_of_memory = True
            return
        work.records, work.records_size = <TermRecord*>grown, 2 * needed
    for i in range(draft.n_conditions):
        term, partner = first_member(draft, i), -1
        for j in range(draft.n_members if pair_bounds else 0):
            if splits.column[draft.term[j] >> 1] == splits.column[term >> 1]:
                if draft.condition[j] != i:
                    partner = draft.condition[j]
        if partner < 0:
            write_condition(trees, splits, row, i, work)
        elif partner > i:
            write_condition(trees, splits, row, i if term & 1 else partner, work)
            write_condition(trees, splits, row, partner if term & 1 else i, work)
