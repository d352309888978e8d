# Step 1: walk rows down every tree, and find the model's decision.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int8_t, int32_t, uint8_t

from .support.types cimport (
    BLOCK, LANES, SWEEP_FROM_ROWS, Matrix, NodeInput, Sweep, SweepNode, Trees, Work,
)


cdef inline bint read_row(
    const Trees* trees, const Matrix* X, Py_ssize_t i, double* row
) noexcept nogil:
    """Copy row i. Returns whether it has a value that only the model can judge."""
    cdef const char* at = X.data + i * X.row_stride
    cdef const double* lowest = trees.lowest
    cdef const double* highest = trees.highest
    cdef Py_ssize_t j, stride = X.column_stride
    cdef double outside = 0.0
    if X.single and stride == sizeof(float):  # apart, so that compilers vectorise it
        for j in range(trees.n_columns):
            row[j] = (<const float*>at)[j]
    elif X.single:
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


cdef inline void read_inputs(const Trees* trees, const double* row, double* out) noexcept nogil:
    """What each node input sees of a row. A block's rows lie side by side in `out`."""
    cdef const NodeInput* own
    cdef Py_ssize_t i, code
    cdef double x
    for i in range(trees.n_inputs):
        own = trees.inputs + i
        x = row[own.column]
        if x != x:
            out[i * BLOCK] = own.missing
        elif own.lookup >= 0:
            code = <Py_ssize_t>x if 0 <= x < own.n_levels else own.n_levels
            out[i * BLOCK] = NAN if trees.goes_right[own.lookup + code] else -INFINITY
        elif x == trees.marker[own.column]:
            out[i * BLOCK] = own.marker
        else:
            out[i * BLOCK] = x if x > -DBL_MAX else -DBL_MAX  # -inf is kept for "always left"


cdef inline void walk_lanes(
    const Trees* trees, Py_ssize_t tree, const double* input_values, int32_t* leaves,
    Py_ssize_t lanes,
) noexcept nogil:
    """A leaf leads to itself, so rows need no branch of their own."""
    cdef const int32_t* children = trees.children
    cdef const int32_t* input_of = trees.input_of
    cdef const double* cut = trees.cut
    cdef double x
    cdef Py_ssize_t node[LANES]
    cdef Py_ssize_t lane, level, at, moving
    for lane in range(lanes):
        node[lane] = trees.starts[tree]
    for level in range(trees.depth[tree]):
        for lane in range(lanes):
            at = node[lane]
            x = input_values[<Py_ssize_t>input_of[at] * BLOCK + lane]
            node[lane] = children[2 * at + (not x <= cut[at])]
        if level >= 8:  # a lopsided tree is rarely walked to its full depth
            moving = 0
            for lane in range(lanes):
                moving |= children[2 * node[lane]] ^ node[lane]
            if not moving:
                break
    for lane in range(lanes):
        leaves[lane * trees.n_trees + tree] = trees.leaf_of[node[lane]]


cdef inline void cuts_exceeded(
    const double* cuts, Py_ssize_t n_cuts, const double* values, Py_ssize_t* at
) noexcept nogil:
    """For each of LANES values, how many of the sorted cuts send it right. NaN exceeds all."""
    cdef Py_ssize_t lane, half, size = n_cuts + 1
    for lane in range(LANES):
        at[lane] = 0
    while size > 1:
        half = size >> 1
        for lane in range(LANES):  # without branches, which would be guesses
            at[lane] += half & -<Py_ssize_t>(not values[lane] <= cuts[at[lane] + half - 1])
        size -= half


cdef inline void bin_block(
    const Sweep* sweep, const double* input_values, Py_ssize_t n_rows, int8_t* bins
) noexcept nogil:
    cdef const double* values
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t scale, first, n_cuts, i, lane
    for scale in range(sweep.n_scales):
        first = sweep.first_cut[scale]
        values = input_values + <Py_ssize_t>sweep.input_of[scale] * BLOCK
        n_cuts = sweep.first_cut[scale + 1] - first
        for i in range((n_rows + LANES - 1) // LANES):
            cuts_exceeded(sweep.cuts + first, n_cuts, values + i * LANES, at)
            for lane in range(LANES):
                bins[scale * BLOCK + i * LANES + lane] = <int8_t>(at[lane] - 128)


cdef inline void sweep_block(
    const Trees* trees, const int8_t* bins, Py_ssize_t n_rows, int32_t* leaves
) noexcept nogil:
    cdef const SweepNode* nodes = trees.sweep.nodes
    cdef const int8_t* own
    cdef SweepNode node
    cdef uint8_t place[BLOCK]
    cdef uint8_t is_here, goes_right
    cdef Py_ssize_t tree, i, n_trees = trees.n_trees
    cdef int32_t first_leaf
    for tree in range(n_trees):
        first_leaf = trees.first_leaf[tree]
        for i in range(BLOCK):
            place[i] = 0
        for _ in range(trees.first_leaf[tree + 1] - first_leaf - 1):
            node = nodes[0]
            nodes += 1
            own = bins + <Py_ssize_t>node.scale * BLOCK
            for i in range(BLOCK):  # in the form that compilers vectorise
                is_here = 255 if place[i] == node.first else 0
                goes_right = 255 if own[i] > node.rank else 0
                place[i] += is_here & goes_right & node.n_left
        for i in range(n_rows):
            leaves[i * n_trees + tree] = first_leaf + place[i]


cdef inline void walk(
    const Trees* trees, Py_ssize_t n_rows, int32_t* leaves, Work* work
) noexcept nogil:
    cdef const double* input_values = work.input_values
    cdef Py_ssize_t tree, i
    if trees.sweep.nodes != NULL and n_rows >= SWEEP_FROM_ROWS:
        bin_block(&trees.sweep, input_values, n_rows, work.bins)
        sweep_block(trees, work.bins, n_rows, leaves)
        return
    for tree in range(trees.n_trees):
        i = 0
        while i + LANES <= n_rows:
            walk_lanes(trees, tree, input_values + i, leaves + i * trees.n_trees, LANES)
            i += LANES
        while i < n_rows:
            walk_lanes(trees, tree, input_values + i, leaves + i * trees.n_trees, 1)
            i += 1


cdef inline double total_lead(const Trees* trees, const int32_t* leaves) noexcept nogil:
    """In four sums, so that no addition waits for the one before."""
    cdef double sums[4]
    cdef Py_ssize_t i, j, whole = trees.n_trees // 4
    sums[0] = sums[1] = sums[2] = sums[3] = 0.0
    for i in range(whole):
        for j in range(4):
            sums[j] += trees.lead[leaves[4 * i + j]]
    for i in range(4 * whole, trees.n_trees):
        sums[0] += trees.lead[leaves[i]]
    return sums[0] + sums[1] + sums[2] + sums[3]


cdef inline int32_t decide(
    const Trees* trees, const int32_t* leaves, double* scores, int32_t* doubtful
) noexcept nogil:
    """The class with the highest score. A near tie is doubtful."""
    cdef const double* value
    cdef Py_ssize_t tree, k, other, best = 0, width = trees.width
    cdef double first, second
    for k in range(trees.n_classes):
        scores[k] = trees.base[k]
    if trees.lead != NULL:
        scores[1] += total_lead(trees, leaves)
    elif width == 1:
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
