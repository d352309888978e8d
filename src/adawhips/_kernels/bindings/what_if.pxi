# The search for a small change that alters the decision.

from ._kernels.what_if.search cimport answer_row
from ._kernels.what_if.types cimport (
    DUMMIES, FOUND_NEAR_TIE, LEVELS, NOT_FOUND, NUMBERS, Bin, BinNode, BinRange, BinTrees,
    ChangeSearch, Lever, Run,
)


cdef dict what_if_dtypes():
    cdef Lever lever
    cdef Bin bin
    cdef Run run
    cdef BinNode node
    return {
        "LEVER": np.asarray(<Lever[:1]>&lever).dtype,
        "BIN": np.asarray(<Bin[:1]>&bin).dtype,
        "RUN": np.asarray(<Run[:1]>&run).dtype,
        "BIN_NODE": np.asarray(<BinNode[:1]>&node).dtype,
    }


DTYPES.update(what_if_dtypes())
WHAT_IF = {
    "numbers": NUMBERS, "levels": LEVELS, "dummies": DUMMIES,
    "not_found": NOT_FOUND, "near_tie": FOUND_NEAR_TIE,
}


cdef class ChangeWorkspace(Holder):
    """One thread's scratch."""

    cdef ChangeSearch search

    def __init__(self, BinForest forest):
        cdef ChangeSearch* search = &self.search
        cdef const BinTrees* trees = &forest.trees
        search.trees = trees
        search.own, search.next, search.leap = self.point(), self.point(), self.point()
        search.at.bins, search.found.bins = self.point(), self.point()
        search.best.bins = self.point()
        search.costs = <double*>self.allocate(trees.n_bins, sizeof(double))
        search.n_columns = <uint8_t*>self.allocate(trees.n_bins, sizeof(uint8_t))
        search.steps = <double*>self.allocate(trees.n_bins, trees.n_scores * sizeof(double))
        search.is_ordered = <uint8_t*>self.allocate(trees.n_levers, sizeof(uint8_t))
        search.appeal = <double*>self.allocate(trees.n_levers, sizeof(double))
        search.windows = <BinRange*>self.allocate(trees.n_levers, sizeof(BinRange))
        search.boxes = <BinRange*>self.allocate(trees.n_levers, sizeof(BinRange))
        search.scores = <double*>self.allocate(trees.n_scores, sizeof(double))
        search.trial_scores = <double*>self.allocate(trees.n_scores, sizeof(double))
        search.path = <int32_t*>self.allocate(trees.depth, sizeof(int32_t))
        search.stale = <int32_t*>self.allocate(trees.n_trees, sizeof(int32_t))
        search.is_stale = <uint8_t*>self.allocate(trees.n_trees, sizeof(uint8_t))

    cdef int32_t* point(self) except NULL:
        return <int32_t*>self.allocate(self.search.trees.n_levers, sizeof(int32_t))


cdef class BinForest(Holder):
    """The kernels' view of a `Forest` over bins, from the arrays of `whatif._bin_trees`."""

    cdef BinTrees trees
    cdef Py_ssize_t n_columns
    cdef list pool

    def __init__(self, Forest forest, arrays):
        cdef BinTrees* trees = &self.trees
        cdef const BinNode[::1] nodes = arrays.nodes
        cdef const Run[::1] runs = arrays.runs
        self.held += [nodes, runs]
        self.n_columns, self.pool = forest.trees.n_columns, []
        trees.n_trees, trees.tie_band = forest.trees.n_trees, arrays.tie_band
        trees.depth = max([forest.trees.depth[tree] for tree in range(trees.n_trees)])
        trees.n_levers, trees.n_bins = arrays.n_levers, len(arrays.first_cutting) - 1
        trees.n_scores, trees.width = len(arrays.base), arrays.values.shape[1]
        trees.nodes = &nodes[0] if len(nodes) else NULL
        trees.runs = &runs[0] if len(runs) else NULL
        trees.roots = hold_ints(self, arrays.roots, trees.n_trees)
        trees.values = hold_doubles(self, arrays.values, forest.trees.n_leaves * trees.width)
        trees.first_score = hold_ints(self, arrays.first_score, trees.n_trees)
        trees.base = hold_doubles(self, arrays.base, -1)
        trees.first_cutting = hold_ints(self, arrays.first_cutting, -1)
        trees.cutting_trees = hold_ints(self, arrays.cutting_trees, -1)

    def search(
        self, double[:, ::1] rows, const int32_t[::1] labels, int wanted, const double[::1] needed,
        const Lever[::1] levers, const Bin[::1] bins, Py_ssize_t max_changes, int n_threads,
    ):
        """Change each row, in place, until its margin is above `needed`. Returns how each fared.

        `wanted` is the class sought, or -1 for any but the row's label.
        """
        cdef Py_ssize_t i, n = rows.shape[0]
        cdef int32_t[::1] outcomes = np.zeros(n, np.int32)
        cdef ChangeWorkspace space
        cdef ChangeSearch* search
        found = (rows.shape[1], len(labels), len(needed), len(levers), len(bins))
        if found != (self.n_columns, n, n, self.trees.n_levers, self.trees.n_bins):
            raise ValueError(f"The core got arrays of sizes {found} that do not fit its trees.")
        check_range(labels, max(self.trees.n_scores, 2), "labels")
        check_range([wanted + 1], max(self.trees.n_scores, 2) + 1, "a class")
        if not self.trees.n_levers:
            return np.asarray(outcomes)
        spaces = [self.borrow() for _ in range(n_threads)]
        cdef size_t[::1] searches = np.empty(n_threads, np.uintp)
        for i, space in enumerate(spaces):
            search = &space.search
            search.levers, search.bins = &levers[0], &bins[0]
            search.wanted, search.max_changes = wanted, max_changes
            searches[i] = <size_t>search
        for i in prange(n, nogil=True, schedule="dynamic", num_threads=n_threads):
            search = <ChangeSearch*>searches[threadid()]
            search.label, search.needed = labels[i], needed[i]
            outcomes[i] = answer_row(search, &rows[i, 0])
        self.pool.extend(spaces)
        return np.asarray(outcomes)

    cdef ChangeWorkspace borrow(self):
        try:
            return self.pool.pop()
        except IndexError:
            return ChangeWorkspace(self)
