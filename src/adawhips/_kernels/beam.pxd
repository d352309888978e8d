# The beam search: the same weighted terms, for the best balance of stability, coverage and length.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t

from .merge cimport add_term, count_each, new_cover, same_condition
from .merit cimport Objective, beats_prior, merit_bound, merit_of, objective_of, weighed_stability
from .support.bitset cimport reserve_masks
from .support.memo cimport empty_key, with_item
from .support.types cimport LONGEST, Bitsets, Counts, Cover, Key, Options, Splits, Weighted, Work


cdef enum:
    WIDTH = 6  # partial rules kept at each length
    CANDIDATES = 100  # the fewest ranked terms that a rule may start with, or swap in
    EXTENSIONS = 56  # how many of them a partial rule is extended with

cdef struct Partial:
    double promise  # how good a start it is for a longer rule
    double length  # its conditions, and more for long lists of categories
    Counts counts
    Key key
    int32_t n_terms, n_conditions
    int32_t terms[LONGEST]

cdef struct Search:
    const Bitsets* rows
    const Splits* splits
    const Options* options
    Work* work
    uint64_t* scratch
    int32_t label
    Objective objective
    Partial best
    double best_merit


cdef inline void consider(Search* search, const Partial* rule) noexcept nogil:
    cdef double merit = merit_of(&search.objective, rule.counts, rule.length)
    if merit > search.best_merit and beats_prior(&search.objective, rule.counts):
        search.best, search.best_merit = rule[0], merit


cdef inline bint can_improve(const Search* search, const Partial* rule) noexcept nogil:
    """At best, further terms would shed every disagreeing row and no other."""
    cdef double n = rule.counts.n, s = weighed_stability(&search.objective, n, n)
    return merit_bound(&search.objective, s, n, rule.length) > search.best_merit


cdef inline Partial extended(
    const Search* search, const Partial* rule, int32_t term
) noexcept nogil:
    cdef Partial longer = rule[0]
    cdef bint is_new = True
    cdef Py_ssize_t i
    for i in range(rule.n_terms):
        is_new &= not same_condition(search.splits, rule.terms[i], term)
    longer.terms[rule.n_terms], longer.key = term, with_item(rule.key, term)
    longer.n_terms += 1
    longer.n_conditions += is_new
    longer.length += is_new + search.splits.extra_length[term >> 1]
    return longer


cdef inline Py_ssize_t admit(Partial* beam, Py_ssize_t size, const Partial* rule) noexcept nogil:
    """Insert by promise. Equal counts nearly always mean the same rows, reached another way."""
    cdef Py_ssize_t i
    for i in range(size):
        if beam[i].counts.m == rule.counts.m and beam[i].counts.n == rule.counts.n:
            return size
    i = min(size, WIDTH - 1)
    size = i + 1
    while i and beam[i - 1].promise < rule.promise:
        beam[i] = beam[i - 1]
        i -= 1
    beam[i] = rule[0]
    return size


cdef inline Py_ssize_t extend(
    Search* search, const Partial* rule, Py_ssize_t n_ranked, Partial* beam, Py_ssize_t size
) noexcept nogil:
    """Try each ranked term on a rule, for the best rule so far and for the next beam, if any."""
    cdef const Bitsets* rows = search.rows
    cdef Work* work = search.work
    cdef Cover cover = new_cover(rows, rule.key, search.scratch)
    cdef Py_ssize_t i
    cdef Counts counts
    cdef Partial longer
    cdef double s, promise, least = INFINITY if beam == NULL else -INFINITY
    cdef const Objective* objective = &search.objective
    cdef double own = weighed_stability(objective, rule.counts.n, rule.counts.m)
    if not rule.n_terms:
        own = 0.0
    cdef double start = weighed_stability(objective, objective.prior * rows.n_rows, rows.n_rows)
    count_each(
        rows, search.splits, search.label, &cover, rule.terms, rule.n_terms, work.ranked, n_ranked,
        work.trials, search.scratch, work,
    )
    for i in range(n_ranked):
        counts = work.trials[i]
        s = weighed_stability(objective, counts.n, counts.m)
        promise = sqrt(counts.n) * (s - start)
        if size == WIDTH:
            least = beam[WIDTH - 1].promise
        # One branch, on cheap bounds, is all that most terms get.
        if not (s > own) & (
            (promise > least) | (merit_bound(objective, s, counts.n, rule.length) > search.best_merit)
        ):
            continue
        longer = extended(search, rule, work.ranked[i].term)
        longer.counts, longer.promise = counts, promise
        if longer.n_conditions <= search.options.max_terms:
            consider(search, &longer)
            if promise > least and can_improve(search, &longer):
                size = admit(beam, size, &longer)
    return size


