# Whether the reference rows hold anything like the explained row's values.

from libc.stdint cimport int32_t, uint8_t, uint64_t

from .support.bitset cimport count, stability
from .support.types cimport FEW_GAPS, MISSING, Bitsets, Familiar, TermRecord


cdef inline int32_t unfamiliar_column(
    const Familiar* columns, Py_ssize_t n_columns, const uint8_t* seen, const double* row
) noexcept nogil:
    """As in RowRecord.unfamiliar: the first column in which no reference row comes near."""
    cdef const Familiar* own
    cdef Py_ssize_t j
    cdef double x
    for j in range(n_columns):
        own = columns + j
        x = row[own.column]
        if (x < own.low) | (x > own.high) | (x > own.hole_low) & (x < own.hole_high):
            return 2 * own.column
        if x != x:
            if not own.has_gaps:
                return 2 * own.column + 1
        elif own.seen >= 0 and not seen[own.seen + <Py_ssize_t>x]:  # x is a code, up to `high`
            return 2 * own.column
    return -1


cdef inline void mark_few_gaps(
    const Bitsets* rows, int32_t label, const uint64_t* covered, TermRecord* record
) noexcept nogil:
    """A rule may pass gaps, yet rest on rows that have none. Five agreeing ones are enough."""
    cdef int32_t gaps = rows.special[2 * record.column]
    if record.flags & MISSING and gaps >= 0:
        if stability(count(rows, label, covered, rows.masks + gaps * rows.words, 0), rows) < 0.7:
            record.flags |= FEW_GAPS


cdef inline int32_t unfamiliar_gap(
    const TermRecord* records, Py_ssize_t n_records, const double* row
) noexcept nogil:
    """As in RowRecord.unfamiliar: a gap of the row's that its rule's evidence does not share."""
    cdef Py_ssize_t i
    for i in range(n_records):
        if records[i].flags & FEW_GAPS and row[records[i].column] != row[records[i].column]:
            return 2 * records[i].column + 1
    return -1
