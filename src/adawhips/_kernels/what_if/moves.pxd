# The two kinds of move: one lever to any of its bins, and a leap to another leaf of one tree.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .scores cimport copy_bins, wanted_margin, run_of, walk_path
from .types cimport BinNode, BinTrees, Run, ChangeSearch, BinRange


cdef enum:
    DEEPEST_LEAP = 256  # levels of a tree; each takes a frame on the thread's stack

cdef struct Move:
    int32_t lever, bin  # `lever` is -1 if there is no such move

cdef struct Moves:
    Move finish  # the cheapest that gives an answer
    double bound  # that answer's cost; until there is one, the cost to beat
    Move advance  # of the others, the one that gains most for its cost
    double merit  # its gain for each unit of cost
    double advance_cost  # of the point that it leads to


cdef inline void scan_lever(
    ChangeSearch* search, int32_t lever, int32_t direction, double margin, Moves* moves,
    bint one_score,
) noexcept nogil:
    """Try the bins on one side of the point. `one_score` is a constant, for the compiler."""
    cdef Py_ssize_t k, n_scores = search.trees.n_scores
    cdef int32_t now = search.at.bins[lever], bin = now
    cdef int32_t end = search.windows[lever].last if direction > 0 else search.windows[lever].first
    cdef int32_t own = search.own[lever]
    cdef double others = search.at.cost - search.costs[now], appeal = search.appeal[lever]
    cdef double cost, extra, reached = margin, record = -INFINITY
    cdef double sign = direction * (-1.0 if search.label else 1.0)
    cdef Py_ssize_t spare = search.max_changes - search.at.n_changes + search.n_columns[now]
    cdef const double* steps = search.steps + (direction < 0) * n_scores
    cdef bint is_ordered = search.is_ordered[lever]
    if not one_score:
        memcpy(search.trial_scores, search.scores, n_scores * sizeof(double))
    while bin != end:
        bin += direction
        if one_score:
            reached += sign * steps[bin]
        else:
            for k in range(n_scores):
                search.trial_scores[k] += direction * steps[bin * n_scores + k]
            reached = wanted_margin(search, search.trial_scores)
        if reached <= record or search.n_columns[bin] > spare:
            continue
        cost = others + search.costs[bin]
        if is_ordered and (bin - own) * direction >= 0 and cost < INFINITY:
            if cost >= moves.bound:
                break
            record = reached  # from here on costs only grow, so a bin must gain more to matter
        if cost >= moves.bound:
            continue
        if reached > search.needed:
            moves.finish, moves.bound = Move(lever, bin), cost
        elif reached > margin:
            extra = max(cost - search.at.cost, 0.0) + search.toll
            if (reached - margin) * appeal > moves.merit * extra:
                moves.advance, moves.advance_cost = Move(lever, bin), cost
                moves.merit = (reached - margin) * appeal / extra
    search.work += (bin - now) * direction * n_scores + 1


cdef inline Moves scan_moves(ChangeSearch* search, double bound) noexcept nogil:
    """The best moves of one lever among those that leave the cost below `bound`."""
    cdef Moves moves = Moves(Move(-1, 0), bound, Move(-1, 0), 0.0, 0.0)
    cdef double margin = wanted_margin(search, search.scores)
    cdef bint is_answer = margin > search.needed
    cdef int32_t lever, direction
    for lever in range(search.trees.n_levers):
        if search.windows[lever].first == search.windows[lever].last or not search.appeal[lever]:
            continue
        if is_answer and search.at.bins[lever] == search.own[lever]:  # nothing to save here
            continue
        for direction in range(-1, 2, 2):
            if search.trees.n_scores == 1:
                scan_lever(search, lever, direction, margin, &moves, True)
            else:
                scan_lever(search, lever, direction, margin, &moves, False)
    return moves


cdef inline int32_t cheapest_bin(ChangeSearch* search, int32_t lever, BinRange bins) noexcept nogil:
    cdef int32_t bin, own = search.own[lever], best = bins.first
    if bins.first <= own <= bins.last:
        return own
    if not search.is_ordered[lever]:
        search.work += bins.last - bins.first
        for bin in range(bins.first + 1, bins.last + 1):
            if search.costs[bin] < search.costs[best]:
                best = bin
    elif own < bins.first:
        while best < bins.last and search.costs[best] == INFINITY:
            best += 1
    else:
        best = bins.last
        while best > bins.first and search.costs[best] == INFINITY:
            best -= 1
    return best


