# Algorithm 1, for one row: keep the agreeing paths, sum their terms' shares, rank the terms.

from libc.math cimport ceil, fabs
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from .support.bitset cimport prefetch
from .support.types cimport (
    BUCKETS, CACHED_NODES, SEGMENT_STEPS, PathTable, Segment, Trees, Weighted, Work,
)


cdef inline uint64_t bits_of(double x) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline bint is_kept(double weight) noexcept nogil:
    return 1 - (bits_of(weight) >> 63)


cdef inline Py_ssize_t keep_paths(
    const Trees* trees, const PathTable* paths, const int32_t* leaves, int32_t label, int32_t* kept
) noexcept nogil:
    """List the leaves that vote for the label."""
    cdef const double* weight = paths.weight + label * trees.n_leaves
    cdef Py_ssize_t tree, n_kept = 0
    for tree in range(trees.n_trees):
        kept[n_kept] = leaves[tree]
        n_kept += is_kept(weight[leaves[tree]])
    return n_kept


cdef inline double margin_of(
    const Trees* trees, const PathTable* paths, const int32_t* leaves, int32_t label
) noexcept nogil:
    """Eq. 6, in four sums each, so that no addition waits for the one before."""
    cdef const double* weight = paths.weight + label * trees.n_leaves
    cdef double nets[4]
    cdef double totals[4]
    cdef Py_ssize_t i, j, whole = trees.n_trees // 4
    for j in range(4):
        nets[j] = totals[j] = 0.0
    for i in range(whole):
        for j in range(4):
            nets[j] += weight[leaves[4 * i + j]]
            totals[j] += fabs(weight[leaves[4 * i + j]])
    cdef double net = nets[0] + nets[1] + nets[2] + nets[3] + paths.base_weight[label]
    cdef double total = totals[0] + totals[1] + totals[2] + totals[3]
    total += fabs(paths.base_weight[label])
    for i in range(4 * whole, trees.n_trees):
        net += weight[leaves[i]]
        total += fabs(weight[leaves[i]])
    cdef double against = (total - net) / 2
    return (total - against - against / max(trees.n_classes - 1, 1)) / total if total else 0.0


cdef inline Py_ssize_t path_length(const PathTable* paths, const Segment* segment) noexcept nogil:
    cdef Py_ssize_t length = segment.size
    while segment.next != paths.last:
        segment = paths.segments + segment.next
        length += segment.size
    return length


cdef inline Py_ssize_t list_shares(
    const Trees* trees, const PathTable* paths, Py_ssize_t n_kept, int32_t label, Work* work
) noexcept nogil:
    """Each step of the kept paths: its term in work.touched, and its share in work.shares."""
    cdef const double* weight = paths.weight + label * trees.n_leaves
    cdef const Segment* segments = paths.segments
    cdef const Segment* segment
    cdef const int32_t* kept = work.kept
    cdef int32_t* terms = work.touched
    cdef double* shares = work.shares
    cdef double own[SEGMENT_STEPS]
    cdef Py_ssize_t i, j, n = 0
    cdef int32_t last = paths.last
    cdef double scale, even, support = 0.0
    # Deep trees leave the cache. Touching every path a segment at a time lets the misses overlap.
    if trees.n_nodes > CACHED_NODES:
        memcpy(terms, kept, n_kept * sizeof(int32_t))
        for _ in range(3):
            for i in range(n_kept):
                terms[i] = segments[terms[i]].next
                prefetch(segments + terms[i])
    for i in range(n_kept):
        segment = segments + kept[i]
        support += weight[kept[i]]
        if segment.total > 0:
            scale, even = weight[kept[i]] / segment.total, 0.0
        else:
            scale, even = 0.0, weight[kept[i]] / max(path_length(paths, segment), 1)
        while True:  # whole segments are copied, and the next overwrites what is spare
            for j in range(SEGMENT_STEPS):
                own[j] = fabs(segment.score[j] * scale + even)  # even a NaN must have no sign
            memcpy(shares + n, own, sizeof(own))
            memcpy(terms + n, segment.term, sizeof(segment.term))
            n += segment.size
            if segment.next == last:
                break
            segment = segments + segment.next
    work.support = support
    return n


