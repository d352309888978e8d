# From a finished draft to the records that Terms are made of.

from libc.stdint cimport int32_t
from libc.stdlib cimport realloc

from .merge cimport is_tighter
from .support.types cimport (
    CATEGORICAL, CONTINUES, MARKED, MARKER, MISSING, UNSEEN, Draft, Splits,
    TermRecord, Trees, Work,
)
from .threshold cimport short_threshold


cdef inline bint reserve_records(Work* work, Py_ssize_t n_more) noexcept nogil:
    cdef Py_ssize_t needed = work.n_records + n_more
    cdef void* grown
    if needed > work.records_size:
        grown = realloc(work.records, 2 * needed * sizeof(TermRecord))
        if grown == NULL:
            work.out_of_memory = True
            return False
        work.records, work.records_size = <TermRecord*>grown, 2 * needed
    return True


cdef inline bint suit_record(
    const Trees* trees, const Splits* splits, const int32_t* n_levels, const double* row,
    TermRecord* record,
) noexcept nogil:
    """Make a term hold for the row, if its value is of a kind that no reference row has.

    The counts stay as they are, for that very reason. Returns whether the record changed.
    """
    cdef Py_ssize_t split = record.term >> 1
    cdef double x = row[record.column], cut = splits.cut[split], before = record.threshold
    cdef double below = splits.below[split], above = splits.above[split]
    cdef int32_t flags = record.flags
    if x != x:
        record.flags |= MISSING
    elif flags & CATEGORICAL:
        record.flags |= UNSEEN if x >= n_levels[record.column] else 0
    else:
        if x == trees.marker[record.column]:
            record.flags |= MARKER | MARKED
        if below < x < above:
            below, above = (x, above) if x <= cut else (below, x)
            record.threshold = short_threshold(cut, below, above, splits.resolution[split])
    return record.flags != flags or record.threshold != before


cdef inline void write_condition(
    const Splits* splits, Py_ssize_t condition, Work* work
) noexcept nogil:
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
        record.m, record.n = work.spaces[condition].m, work.spaces[condition].n
        record.label, record.threshold = work.spaces[condition].label, splits.threshold[term >> 1]


cdef inline int32_t first_member(const Draft* draft, Py_ssize_t condition) noexcept nogil:
    cdef Py_ssize_t i = 0
    while draft.condition[i] != condition:
        i += 1
    return draft.term[i]


cdef inline void order_by_exceptions(Work* work) noexcept nogil:
    """Renumber the draft's conditions: first the one that alone keeps most other rows out.

    A contrast would not do, as the largest can rest on a single row. The earlier term wins a tie.
    """
    cdef Draft* draft = &work.draft
    cdef Py_ssize_t i, j, member, gain
    for i in range(1, draft.n_conditions):
        for j in range(i, 0, -1):
            gain = work.spaces[j].m - work.spaces[j].n - work.spaces[j - 1].m + work.spaces[j - 1].n
            if gain < 0 or gain == 0 and first_member(draft, j - 1) < first_member(draft, j):
                break
            work.spaces[j], work.spaces[j - 1] = work.spaces[j - 1], work.spaces[j]
            work.condition_flags[j], work.condition_flags[j - 1] = (
                work.condition_flags[j - 1], work.condition_flags[j]
            )
            for member in range(draft.n_members):
                if j - 1 <= draft.condition[member] <= j:
                    draft.condition[member] = 2 * j - 1 - draft.condition[member]


cdef inline void write_rule(const Splits* splits, bint pair_bounds, Work* work) noexcept nogil:
    """Append the draft to work.records. With `pair_bounds`, an interval's bounds are adjacent."""
    cdef const Draft* draft = &work.draft
    cdef Py_ssize_t i, j, partner
    cdef int32_t term
    if not reserve_records(work, draft.n_members):
        return
    for i in range(draft.n_conditions):
        term, partner = first_member(draft, i), -1
        for j in range(draft.n_members if pair_bounds else 0):
            if splits.column[draft.term[j] >> 1] == splits.column[term >> 1]:
                if draft.condition[j] != i:
                    partner = draft.condition[j]
        if partner < 0:
            write_condition(splits, i, work)
        elif partner > i:
            write_condition(splits, i if term & 1 else partner, work)
            write_condition(splits, partner if term & 1 else i, work)