cdef inline int32_t cheapest_across(
    ChangeSearch* search, const BinNode* node, bint side, BinRange box
) noexcept nogil:
    """The cheapest bin of the box that the node does not send to `side`, or -1."""
    cdef int32_t bin, first = box.first, best = -1
    cdef Run run
    while first <= box.last:
        run = run_of(search.trees, node, first)
        run.last = min(run.last, box.last)
        if run.side != side:
            bin = cheapest_bin(search, node.lever, BinRange(first, run.last))
            if best < 0 or search.costs[bin] < search.costs[best]:
                best = bin
        first = run.last + 1
    return best


cdef struct Leap:
    Py_ssize_t tree
    const double* here  # the values of the leaf that the point is in
    double margin, bound


cdef inline void rate_leaf(
    ChangeSearch* search, const Leap* leap, int32_t leaf, double cost
) noexcept nogil:
    cdef const BinTrees* trees = search.trees
    cdef double* scores = search.trial_scores + trees.first_score[leap.tree]
    cdef double gain, merit
    cdef Py_ssize_t k
    for k in range(trees.n_scores):
        search.trial_scores[k] = search.scores[k]
    for k in range(trees.width):
        scores[k] += trees.values[leaf * trees.width + k] - leap.here[k]
    gain = wanted_margin(search, search.trial_scores) - leap.margin
    if leap.margin <= search.needed < leap.margin + gain:  # more than enough is no better
        gain = 2 * (search.needed - leap.margin) + trees.tie_band
    merit = gain / (max(cost - search.at.cost, 0.0) + search.toll)
    if merit > search.leap_merit:
        search.leap_merit = merit
        copy_bins(search, search.leap, search.next)


cdef inline void visit(
    ChangeSearch* search, const Leap* leap, int32_t at, double cost, Py_ssize_t n_changes, int depth
) noexcept nogil:
    """Rate the leaves under a node. `next` is the cheapest point found that reaches the node."""
    search.work += 4
    if at < 0:
        rate_leaf(search, leap, ~at, cost)
        return
    if depth == DEEPEST_LEAP:
        return
    cdef const BinNode* node = search.trees.nodes + at
    cdef int32_t lever = node.lever, now = search.next[lever]
    cdef BinRange box = search.boxes[lever]
    cdef Run run = run_of(search.trees, node, now)
    cdef int32_t bin = cheapest_across(search, node, run.side, box)
    search.boxes[lever] = BinRange(max(box.first, run.first), min(box.last, run.last))
    visit(search, leap, node.child[run.side], cost, n_changes, depth + 1)
    if bin >= 0:
        cost += search.costs[bin] - search.costs[now]
        n_changes += search.n_columns[bin] - search.n_columns[now]
        if cost < leap.bound and n_changes <= search.max_changes:
            run = run_of(search.trees, node, bin)
            search.boxes[lever] = BinRange(max(box.first, run.first), min(box.last, run.last))
            search.next[lever] = bin
            visit(search, leap, node.child[run.side], cost, n_changes, depth + 1)
            search.next[lever] = now
    search.boxes[lever] = box


cdef inline bint find_leap(
    ChangeSearch* search, Py_ssize_t first_tree, Py_ssize_t n_trees, double bound
) noexcept nogil:
    """Put in `leap` the point that enters the best leaf, for its cost, of some trees.

    A leaf may need several levers to move at once, none of which gains anything alone.
    """
    cdef Leap leap = Leap(0, NULL, wanted_margin(search, search.scores), bound)
    cdef Py_ssize_t i
    search.leap_merit = 0.0
    copy_bins(search, search.next, search.at.bins)
    for i in range(n_trees):
        leap.tree = (first_tree + i) % search.trees.n_trees
        walk_path(search, leap.tree, &leap.here)
        visit(search, &leap, search.trees.roots[leap.tree], search.at.cost, search.at.n_changes, 0)
    return search.leap_merit > 0
