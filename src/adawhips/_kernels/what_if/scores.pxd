# The scores of a point and of every point that differs from it in one lever, kept up to date as
# the point moves. Only the trees that have a cut between the old bin and the new are walked again.

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memcpy, memset

from .types cimport NUMBERS, BinNode, BinTrees, Lever, Point, Run, ChangeSearch, BinRange


cdef inline bint side_of(const BinTrees* trees, const BinNode* node, int32_t bin) noexcept nogil:
    if node.runs >= 0:
        return trees.runs[node.runs + bin - node.first].side
    return <uint32_t>(bin - node.first) <= node.span


cdef inline Run run_of(const BinTrees* trees, const BinNode* node, int32_t bin) noexcept nogil:
    cdef int32_t last = node.first + <int32_t>node.span
    if node.runs >= 0:
        return trees.runs[node.runs + bin - node.first]
    if bin < node.first:
        return Run(0, node.first - 1, 0)
    return Run(node.first, last, 1) if bin <= last else Run(last + 1, INT32_MAX, 0)


cdef inline double wanted_margin(const ChangeSearch* search, const double* scores) noexcept nogil:
    """By how much these scores give the decision that is sought."""
    cdef Py_ssize_t k, apart = search.label if search.wanted < 0 else search.wanted
    cdef double rival = -INFINITY
    if search.trees.n_scores == 1:
        return -scores[0] if search.label else scores[0]
    if search.aim >= 0:
        return scores[search.aim] - scores[search.label]
    for k in range(search.trees.n_scores):
        if k != apart and scores[k] > rival:
            rival = scores[k]
    return rival - scores[apart] if search.wanted < 0 else scores[apart] - rival


cdef inline void add_steps(
    ChangeSearch* search, Py_ssize_t tree, int32_t start, BinRange bins, const double* here,
    double sign,
) noexcept nogil:
    """Add what a tree gains over its leaf `here` if the lever of node `start` takes these bins."""
    cdef const BinTrees* trees = search.trees
    cdef const BinNode* node
    cdef const double* there
    cdef double* steps = search.steps + trees.first_score[tree]
    cdef int32_t at, last, bin = bins.first, lever = trees.nodes[start].lever
    cdef Py_ssize_t k, work = 0
    cdef double gain
    cdef Run run
    while bin <= bins.last:
        at, last = start, bins.last
        while at >= 0:
            node = trees.nodes + at
            work += 1
            if node.lever == lever:
                run = run_of(trees, node, bin)
                at, last = node.child[run.side], min(last, run.last)
            else:
                at = node.child[side_of(trees, node, search.at.bins[node.lever])]
        if trees.n_scores == 1:
            gain = sign * (trees.values[~at] - here[0])
            steps[bin] += gain
            steps[last + 1] -= gain
        else:
            there = trees.values + ~at * trees.width
            for k in range(trees.width):
                gain = sign * (there[k] - here[k])
                steps[bin * trees.n_scores + k] += gain
                steps[(last + 1) * trees.n_scores + k] -= gain
        bin = last + 1
    search.work += work


cdef inline Py_ssize_t walk_path(
    ChangeSearch* search, Py_ssize_t tree, const double** leaf
) noexcept nogil:
    """Write the nodes that the point passes to `path`, and return how many they are."""
    cdef const BinTrees* trees = search.trees
    cdef const BinNode* node
    cdef int32_t at = trees.roots[tree]
    cdef Py_ssize_t depth = 0
    while at >= 0:
        node = trees.nodes + at
        search.path[depth] = at
        depth += 1
        at = node.child[side_of(trees, node, search.at.bins[node.lever])]
    leaf[0] = trees.values + ~at * trees.width
    search.work += depth + 1
    return depth


