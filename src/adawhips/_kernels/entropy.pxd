# Relative entropy (Eq. 7), and the parts of Algorithm 1 that depend on the leaf alone.

from libc.math cimport log
from libc.stdint cimport int32_t

from .support.types cimport SEGMENT_STEPS, Segment, Step, Trees


cdef inline double divergence_term(double p, double q) noexcept nogil:
    return p * log(p / q) if p > 0 else 0.0


cdef inline double node_score(
    const int32_t* counts, const int32_t* before, Py_ssize_t n_classes
) noexcept nogil:
    cdef double m = 0.0, m_before = 0.0, score = 0.0
    cdef Py_ssize_t k
    for k in range(n_classes):
        m += counts[k]
        m_before += before[k]
    for k in range(n_classes if m else 0):
        score += divergence_term(counts[k] / m, before[k] / m_before)
    return score if score > 0 else 0.0


cdef inline void score_steps(
    const Trees* trees, Py_ssize_t tree, const int32_t* split_of, int32_t* counts, Step* steps
) noexcept nogil:
    """Score every edge of a tree, given the class counts at its leaves."""
    cdef Py_ssize_t root = trees.starts[tree], n_classes = trees.n_classes, node, child, side, k
    for node in range(trees.starts[tree + 1] - 1, root - 1, -1):
        for side in range(2 if split_of[node] >= 0 else 0):
            child = trees.children[2 * node + side]
            for k in range(n_classes):
                counts[node * n_classes + k] += counts[child * n_classes + k]
    cdef double score
    steps[root] = Step(score=0.0, total=0.0, term=0, parent=root, depth=0)
    for node in range(root, trees.starts[tree + 1]):
        for side in range(2 if split_of[node] >= 0 else 0):
            child = trees.children[2 * node + side]
            score = node_score(counts + child * n_classes, counts + node * n_classes, n_classes)
            steps[child] = Step(
                score=score, total=steps[node].total + score, term=2 * split_of[node] + side,
                parent=node, depth=steps[node].depth + 1,
            )


cdef inline void store_segment(
    const Step* steps, Py_ssize_t node, const int32_t* segment_of, Segment* segment
) noexcept nogil:
    """The steps from a node up to the nearest depth that is a multiple of SEGMENT_STEPS."""
    cdef Py_ssize_t i
    segment.total = steps[node].total
    segment.size = (steps[node].depth - 1) % SEGMENT_STEPS + 1 if steps[node].depth else 0
    for i in range(segment.size):
        segment.score[i], segment.term[i] = steps[node].score, steps[node].term
        node = steps[node].parent
    segment.next = segment_of[node]


cdef inline void weigh_leaf(
    const Trees* trees, Py_ssize_t tree, Py_ssize_t node, const double* probabilities,
    const double* prior, double* weight,
) noexcept nogil:
    """A path's weight for each class; where it is not kept, minus the weight of its own vote."""
    cdef Py_ssize_t k, vote = 0, n_classes = trees.n_classes, stride = trees.n_leaves
    cdef Py_ssize_t leaf = trees.leaf_of[node]
    cdef double total = 0.0, strongest
    cdef const double* values = trees.values + leaf * trees.width
    weight += leaf
    if probabilities != NULL:  # SAMME.R
        for k in range(n_classes):
            total += divergence_term(probabilities[node * n_classes + k], prior[k])
            if values[k] > values[vote]:
                vote = k
        strongest = total if total > 0 else 0.0
        for k in range(n_classes):
            weight[k * stride] = strongest if k == vote else -strongest
    else:
        weigh_votes(values, trees.width, trees.tree_class[tree], n_classes, weight, stride)


cdef inline void weigh_votes(
    const double* values, Py_ssize_t width, Py_ssize_t own_class, Py_ssize_t n_classes,
    double* weight, Py_ssize_t stride,
) noexcept nogil:
    """What some scores add to each class, less the mean that they add to the others."""
    cdef Py_ssize_t k
    cdef double value, total = 0.0, strongest = 0.0
    for k in range(width):
        total += values[k]
    for k in range(n_classes):
        if width > 1:
            value = values[k]
        else:
            value = total if k == own_class else 0.0
        if n_classes > 1:
            value -= (total - value) / (n_classes - 1)
        weight[k * stride] = value
        strongest = max(strongest, value)
    for k in range(n_classes):
        if not weight[k * stride] > 0:
            weight[k * stride] = -strongest