cdef inline void polish(Search* search, const Partial* empty, Py_ssize_t n_ranked) noexcept nogil:
    """Drop or swap one term of the best rule at a time, for as long as that helps."""
    cdef Partial rest
    cdef Cover cover
    cdef Weighted last
    cdef Py_ssize_t i, turn = 0
    cdef bint swapped = False  # the last term is then the best for its place already
    cdef double before
    while search.best.n_terms > 1 and turn < search.best.n_terms - swapped:
        rest, before = empty[0], search.best_merit
        for i in range(search.best.n_terms):
            if i != turn:
                cover = new_cover(search.rows, rest.key, search.scratch)
                rest = extended(search, &rest, search.best.terms[i])
        last.term = rest.terms[rest.n_terms - 1]
        count_each(
            search.rows, search.splits, search.label, &cover, rest.terms, rest.n_terms - 1, &last,
            1, &rest.counts, search.scratch, search.work,
        )
        consider(search, &rest)
        extend(search, &rest, n_ranked, NULL, 0)
        turn += 1
        if search.best_merit > before:
            turn, swapped = 0, search.best.n_terms > rest.n_terms


cdef inline void search_beam(
    const Bitsets* rows, Py_ssize_t n_real, const Splits* splits, const Options* options,
    int32_t label, Py_ssize_t n_ranked, Work* work,
) noexcept nogil:
    """Leave the best rule found in work.draft. `rows` may hold made-up rows beside the real."""
    cdef Partial beams[2][WIDTH]
    cdef Partial empty
    cdef Search search
    cdef Partial* rule
    cdef Py_ssize_t i, side, length, n_next, size = 1, n_tried = n_ranked
    work.draft.n_members = work.draft.n_conditions = 0
    search.scratch = reserve_masks(work, 2 * rows.words)
    if search.scratch == NULL:
        return
    empty.key, empty.n_terms, empty.n_conditions = empty_key(work, label), 0, 0
    empty.length = 0.0
    empty.counts = Counts(m=rows.n_rows, n=rows.class_size[label])
    search.rows, search.splits, search.options = rows, splits, options
    search.work, search.label = work, label
    search.objective = objective_of(rows, n_real, options, label)
    search.best = beams[0][0] = empty
    search.best_merit = -2.0  # under that of any rule but one with a huge list of categories
    for length in range(LONGEST):
        side, n_next = length & 1, 0
        for i in range(size):
            rule = &beams[side][i]
            if length == 0 or can_improve(&search, rule):
                n_next = extend(&search, rule, n_tried, beams[1 - side], n_next)
        size, n_tried = n_next, min(n_ranked, EXTENSIONS)
        if 0 < search.best.n_terms < length:  # two lengths in a row have brought nothing
            break
    polish(&search, &empty, n_ranked)
    for i in range(search.best.n_terms):
        add_term(splits, &work.draft, search.best.terms[i])


cdef inline Py_ssize_t drop_ranked(
    const Splits* splits, int32_t term, Py_ssize_t n_ranked, Work* work
) noexcept nogil:
    """Take a term out of work.ranked, with all others of its condition. Returns those left."""
    cdef Py_ssize_t i, n_left = 0
    for i in range(n_ranked):
        work.ranked[n_left] = work.ranked[i]
        n_left += not same_condition(splits, work.ranked[i].term, term)
    return n_left