cdef inline void add_tree(ChangeSearch* search, Py_ssize_t tree, double sign) noexcept nogil:
    """Add a tree to the scores and the steps; with a sign of -1, take it out."""
    cdef const BinTrees* trees = search.trees
    cdef const BinNode* node
    cdef const double* here
    cdef Py_ssize_t i, depth = walk_path(search, tree, &here)
    cdef BinRange* box
    cdef Run run
    for i in range(trees.width):
        search.scores[trees.first_score[tree] + i] += sign * here[i]
    for i in range(depth):  # each node parts some of its lever's bins from the path
        node = trees.nodes + search.path[i]
        box, run = search.boxes + node.lever, run_of(trees, node, search.at.bins[node.lever])
        if run.first > box.first:
            add_steps(search, tree, search.path[i], BinRange(box.first, run.first - 1), here, sign)
            box.first = run.first
        if run.last < box.last:
            add_steps(search, tree, search.path[i], BinRange(run.last + 1, box.last), here, sign)
            box.last = run.last
    for i in range(depth):
        node = trees.nodes + search.path[i]
        search.boxes[node.lever] = search.windows[node.lever]


cdef inline void copy_bins(
    const ChangeSearch* search, int32_t* to, const int32_t* bins
) noexcept nogil:
    memcpy(to, bins, search.trees.n_levers * sizeof(int32_t))


cdef inline void set_point(
    const ChangeSearch* search, Point* point, const int32_t* bins
) noexcept nogil:
    cdef Py_ssize_t lever
    point.cost, point.n_changes = 0.0, 0
    for lever in range(search.trees.n_levers):
        point.bins[lever] = bins[lever]
        point.cost += search.costs[bins[lever]]
        point.n_changes += search.n_columns[bins[lever]]


cdef inline void start_at(ChangeSearch* search, const int32_t* bins) noexcept nogil:
    """Work out the scores and the steps of a point afresh."""
    cdef const BinTrees* trees = search.trees
    cdef Py_ssize_t i, size
    set_point(search, &search.at, bins)
    memcpy(search.scores, trees.base, trees.n_scores * sizeof(double))
    for i in range(trees.n_levers):
        size = (search.windows[i].last + 1 - search.windows[i].first) * trees.n_scores
        memset(search.steps + search.windows[i].first * trees.n_scores, 0, size * sizeof(double))
    for i in range(trees.n_trees):
        add_tree(search, i, 1.0)


cdef inline Py_ssize_t list_stale_trees(ChangeSearch* search, const int32_t* bins) noexcept nogil:
    """List the trees with a node that parts the point from `bins`, but stop past half of all."""
    cdef const BinTrees* trees = search.trees
    cdef const Lever* lever
    cdef Py_ssize_t at, i, tree, first, last, n_stale = 0
    for at in range(trees.n_levers):
        if bins[at] == search.at.bins[at]:
            continue
        lever = search.levers + at
        first, last = min(bins[at], search.at.bins[at]) + 1, max(bins[at], search.at.bins[at])
        if lever.kind != NUMBERS or last == lever.gap_bin:
            first, last = lever.first_bin, lever.gap_bin
        for i in range(trees.first_cutting[first], trees.first_cutting[last + 1]):
            tree = trees.cutting_trees[i]
            search.stale[n_stale] = tree
            n_stale += 1 - search.is_stale[tree]
            search.is_stale[tree] = 1
            if 2 * n_stale > trees.n_trees:
                return n_stale
    return n_stale


cdef inline void move_to(ChangeSearch* search, const int32_t* bins) noexcept nogil:
    """Move the point to `bins`, which must lie inside the windows."""
    cdef Py_ssize_t i, n_stale = list_stale_trees(search, bins)
    for i in range(n_stale):
        search.is_stale[search.stale[i]] = 0
    if 2 * n_stale > search.trees.n_trees:
        start_at(search, bins)
        return
    for i in range(n_stale):
        add_tree(search, search.stale[i], -1.0)
    set_point(search, &search.at, bins)
    for i in range(n_stale):
        add_tree(search, search.stale[i], 1.0)


cdef inline double margin_if(ChangeSearch* search, Py_ssize_t lever, int32_t bin) noexcept nogil:
    """The margin if one lever were in another bin of its window."""
    cdef Py_ssize_t b, k, n_scores = search.trees.n_scores, now = search.at.bins[lever]
    cdef double sign = 1.0 if bin > now else -1.0
    memcpy(search.trial_scores, search.scores, n_scores * sizeof(double))
    for b in range(min(now, bin) + 1, max(now, bin) + 1):
        for k in range(n_scores):
            search.trial_scores[k] += sign * search.steps[b * n_scores + k]
    return wanted_margin(search, search.trial_scores)
