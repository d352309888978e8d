# The search for the cheapest point with another decision.
#
# An attempt climbs: it makes the move that gains most for its cost, again and again, and notes the
# cheapest answer that was ever one move away. Later attempts start from the best answer with some
# changes undone, often after a leap. Their random choices start from the same seed for every row.
# The distances found depend little on the exact shares and factors below.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from .moves cimport Move, Moves, find_leap, scan_moves
from .rows cimport price_row, write_answer
from .scores cimport copy_bins, margin_if, move_to, set_point, start_at, wanted_margin
from .types cimport FOUND, FOUND_NEAR_TIE, NOT_FOUND, ChangeSearch, BinRange


cdef enum:
    PATIENCE = 24  # attempts in a row that find nothing better
    MOST_ATTEMPTS = 200
    # Work is nodes and bins visited. Past this allowance any answer will do, and at some
    # multiple of it the search gives up. A large model is allowed a number of scans instead.
    ALLOWANCE = 3_000_000
    SCANS_ALLOWED = 24
    ALLOWANCES_TO_FIND = 8
    LEAPS_A_CLIMB = 4
    TREES_A_LEAP = 12
    FEW_TREES = 32


cdef inline double uniform(ChangeSearch* search) noexcept nogil:
    """From 0 up to 1, by Knuth's linear congruential generator."""
    search.random = search.random * 6364136223846793005ULL + 1442695040888963407ULL
    return (search.random >> 11) / 9007199254740992.0


cdef inline Py_ssize_t random_below(ChangeSearch* search, Py_ssize_t stop) noexcept nogil:
    return <Py_ssize_t>(uniform(search) * stop)


cdef inline bint has_spent(const ChangeSearch* search, int n_allowances) noexcept nogil:
    cdef int64_t scan = search.trees.n_bins * search.trees.n_scores
    return search.work > n_allowances * max(<int64_t>ALLOWANCE, SCANS_ALLOWED * scan)


cdef inline const int32_t* after(ChangeSearch* search, Move move) noexcept nogil:
    copy_bins(search, search.next, search.at.bins)
    search.next[move.lever] = move.bin
    return search.next


cdef inline void narrow_windows(ChangeSearch* search, double bound) noexcept nogil:
    """Leave out the bins that alone cost `bound` or more. The point must not be in one."""
    cdef Py_ssize_t lever
    cdef BinRange* window
    for lever in range(search.trees.n_levers):
        window = search.windows + lever
        while window.first < search.own[lever] and search.costs[window.first] >= bound:
            window.first += 1
        while window.last > search.own[lever] and search.costs[window.last] >= bound:
            window.last -= 1
        search.boxes[lever] = window[0]


cdef inline bint leap(ChangeSearch* search, Py_ssize_t n_trees, double bound) noexcept nogil:
    """Leap in one of some trees that follow a random one. Returns whether any leaf was better."""
    cdef Py_ssize_t first = random_below(search, search.trees.n_trees)
    if not find_leap(search, first, min(n_trees, search.trees.n_trees), bound):
        return False
    move_to(search, search.leap)
    return True


cdef inline void climb(ChangeSearch* search, double bound, Py_ssize_t trees_a_leap) noexcept nogil:
    """Put in `found` the cheapest answer below `bound` that the climb passes, if there is one."""
    cdef Py_ssize_t n_leaps = 0
    cdef double lacking
    cdef Moves moves
    search.found.cost = INFINITY
    for _ in range(64 + 4 * search.trees.n_levers):
        lacking = search.needed - wanted_margin(search, search.scores)
        if lacking < 0:
            if search.at.cost < bound:
                set_point(search, &search.found, search.at.bins)
            return
        if has_spent(search, ALLOWANCES_TO_FIND):
            return
        moves = scan_moves(search, bound)
        if moves.finish.lever >= 0:
            set_point(search, &search.found, after(search, moves.finish))
            bound = moves.bound
        if moves.advance.lever < 0:
            # Among many trees, a dead end is rare and seldom worth leaving once there is an answer.
            n_leaps += 1
            if n_leaps > LEAPS_A_CLIMB or (bound < INFINITY and search.trees.n_trees > FEW_TREES):
                return
            if not leap(search, trees_a_leap, bound):
                return
        elif moves.merit * (bound - search.at.cost + search.toll) < 0.7 * lacking:
            return  # even at the best rate, what is left to spend falls well short
        elif moves.advance_cost < bound:  # else the bound fell during the scan
            move_to(search, after(search, moves.advance))


