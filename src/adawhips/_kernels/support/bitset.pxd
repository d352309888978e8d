# Word operations, and the counts behind precision and stability.

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

from .types cimport MARKER, MISSING, Counts, Bitsets, Splits, Work


cdef extern from "popcount.h" nogil:
    uint64_t count_and(
        const uint64_t* a, const uint64_t* b, uint64_t flip,
        Py_ssize_t begin, Py_ssize_t end, Py_ssize_t words,
    )
    void count_four(
        const uint64_t* a, const uint64_t* const* b,
        Py_ssize_t begin, Py_ssize_t end, Py_ssize_t words, uint64_t* out,
    )
    uint64_t bits_portable(uint64_t word)
    void store_and(
        uint64_t* out, const uint64_t* a, const uint64_t* b, uint64_t flip, Py_ssize_t words
    )
    int lowest_bit(uint64_t word)
    void prefetch(const void* address)
    bint use_path(int path)
    int omp_get_max_threads()
    bint HAS_OPENMP


cdef inline uint64_t flip_of(int32_t term) noexcept nogil:
    return -<uint64_t>(term & 1)


cdef inline int64_t count_all(
    const uint64_t* a, const uint64_t* b, Py_ssize_t words
) noexcept nogil:
    return <int64_t>count_and(a, b, 0, 0, 0, words)


cdef inline int64_t count_words(
    const uint64_t* a, const uint64_t* b, uint64_t flip, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t i
    for i in range(begin, end):
        total += bits_portable(a[i] & (b[i] ^ flip))
    return total


# A class's words are start:stop. The vector loops take begin:end, its whole groups of eight.
cdef struct Span:
    Py_ssize_t start, begin, end, stop


cdef inline Span span_of(const Bitsets* rows, Py_ssize_t label) noexcept nogil:
    cdef Py_ssize_t start = rows.class_start[label], stop = rows.class_start[label + 1]
    cdef Py_ssize_t begin = (start + 7) & ~7
    return Span(start=start, begin=begin, end=max(begin, stop & ~7), stop=stop)


cdef inline int64_t count_edges(
    Span span, const uint64_t* a, const uint64_t* b, uint64_t flip
) noexcept nogil:
    return (
        count_words(a, b, flip, span.start, min(span.begin, span.stop))
        + count_words(a, b, flip, span.end, span.stop)
    )


cdef inline Counts count(
    const Bitsets* rows, int32_t label, const uint64_t* a, const uint64_t* b, uint64_t flip
) noexcept nogil:
    """Rows sorted by class let one pass give both m and n."""
    cdef Span span = span_of(rows, label)
    cdef uint64_t both = count_and(a, b, flip, span.begin, span.end, rows.words)
    return Counts(m=both & 0xffffffffU, n=(both >> 32) + count_edges(span, a, b, flip))


cdef inline void count_each(
    const Bitsets* rows, int32_t label, const uint64_t* a, const uint64_t** masks,
    Py_ssize_t n_masks, int32_t* m, int32_t* n,
) noexcept nogil:
    """As `count`, for the rows of `a` in each of many masks."""
    cdef Span span = span_of(rows, label)
    cdef const uint64_t* four[4]
    cdef uint64_t both[4]
    cdef Py_ssize_t i, k
    for i in range(n_masks):
        if i % 4 == 0:
            for k in range(4):
                four[k] = masks[min(i + k, n_masks - 1)]
            count_four(a, four, span.begin, span.end, rows.words, both)
        m[i], n[i] = <int32_t>(both[i % 4] & 0xffffffffU), <int32_t>(both[i % 4] >> 32)
    for i in range(0 if span.stop - span.start == span.end - span.begin else n_masks):
        n[i] += <int32_t>count_edges(span, a, masks[i], 0)


cdef inline int64_t count_class(
    const Bitsets* rows, Py_ssize_t label, const uint64_t* a, const uint64_t* b
) noexcept nogil:
    cdef Span span = span_of(rows, label)
    cdef int64_t n = count_edges(span, a, b, 0)
    if span.begin < span.end:
        n += count_all(a + span.begin, b + span.begin, span.end - span.begin)
    return n


cdef inline int32_t count_observed(
    const Bitsets* rows, int32_t label, const uint64_t* covered
) noexcept nogil:
    """The covered rows whose true outcome is the label; 0 where outcomes are not known."""
    if rows.outcomes == NULL:
        return 0
    return <int32_t>count_all(covered, rows.outcomes + label * rows.words, rows.words)


cdef inline double precision(int64_t n, int64_t m) noexcept nogil:
    return <double>n / m if m else 0.0


cdef inline double stability(Counts counts, const Bitsets* rows) noexcept nogil:
    """Eq. 8."""
    return <double>counts.n / (counts.m + rows.n_classes)


cdef inline uint64_t* reserve_masks(Work* work, Py_ssize_t words) noexcept nogil:
    """Scratch that starts on a cache line, or NULL. Earlier contents are lost."""
    cdef void* grown
    if words + 8 > work.masks_size:
        grown = realloc(work.masks, (words + 8) * sizeof(uint64_t))
        if grown == NULL:
            work.out_of_memory = True
            return NULL
        work.masks, work.masks_size = <uint64_t*>grown, words + 8
    return work.masks + (-<size_t>work.masks & 63) // sizeof(uint64_t)


cdef inline const uint64_t* left_mask(
    const Bitsets* rows, const Splits* splits, int32_t term, uint64_t* scratch
) noexcept nogil:
    """The rows on the left of a term's split, made in `scratch` if they are not stored."""
    cdef int32_t index = rows.mask_of[term >> 1]
    if index >= 0:
        return rows.masks + index * rows.words
    return from_checkpoint(rows, splits, term >> 1, scratch)


cdef inline const uint64_t* from_checkpoint(
    const Bitsets* rows, const Splits* splits, Py_ssize_t split, uint64_t* out
) noexcept nogil:
    cdef Py_ssize_t i, kind, index
    if rows.extra[2 * split] == rows.extra[2 * split + 1]:
        if not splits.flags[2 * split] & (MARKER | MISSING):
            return rows.masks + ~rows.mask_of[split] * rows.words
    memcpy(out, rows.masks + ~rows.mask_of[split] * rows.words, rows.words * sizeof(uint64_t))
    for i in range(rows.extra[2 * split], rows.extra[2 * split + 1]):
        out[rows.extra_rows[i] >> 6] |= (<uint64_t>1) << (rows.extra_rows[i] & 63)
    for kind in range(2):
        index = rows.special[2 * splits.column[split] + kind]
        if index >= 0 and splits.flags[2 * split] & (MARKER if kind else MISSING):
            for i in range(rows.words):
                out[i] |= rows.masks[index * rows.words + i]
    return out
