# Weighing every path, once in `fit`.


cdef class WeighedPaths(Holder):
    """Everything in steps 1 and 2 that does not depend on the explained row."""

    cdef PathTable paths
    cdef readonly object weight, n_reaching

    def __init__(self, Forest forest, split_of_node, counts, prior, probabilities, int n_threads):
        cdef const Trees* trees = &forest.trees
        cdef Py_ssize_t tree, node, n_nodes = trees.n_nodes
        cdef Py_ssize_t size = n_nodes * trees.n_classes
        cdef Holder inputs = Holder()
        cdef const int32_t* split_of = hold_ints(inputs, split_of_node, n_nodes)
        by_node = np.zeros((n_nodes, trees.n_classes), np.int32)
        by_node[forest.node_of_leaf] = counts
        cdef int32_t[:, ::1] reached = by_node
        cdef const double* smoothed = hold_doubles(inputs, prior, trees.n_classes)
        cdef const double* fractions = hold_doubles(inputs, probabilities, size)
        cdef Step* steps = <Step*>inputs.allocate(n_nodes, sizeof(Step))
        self.weight = np.zeros((trees.n_classes, trees.n_leaves))
        cdef double[:, ::1] weights = self.weight
        cdef double* weight = &weights[0, 0]
        for tree in prange(trees.n_trees, nogil=True, schedule="dynamic", num_threads=n_threads):
            score_steps(trees, tree, split_of, &reached[0, 0], steps)
            for node in range(trees.starts[tree], trees.starts[tree + 1]):
                if split_of[node] < 0:
                    weigh_leaf(trees, tree, node, fractions, smoothed, weight)
        cdef double* base_weight = <double*>self.allocate(trees.n_classes, sizeof(double))
        weigh_votes(trees.base, trees.n_classes, 0, trees.n_classes, base_weight, 1)
        self.paths.weight, self.paths.base_weight = weight, base_weight
        self.n_reaching = by_node.sum(axis=1, dtype=np.int32)  # reference rows, per node
        cdef int32_t* segment_of = <int32_t*>inputs.allocate(n_nodes, sizeof(int32_t))
        self.store_segments(trees, split_of, steps, segment_of)

    cdef void store_segments(
        self, const Trees* trees, const int32_t* split_of, const Step* steps, int32_t* segment_of
    ) except *:
        cdef int32_t last = <int32_t>trees.n_leaves, n_segments = last + 1
        cdef Py_ssize_t node
        for node in range(trees.n_nodes):
            segment_of[node] = last
            if split_of[node] >= 0 and steps[node].depth and steps[node].depth % SEGMENT_STEPS == 0:
                segment_of[node] = n_segments
                n_segments += 1
        cdef Segment* segments = <Segment*>self.allocate(n_segments, sizeof(Segment))
        segments[last].next = last
        for node in range(trees.n_nodes):
            if split_of[node] < 0:
                store_segment(steps, node, segment_of, segments + trees.leaf_of[node])
            elif segment_of[node] != last:
                store_segment(steps, node, segment_of, segments + segment_of[node])
        self.paths.segments, self.paths.last = segments, last

    def terms(self, Py_ssize_t leaf):
        """The terms of the path to a leaf, from the root down."""
        check_range([leaf], self.paths.last, "a leaf")
        cdef const Segment* segment
        found = []
        while leaf != self.paths.last:
            segment = self.paths.segments + leaf
            found += [segment.term[i] for i in range(segment.size)]
            leaf = segment.next
        return found[::-1]
