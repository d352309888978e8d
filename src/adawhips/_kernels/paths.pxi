# Weighing every path, once in `fit`.


cdef class WeighedPaths(Holder):
    """Everything in steps 1 and 2 that does not depend on the explained row."""

    cdef Paths paths
    cdef readonly object weight

    def __init__(self, Forest forest, split_of_node, counts, prior, probabilities, int n_threads):
        cdef const Trees* trees = &forest.trees
        cdef Py_ssize_t tree, node, n_nodes = trees.n_nodes, size = n_nodes * trees.n_classes
        cdef Holder inputs = Holder()
        cdef int32_t* split_of = <int32_t*>inputs.hold(split_of_node, np.int32, n_nodes)
        by_node = np.zeros((n_nodes, trees.n_classes), np.int32)
        by_node[forest.node_of_leaf] = counts
        cdef int32_t* reached = <int32_t*>inputs.hold(by_node, np.int32, size)
        cdef double* smoothed = <double*>inputs.hold(prior, np.float64, trees.n_classes)
        cdef double* fractions = <double*>inputs.hold(probabilities, np.float64, size)
        cdef Step* steps = <Step*>inputs.new(np.uint8, n_nodes * sizeof(Step))
        self.weight = np.zeros((trees.n_classes, trees.n_leaves))
        cdef double* weight = <double*>self.hold(self.weight, np.float64, -1)
        for tree in prange(trees.n_trees, nogil=True, schedule="dynamic", num_threads=n_threads):
            score_steps(trees, tree, split_of, reached, steps)
            for node in range(trees.starts[tree], trees.starts[tree + 1]):
                if split_of[node] < 0:
                    weigh_leaf(trees, tree, node, fractions, smoothed, weight)
        self.paths.weight = weight
        self.lay_legs(trees, split_of, steps, <int32_t*>inputs.new(np.int32, n_nodes))

    cdef void lay_legs(
        self, const Trees* trees, const int32_t* split_of, const Step* steps, int32_t* leg_of
    ) except *:
        cdef int32_t last = <int32_t>trees.n_leaves, n_legs = last + 1
        cdef Py_ssize_t node
        for node in range(trees.n_nodes):
            leg_of[node] = last
            if split_of[node] >= 0 and steps[node].depth and steps[node].depth % LEG == 0:
                leg_of[node] = n_legs
                n_legs += 1
        cdef size_t start = <size_t>self.new(np.uint8, (<Py_ssize_t>n_legs + 1) * sizeof(Leg))
        cdef Leg* legs = <Leg*>(start + (-start & 63))
        legs[last].next = last
        for node in range(trees.n_nodes):
            if split_of[node] < 0:
                lay_leg(steps, node, leg_of, legs + trees.leaf_of[node])
            elif leg_of[node] != last:
                lay_leg(steps, node, leg_of, legs + leg_of[node])
        self.paths.legs, self.paths.last = legs, last

    def terms(self, Py_ssize_t leaf):
        """The terms of the path to a leaf, from the root down."""
        check_range([leaf], self.paths.last, "a leaf")
        found = []
        while leaf != self.paths.last:
            found += [self.paths.legs[leaf].term[i] for i in range(self.paths.legs[leaf].size)]
            leaf = self.paths.legs[leaf].next
        return found[::-1]
