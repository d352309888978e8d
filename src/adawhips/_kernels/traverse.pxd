# Step 1: walk rows down every tree, and find the model's decision.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint64_t

from .bitset cimport lowest_bit, store_and
from .types cimport BLOCK, LANES, Matrix, Probe, Sieve, Trees, Work


cdef inline bint read_row(
    const Trees* trees, const Matrix* X, Py_ssize_t i, double* row
) noexcept nogil:
    """Copy row i. Returns whether it has a value that only the model can judge."""
    cdef const char* at = X.data + i * X.row_stride
    cdef const double* lowest = trees.lowest
    cdef const double* highest = trees.highest
    cdef Py_ssize_t j, stride = X.column_stride
    cdef double outside = 0.0
    if X.single:
        for j in range(trees.n_columns):
            row[j] = (<const float*>(at + j * stride))[0]
    else:
        for j in range(trees.n_columns):
            row[j] = (<const double*>(at + j * stride))[0]
    for j in range(trees.n_columns):  # in the form that compilers vectorise
        outside = outside if (row[j] >= lowest[j]) & (row[j] <= highest[j]) else 1.0
    if outside == 0.0:
        return False
    for j in range(trees.n_columns):
        if row[j] < lowest[j] or row[j] > highest[j]:
            return True
        if not trees.missing_ok[j] and row[j] != row[j]:
            return True
    return False


cdef inline void probe_row(const Trees* trees, const double* row, double* probed) noexcept nogil:
    """A block's rows lie side by side, so that a lane is a fixed offset."""
    cdef const Probe* probe
    cdef Py_ssize_t p, code
    cdef double x
    for p in range(trees.n_probes):
        probe = trees.probes + p
        x = row[probe.column]
        if x != x:
            probed[p * BLOCK] = probe.missing
        elif probe.lookup >= 0:
            code = <Py_ssize_t>x if 0 <= x < probe.n_levels else probe.n_levels
            probed[p * BLOCK] = NAN if trees.goes_right[probe.lookup + code] else -INFINITY
        elif x == trees.marker[probe.column]:
            probed[p * BLOCK] = probe.marker
        else:
            probed[p * BLOCK] = x if x > -DBL_MAX else -DBL_MAX  # -inf is the stand-in for "left"


cdef inline void walk_lanes(
    const Trees* trees, Py_ssize_t tree, const double* probed, int32_t* leaves, Py_ssize_t lanes
) noexcept nogil:
    """A leaf leads to itself, so rows need no branch of their own."""
    cdef const int32_t* children = trees.children
    cdef const int32_t* probe = trees.probe
    cdef const double* cut = trees.cut
    cdef double x
    cdef Py_ssize_t node[LANES]
    cdef Py_ssize_t lane, level, at, moving
    for lane in range(lanes):
        node[lane] = trees.starts[tree]
    for level in range(trees.depth[tree]):
        for lane in range(lanes):
            at = node[lane]
            x = probed[<Py_ssize_t>probe[at] * BLOCK + lane]
            node[lane] = children[2 * at + (not x <= cut[at])]
        if level >= 8:  # a lopsided tree is rarely walked to its full depth
            moving = 0
            for lane in range(lanes):
                moving |= children[2 * node[lane]] ^ node[lane]
            if not moving:
                break
    for lane in range(lanes):
        leaves[lane * trees.n_trees + tree] = <int32_t>node[lane]


cdef inline Py_ssize_t cuts_exceeded(
    const double* cuts, Py_ssize_t n_cuts, double x
) noexcept nogil:
    """How many of the sorted cuts send x right, by a search without branches. NaN exceeds all."""
    cdef Py_ssize_t half, at = 0, size = n_cuts + 1
    while size > 1:
        half = size >> 1
        at += half * (not x <= cuts[at + half - 1])
        size -= half
    return at


cdef inline void read_lanes(
    const Trees* trees, const uint64_t* remaining, int32_t* leaves, Py_ssize_t lane
) noexcept nogil:
    cdef const int32_t* leaf_of_bit = trees.sieve.leaf_of_bit
    cdef Py_ssize_t i, word, per_word = 64 // lane, whole = trees.n_trees // per_word
    for word in range(whole):
        for i in range(per_word):
            leaves[i] = leaf_of_bit[i * lane + lowest_bit(remaining[word] >> i * lane)]
        leaves += per_word
        leaf_of_bit += 64
    for i in range(trees.n_trees - whole * per_word):
        leaves[i] = leaf_of_bit[i * lane + lowest_bit(remaining[whole] >> i * lane)]


cdef inline void sift(
    const Trees* trees, const double* probed, int32_t* leaves, Work* work
) noexcept nogil:
    """One row's leaves, by the sieve."""
    cdef const Sieve* sieve = &trees.sieve
    cdef const uint64_t* remaining = sieve.every_leaf
    cdef int32_t* exceeded = work.exceeded
    cdef Py_ssize_t p, first, stop, passed, n = 0
    for p in range(trees.n_probes):
        first, stop = sieve.first_cut[p], sieve.first_cut[p + 1]
        passed = cuts_exceeded(sieve.cuts + first, stop - first, probed[p * BLOCK])
        exceeded[n] = <int32_t>(first + passed - 1)
        n += passed > 0
    for p in range(n):
        store_and(
            work.remaining, remaining, sieve.remaining + exceeded[p] * sieve.words, 0, sieve.words
        )
        remaining = work.remaining
    if sieve.lane == 16:  # a constant, so that the usual case is unrolled
        read_lanes(trees, remaining, leaves, 16)
    else:
        read_lanes(trees, remaining, leaves, sieve.lane)


cdef inline void walk(
    const Trees* trees, Py_ssize_t n_rows, int32_t* leaves, Work* work
) noexcept nogil:
    cdef const double* probed = work.probed
    cdef Py_ssize_t tree, i
    if trees.sieve.lane:
        for i in range(n_rows):
            sift(trees, probed + i, leaves + i * trees.n_trees, work)
        return
    for tree in range(trees.n_trees):
        i = 0
        while i + LANES <= n_rows:
            walk_lanes(trees, tree, probed + i, leaves + i * trees.n_trees, LANES)
            i += LANES
        while i < n_rows:
            walk_lanes(trees, tree, probed + i, leaves + i * trees.n_trees, 1)
            i += 1


cdef inline int32_t decide(
    const Trees* trees, const int32_t* leaves, double* scores, int32_t* doubtful
) noexcept nogil:
    """The class with the highest score. A near tie is doubtful."""
    cdef const double* value
    cdef Py_ssize_t tree, k, other, best = 0, width = trees.width
    cdef double first, second
    for k in range(trees.n_classes):
        scores[k] = trees.base[k]
    if width == 1:
        for tree in range(trees.n_trees):
            scores[trees.tree_class[tree]] += trees.values[leaves[tree]]
    else:
        for k in range(0, width, 2):  # two sums at a time, in registers
            other, first, second = min(k + 1, width - 1), 0.0, 0.0
            for tree in range(trees.n_trees):
                value = trees.values + width * leaves[tree]
                first += value[k]
                second += value[other]
            scores[k], scores[other] = trees.base[k] + first, trees.base[other] + second
    for k in range(trees.n_classes):
        if scores[k] > scores[best]:
            best = k
    for k in range(trees.n_classes):
        if k != best and scores[best] - scores[k] <= trees.tie_band:
            doubtful[0] = True
    return <int32_t>best
