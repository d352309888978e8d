# Algorithm 1, for one row: keep the agreeing paths, sum their terms' shares, rank the terms.

from libc.math cimport ceil, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from .bitset cimport prefetch
from .types cimport BANNED, BUCKETS, CACHED_NODES, Paths, Splits, Step, Trees, Weighted, Work


cdef inline uint64_t bits_of(double x) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline Py_ssize_t keep_paths(
    const Trees* trees, const Paths* paths, const int32_t* leaves, int32_t label,
    int32_t* kept, double* margin,
) noexcept nogil:
    """List the leaves that vote for the label, and give the margin (Eq. 6)."""
    cdef const double* weight = paths.weight + label * trees.n_nodes
    cdef Py_ssize_t tree, n_kept = 0
    cdef double w, against, net = 0.0, total = 0.0
    for tree in range(trees.n_trees):
        w = weight[leaves[tree]]
        kept[n_kept] = leaves[tree]
        n_kept += 1 - (bits_of(w) >> 63)
        net += w
        total += fabs(w)
    against = (total - net) / 2
    margin[0] = (total - against - against / max(trees.n_classes - 1, 1)) / total if total else 0.0
    return n_kept


cdef inline Py_ssize_t sum_shares(
    const Trees* trees, const Paths* paths, Py_ssize_t n_kept, int32_t label, Work* work
) noexcept nogil:
    """Add each kept path's weight to its terms, and list the distinct terms."""
    cdef const double* weight = paths.weight + label * trees.n_nodes
    cdef const Step* steps = paths.steps
    cdef const int32_t* kept = work.kept
    cdef double* sums = work.sums
    cdef int32_t* touched = work.touched
    cdef Py_ssize_t i, node, term, length, n_touched = 0, top = trees.n_nodes
    cdef double scale, even, before
    # Deep trees leave the cache. Touching every path a level at a time lets the misses overlap.
    if trees.n_nodes > CACHED_NODES:
        for i in range(n_kept):
            touched[i] = kept[i]
            prefetch(paths.total + kept[i])
        for _ in range(8):
            for i in range(n_kept):
                touched[i] = steps[touched[i]].parent
    for i in range(n_kept):
        node = kept[i]
        if paths.total[node] > 0:
            scale, even = weight[node] / paths.total[node], 0.0
        else:
            length = 0
            while node != top:
                length += 1
                node = steps[node].parent
            node = kept[i]
            scale, even = 0.0, weight[node] / length
        while node != top:
            for _ in range(paths.stride):
                term = steps[node].term
                before = sums[term]
                touched[n_touched] = <int32_t>term
                n_touched += bits_of(before) >> 63
                # Without a sign, even a NaN is listed once only.
                sums[term] = fabs(before + (steps[node].score * scale + even))
                node = steps[node].parent
    return n_touched


cdef inline Py_ssize_t bucket_of(double weight, uint64_t heaviest) noexcept nogil:
    """32 buckets for each halving of the weight."""
    cdef uint64_t bucket = (heaviest - bits_of(weight)) >> 47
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
    const Splits* splits, Py_ssize_t n_touched, double top_fraction, Py_ssize_t at_least,
    Work* work,
) noexcept nogil:
    """Put the heaviest terms, in order, in work.ranked. Leaves work.sums clean."""
    cdef const uint8_t* flags = splits.flags
    cdef Weighted* unsorted = work.unsorted
    cdef Weighted* ranked = work.ranked
    cdef int32_t place[BUCKETS]
    cdef Py_ssize_t i, b, n_top, n = 0, last = -1, filled = 0, crowd = 0, n_heavy = 0
    cdef int32_t term
    cdef uint64_t heaviest = 0
    for i in range(n_touched):
        term = work.touched[i]
        unsorted[n] = Weighted(weight=work.sums[term], term=term)
        heaviest = max(heaviest, bits_of(work.sums[term]))
        work.sums[term] = -0.0
        n += not flags[term] & BANNED
    # The allowance keeps a product such as 0.07 * 100 from rounding up to 8.
    n_top = min(n, max(at_least, <int64_t>ceil(top_fraction * n - 1e-9)))
    memset(place, 0, sizeof(place))
    for i in range(n):
        place[bucket_of(unsorted[i].weight, heaviest)] += 1
    while filled < n_top:
        last += 1
        b = place[last]
        place[last] = <int32_t>filled
        filled += b
        crowd = max(crowd, b)
    for i in range(n):
        unsorted[n_heavy] = unsorted[i]
        n_heavy += bucket_of(unsorted[i].weight, heaviest) <= last
    for i in range(n_heavy):
        b = bucket_of(unsorted[i].weight, heaviest)
        ranked[place[b]] = unsorted[i]
        place[b] += 1
    sort_terms(ranked, n_heavy, crowd)
    return n_top