cdef inline Py_ssize_t add_share(Work work, Py_ssize_t i, Py_ssize_t n_touched) noexcept nogil:
    cdef int32_t term = work.touched[i]
    cdef double before = work.sums[term]
    work.touched[n_touched], work.sums[term] = term, before + work.shares[i]
    return n_touched + (bits_of(before) >> 63)


cdef inline Py_ssize_t sum_shares(
    const Trees* trees, const PathTable* paths, Py_ssize_t n_kept, int32_t label, Work* work
) noexcept nogil:
    """Add each kept path's weight to its terms, and leave the distinct terms in work.touched."""
    cdef Py_ssize_t i, j, n_touched = 0, n = list_shares(trees, paths, n_kept, label, work)
    cdef Work own = work[0]  # a copy, so that its pointers stay in registers
    for i in range(n // 4):  # unrolled
        for j in range(4):
            n_touched = add_share(own, 4 * i + j, n_touched)
    for i in range(n - n % 4, n):
        n_touched = add_share(own, i, n_touched)
    return n_touched


cdef inline Py_ssize_t bucket_of(double weight, uint64_t ceiling) noexcept nogil:
    """32 buckets for each halving of the weight."""
    cdef uint64_t bucket = (ceiling - bits_of(weight)) >> 47
    return bucket if bucket < BUCKETS else BUCKETS - 1


cdef inline bint ranks_before(Weighted a, Weighted b) noexcept nogil:
    return a.weight > b.weight or (a.weight == b.weight and a.term < b.term)


cdef inline void sort_terms(Weighted* terms, Py_ssize_t n, Py_ssize_t crowd) noexcept nogil:
    """Shell sort, for terms that are fewer than `crowd` places from where they belong."""
    cdef Py_ssize_t i, j, gap = 1
    cdef Weighted moved
    while gap * 24 < crowd:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, n):
            moved, j = terms[i], i
            while j >= gap and ranks_before(moved, terms[j - gap]):
                terms[j] = terms[j - gap]
                j -= gap
            terms[j] = moved
        gap //= 3


cdef inline Py_ssize_t rank_terms(
    Py_ssize_t n, double top_fraction, Py_ssize_t at_least, Work* work
) noexcept nogil:
    """Put the heaviest terms, in order, in work.ranked. Leaves work.sums clean."""
    cdef const int32_t* touched = work.touched
    cdef double* sums = work.sums
    cdef Weighted* heavy = work.unsorted
    cdef Weighted* ranked = work.ranked
    cdef Weighted one
    cdef int32_t place[BUCKETS]
    cdef Py_ssize_t i, b, stop = BUCKETS, filled = 0, crowd = 0, n_heavy = 0
    cdef uint64_t ceiling = bits_of(2 * work.support)  # twice, to be safe from rounding
    # The allowance keeps a product such as 0.07 * 100 from rounding up to 8.
    cdef Py_ssize_t n_top = min(n, max(at_least, <int64_t>ceil(top_fraction * n - 1e-9)))
    memset(place, 0, sizeof(place))
    for i in range(n):
        b = bucket_of(sums[touched[i]], ceiling)
        place[b] += 1
        stop = min(stop, b)
    while filled < n_top:
        b = place[stop]
        place[stop] = <int32_t>filled
        filled += b
        crowd = max(crowd, b)
        stop += 1
    for i in range(n):
        heavy[n_heavy] = one = Weighted(weight=sums[touched[i]], term=touched[i])
        sums[one.term] = -0.0
        n_heavy += bucket_of(one.weight, ceiling) < stop
    for i in range(filled):
        b = bucket_of(heavy[i].weight, ceiling)
        ranked[place[b]] = heavy[i]
        place[b] += 1
    sort_terms(ranked, filled, crowd)
    return n_top