cdef inline void drop_preferences(ChangeSearch* search) noexcept nogil:
    cdef Py_ssize_t lever
    search.aim = -1
    for lever in range(search.trees.n_levers):
        search.appeal[lever] = 1.0


cdef inline void trim(ChangeSearch* search) noexcept nogil:
    """Move to `found`, and make its changes smaller, one at a time, while it stays an answer."""
    cdef Moves moves
    drop_preferences(search)
    move_to(search, search.found.bins)
    while True:  # the cost falls each time
        moves = scan_moves(search, search.at.cost * (1 - 1e-12))
        if moves.finish.lever < 0:
            return
        move_to(search, after(search, moves.finish))


cdef inline void shake(ChangeSearch* search, double bound) noexcept nogil:
    """Move to the start of a later attempt, and draw its preferences."""
    cdef Py_ssize_t lever, until_chosen, n_moved = 0, n_classes = search.trees.n_scores
    cdef bint has_answer = search.best.cost < INFINITY
    cdef bint afresh = not has_answer or uniform(search) < 0.4
    cdef double share_undone = 1.0 if afresh else uniform(search), u = uniform(search)
    search.toll = (search.best.cost if has_answer else 8.0) * (0.5 * u * u * u + 1e-3)
    if search.max_changes <= search.best.n_changes + 1:  # small moves would use up the changes
        search.toll *= 4
    search.aim = -1
    if afresh and search.wanted < 0 and n_classes > 2:
        search.aim = (search.label + 1 + random_below(search, n_classes - 1)) % n_classes

    copy_bins(search, search.next, search.best.bins)
    for lever in range(search.trees.n_levers):
        search.appeal[lever] = 0.7 + 0.6 * uniform(search)
        n_moved += search.next[lever] != search.own[lever]
    until_chosen = random_below(search, n_moved)  # one change is always undone, and often banned
    for lever in range(search.trees.n_levers):
        if search.next[lever] != search.own[lever]:
            if until_chosen == 0 or uniform(search) < share_undone:
                search.next[lever] = search.own[lever]
            if until_chosen == 0 and uniform(search) < 0.5:
                search.appeal[lever] = 0.0
            until_chosen -= 1
    move_to(search, search.next)
    if uniform(search) < 0.6:
        leap(search, 1 + random_below(search, TREES_A_LEAP // 2), bound)


cdef inline void find_best(ChangeSearch* search) noexcept nogil:
    cdef Py_ssize_t attempt, last_gain = 0
    cdef double bound = INFINITY
    search.toll, search.random, search.work = 0.02, 0, 0
    drop_preferences(search)
    narrow_windows(search, bound)
    set_point(search, &search.best, search.own)
    search.best.cost = INFINITY
    start_at(search, search.own)
    for attempt in range(MOST_ATTEMPTS):
        if attempt:
            shake(search, bound)
        climb(search, bound, TREES_A_LEAP if attempt else search.trees.n_trees)
        if search.found.cost < INFINITY:
            trim(search)
            if search.at.cost < search.best.cost:
                set_point(search, &search.best, search.at.bins)
                # An answer that costs somewhat more than the best may be trimmed to less.
                bound, last_gain = 1.2 * search.best.cost, attempt
                narrow_windows(search, bound)
        if search.max_changes == 1:  # the first scan has tried every single change
            return
        if search.best.cost == 0 or has_spent(search, ALLOWANCES_TO_FIND):
            return
        if bound < INFINITY and (attempt >= last_gain + PATIENCE or has_spent(search, 1)):
            return


cdef inline int answer_row(ChangeSearch* search, double* row) noexcept nogil:
    """Change the row into an answer, if one is found."""
    cdef Py_ssize_t lever
    price_row(search, row)
    find_best(search)
    if search.best.cost == INFINITY:
        return NOT_FOUND
    write_answer(search, row)
    drop_preferences(search)
    move_to(search, search.best.bins)
    for lever in range(search.trees.n_levers):
        if search.at.bins[lever] != search.own[lever]:
            if margin_if(search, lever, search.own[lever]) >= -search.trees.tie_band:
                return FOUND_NEAR_TIE
    return FOUND
