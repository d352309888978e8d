# The trees, and walking rows down them.


cdef inline Py_ssize_t block_size(Py_ssize_t n_rows, int n_threads) noexcept nogil:
    return max(1, min(<Py_ssize_t>BLOCK, (n_rows + n_threads - 1) // n_threads))


cdef inline void label_block(
    const Trees* trees, const Matrix* X, Py_ssize_t start, Py_ssize_t n_rows, Work* work,
    int32_t* leaves, int32_t* labels, int32_t* doubtful, double* scores,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        doubtful[i] = read_row(trees, X, start + i, work.rows + i * trees.n_columns)
        read_inputs(trees, work.rows + i * trees.n_columns, work.input_values + i)
    walk(trees, n_rows, leaves, work)
    for i in range(n_rows):
        labels[i] = decide(
            trees, leaves + i * trees.n_trees, scores + i * trees.n_classes, doubtful + i
        )


cdef class Forest(Holder):
    """The kernels' view of a checked `Ensemble` and of its `NodeInputs`."""

    cdef Trees trees
    cdef list pool
    cdef readonly Py_ssize_t total_depth
    cdef readonly object node_of_leaf

    def __init__(self, ensemble, inputs):
        cdef Trees* trees = &self.trees
        cdef Py_ssize_t n_nodes = len(ensemble.cut), n_columns = len(ensemble.columns)
        trees.n_trees, trees.n_nodes = len(ensemble.tree_class), n_nodes
        trees.n_classes, trees.width = len(ensemble.base), ensemble.values.shape[1]
        trees.n_columns, trees.n_inputs = n_columns, len(inputs.records)
        trees.tie_band = ensemble.tie_band
        trees.starts = hold_ints(self, ensemble.starts, trees.n_trees + 1)
        trees.tree_class = hold_ints(self, ensemble.tree_class, trees.n_trees)
        trees.children = hold_ints(self, ensemble.children, 2 * n_nodes)
        trees.cut = hold_doubles(self, ensemble.cut, n_nodes)
        trees.base = hold_doubles(self, ensemble.base, trees.n_classes)
        trees.input_of = hold_ints(self, inputs.of_node, n_nodes)
        trees.inputs = hold[NodeInput](self, inputs.records, trees.n_inputs)
        trees.goes_right = hold_bytes(self, inputs.goes_right, -1)
        trees.lowest = hold_doubles(self, inputs.lowest, n_columns)
        trees.highest = hold_doubles(self, inputs.highest, n_columns)
        trees.marker = hold_doubles(self, inputs.marker, n_columns)
        trees.missing_ok = hold_bytes(self, inputs.missing_ok, n_columns)
        self.measure_depths()
        self.number_leaves(ensemble)
        self.note_columns_read(ensemble.feature)
        self.pool = []

    cdef void number_leaves(self, ensemble) except *:
        cdef Trees* trees = &self.trees
        sizes = np.diff(ensemble.starts)
        first_leaf = np.append(0, np.cumsum((sizes + 1) // 2)).astype(np.int32)
        leaf_of = self.leaf_spans()[0] + np.repeat(first_leaf[:trees.n_trees], sizes)
        nodes = np.flatnonzero(ensemble.feature < 0)
        trees.n_leaves, self.node_of_leaf = len(nodes), np.empty(len(nodes), np.int32)
        self.node_of_leaf[leaf_of[nodes]] = nodes
        trees.first_leaf = hold_ints(self, first_leaf, trees.n_trees + 1)
        trees.leaf_of = hold_ints(self, leaf_of, trees.n_nodes)
        values = ensemble.values.take(self.node_of_leaf, axis=0)
        trees.values = hold_doubles(self, values, trees.n_leaves * trees.width)
        if trees.n_classes == 2:
            if trees.width == 2:
                lead = values[:, 1] - values[:, 0]
            else:
                lead = values[:, 0] * np.repeat(2 * ensemble.tree_class - 1, np.diff(first_leaf))
            trees.lead = hold_doubles(self, lead, trees.n_leaves)

    cdef void note_columns_read(self, const int32_t[::1] feature) except *:
        cdef const int32_t* children = self.trees.children
        cdef uint64_t[::1] read = np.zeros(self.trees.n_nodes, np.uint64)
        cdef Py_ssize_t node
        for node in range(self.trees.n_nodes):
            if feature[node] >= 0:
                read[children[2 * node]] = read[node] | (<uint64_t>1) << (feature[node] & 63)
                read[children[2 * node + 1]] = read[children[2 * node]]
        self.trees.columns_read = hold_words(self, np.take(read, self.node_of_leaf), -1)

    cdef void measure_depths(self) except *:
        cdef Trees* trees = &self.trees
        cdef int32_t* depth = <int32_t*>self.allocate(trees.n_trees, sizeof(int32_t))
        cdef int32_t[::1] level = np.zeros(trees.n_nodes, np.int32)
        cdef Py_ssize_t tree, node
        for tree in range(trees.n_trees):
            for node in range(trees.starts[tree], trees.starts[tree + 1]):
                if trees.children[2 * node] != node:
                    level[trees.children[2 * node]] = level[node] + 1
                    level[trees.children[2 * node + 1]] = level[node] + 1
                    depth[tree] = max(depth[tree], level[node] + 1)
            self.total_depth += depth[tree]
        trees.depth = depth

    def leaf_spans(self):
        """Per node, the place of its first leaf among its tree's, left to right, and how many."""
        cdef const int32_t* children = self.trees.children
        cdef Py_ssize_t node, left, n_nodes = self.trees.n_nodes
        cdef int32_t[::1] first = np.zeros(n_nodes, np.int32), size = np.ones(n_nodes, np.int32)
        for node in range(n_nodes - 1, -1, -1):
            if children[2 * node] != node:
                size[node] = size[children[2 * node]] + size[children[2 * node + 1]]
        for node in range(n_nodes):
            if (left := children[2 * node]) != node:
                first[left], first[children[2 * node + 1]] = first[node], first[node] + size[left]
        return np.asarray(first), np.asarray(size)

    def use_sweep(self, node_input, first_cut, cuts, nodes):
        """Walk by the arrays of `_models.sweep`."""
        self.pool = []
        self.trees.sweep = Sweep(
            len(node_input),
            hold_ints(self, node_input, -1),
            hold_ints(self, first_cut, len(node_input) + 1),
            hold_doubles(self, cuts, -1),
            hold[SweepNode](self, nodes, self.trees.n_nodes - self.trees.n_leaves),
        )

    def walk(self, X, int n_threads, bint with_leaves=False):
        """Each row's class, whether it is doubtful, its scores, and on request its leaves."""
        cdef Matrix matrix = as_matrix(X, self.trees.n_columns)
        cdef Py_ssize_t start, n = matrix.n_rows, size = block_size(n, n_threads)
        cdef int32_t[::1] labels = np.empty(n, np.int32), doubtful = np.empty(n, np.int32)
        cdef double[:, ::1] scores = np.empty((n, self.trees.n_classes))
        cdef int32_t[:, ::1] leaves = np.empty((n * with_leaves, self.trees.n_trees), np.int32)
        cdef Team team = Team(self.pool, lambda: Workspace(self, 0), n_threads)
        cdef Work* work
        for start in prange(0, n, size, nogil=True, schedule="dynamic", num_threads=n_threads):
            work = team.works[threadid()]
            label_block(
                &self.trees, &matrix, start, min(size, n - start), work,
                &leaves[start, 0] if with_leaves else work.leaves, &labels[start], &doubtful[start],
                &scores[start, 0],
            )
        team.release()
        return np.asarray(labels), np.asarray(doubtful) != 0, np.asarray(scores), np.asarray(leaves)

    def count_leaves(
        self, const int32_t[:, ::1] leaves, const int32_t[::1] labels, int32_t[:, ::1] counts
    ):
        """Add rows to the class counts, per leaf, of the leaves that `walk` found for them."""
        cdef Py_ssize_t i, tree
        check_range(labels, counts.shape[1], "labels")
        check_range(leaves, counts.shape[0], "leaves")
        with nogil:
            for i in range(min(leaves.shape[0], labels.shape[0])):
                for tree in range(leaves.shape[1]):
                    counts[leaves[i, tree], labels[i]] += 1
