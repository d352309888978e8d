# The beam search: the same weighted terms, for the best balance of stability, coverage and length.

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from .merge cimport add_term, same_condition
from .merit cimport (
    Objective, beats_prior, best_reachable, merit_of, objective_of, weighed_stability,
)
from .support.bitset cimport count, count_each, flip_of, left_mask, reserve_masks, store_and
from .support.types cimport LONGEST, Bitsets, Counts, Options, Splits, Work


cdef enum:
    WIDTH = 3  # partial rules kept at each length; more where there are few terms to try
    WIDEST = 8
    CANDIDATES = 64  # the fewest ranked terms that a rule may start with, or swap in
    EXTENSIONS = 32  # how many of them a partial rule is extended with
    TRIALS = 64  # terms counted, and then scored, in one go

# A rule of some candidates, each given by its place in work.ranked.
cdef struct Partial:
    float promise  # how good a start it is for a longer rule
    double length  # its conditions, and more for long lists of categories
    Counts counts
    int32_t n_terms, n_conditions
    int32_t places[LONGEST]

cdef struct Search:
    const Bitsets* rows
    const Splits* splits
    const Options* options
    Work* work
    uint64_t* cover  # the rows of the partial rule in hand
    int32_t label
    Py_ssize_t width
    Objective objective
    Partial empty, best
    float best_merit


cdef inline void consider(Search* search, const Partial* rule) noexcept nogil:
    cdef float merit = merit_of(&search.objective, rule.counts.n, rule.counts.m, rule.length)
    if merit > search.best_merit and beats_prior(&search.objective, rule.counts):
        search.best, search.best_merit = rule[0], merit


cdef inline bint can_improve(const Search* search, const Partial* rule) noexcept nogil:
    return best_reachable(&search.objective, rule.counts.n, rule.length) > search.best_merit


cdef inline Partial extended(
    const Search* search, const Partial* rule, Py_ssize_t place
) noexcept nogil:
    """A rule with one more term, whose counts are yet to be set."""
    cdef int32_t term = search.work.ranked[place].term
    cdef Partial longer = rule[0]
    cdef bint is_new = True
    cdef Py_ssize_t i
    for i in range(rule.n_terms):
        is_new &= not same_condition(search.splits, search.work.ranked[rule.places[i]].term, term)
    longer.places[rule.n_terms] = <int32_t>place
    longer.n_terms += 1
    longer.n_conditions += is_new
    longer.length += is_new + search.splits.extra_length[term >> 1]
    return longer


cdef inline const uint64_t* cover_of(const Search* search, const Partial* rule) noexcept nogil:
    cdef const uint64_t* covered = search.rows.valid
    cdef const Work* work = search.work
    cdef Py_ssize_t i, place
    for i in range(rule.n_terms):
        place = rule.places[i]
        store_and(
            search.cover, covered, work.left_masks[place], flip_of(work.ranked[place].term),
            search.rows.words,
        )
        covered = search.cover
    return covered


cdef inline Py_ssize_t admit(
    Partial* beam, Py_ssize_t size, Py_ssize_t width, const Partial* rule
) noexcept nogil:
    """Insert by promise. Equal counts nearly always mean the same rows, reached another way."""
    cdef Py_ssize_t i
    for i in range(size):
        if beam[i].counts.m == rule.counts.m and beam[i].counts.n == rule.counts.n:
            return size
    i = min(size, width - 1)
    size = i + 1
    while i and beam[i - 1].promise < rule.promise:
        beam[i] = beam[i - 1]
        i -= 1
    beam[i] = rule[0]
    return size


cdef inline float least_promise(
    const Search* search, const Partial* beam, Py_ssize_t size
) noexcept nogil:
    """What a partial rule must better to enter the next beam, if there is one."""
    if beam == NULL:
        return INFINITY
    return beam[size - 1].promise if size == search.width else -INFINITY


# What a rule would count and score with each of some further terms.
cdef struct Trials:
    int32_t m[TRIALS]
    int32_t n[TRIALS]
    float promise[TRIALS]
    float merit[TRIALS]  # as if the term made the rule no longer, so never too low
    int32_t may_help[TRIALS]  # it raises stability, and could lead past the best rule so far


cdef inline void try_terms(
    const Search* search, const Partial* rule, const uint64_t* covered, Py_ssize_t first,
    Py_ssize_t n_terms, Trials* out,
) noexcept nogil:
    cdef const Work* work = search.work
    cdef Objective objective = search.objective
    cdef float s, length = rule.length, best = search.best_merit
    cdef float own = weighed_stability(&objective, rule.counts.n, rule.counts.m)
    if not rule.n_terms:
        own = -1
    cdef Py_ssize_t i
    cdef int32_t is_right
    count_each(search.rows, search.label, covered, work.left_masks + first, n_terms, out.m, out.n)
    for i in range(n_terms):  # the right side of a split has the rows that its left side lacks
        is_right = work.ranked[first + i].term & 1
        out.m[i] += is_right * (<int32_t>rule.counts.m - 2 * out.m[i])
        out.n[i] += is_right * (<int32_t>rule.counts.n - 2 * out.n[i])
    for i in range(n_terms):  # in the form that compilers vectorise
        s = weighed_stability(&objective, out.n[i], out.m[i])
        out.promise[i] = sqrtf(out.n[i]) * (s - objective.stability_of_all)
        out.merit[i] = merit_of(&objective, out.n[i], out.m[i], length)
        out.may_help[i] = (s > own) & (best_reachable(&objective, out.n[i], length) > best)


cdef inline Py_ssize_t extend(
    Search* search, const Partial* rule, const uint64_t* covered, Py_ssize_t n_ranked,
    Partial* beam, Py_ssize_t size,
) noexcept nogil:
    """Try each ranked term on a rule, for the best rule so far and for the next beam, if any."""
    cdef Trials trials
    cdef Partial longer
    cdef Py_ssize_t i, batch, n_terms
    cdef float least = least_promise(search, beam, size)
    for batch in range((n_ranked + TRIALS - 1) // TRIALS):
        n_terms = min(<Py_ssize_t>TRIALS, n_ranked - batch * TRIALS)
        try_terms(search, rule, covered, batch * TRIALS, n_terms, &trials)
        for i in range(n_terms):
            # One branch is all that most terms get.
            if not trials.may_help[i] & (
                (trials.merit[i] > search.best_merit) | (trials.promise[i] > least)
            ):
                continue
            longer = extended(search, rule, batch * TRIALS + i)
            longer.counts, longer.promise = Counts(m=trials.m[i], n=trials.n[i]), trials.promise[i]
            if longer.n_conditions <= search.options.max_terms:
                consider(search, &longer)
                if longer.promise > least and can_improve(search, &longer):
                    size = admit(beam, size, search.width, &longer)
                    least = least_promise(search, beam, size)
    return size


cdef inline const uint64_t* count_partial(Search* search, Partial* rule) noexcept nogil:
    cdef const uint64_t* covered = cover_of(search, rule)
    rule.counts = count(search.rows, search.label, covered, covered, 0)
    if rule.n_terms:
        consider(search, rule)
    return covered


cdef inline void polish(Search* search, Py_ssize_t n_ranked) noexcept nogil:
    """Drop or swap one term of the best rule at a time, for as long as that helps."""
    cdef Partial rest
    cdef Py_ssize_t i, turn = 0
    cdef bint swapped = False  # the last term is then the best for its place already
    cdef float before
    while search.best.n_terms > 1 and turn < search.best.n_terms - swapped:
        rest, before = search.empty, search.best_merit
        for i in range(search.best.n_terms):
            if i != turn:
                rest = extended(search, &rest, search.best.places[i])
        extend(search, &rest, count_partial(search, &rest), n_ranked, NULL, 0)
        turn += 1
        if search.best_merit > before:
            turn, swapped = 0, search.best.n_terms > rest.n_terms


cdef inline Partial draft_as_partial(const Search* search, Py_ssize_t n_ranked) noexcept nogil:
    """Those terms of work.draft that are still among the ranked."""
    cdef const Work* work = search.work
    cdef Partial rule = search.empty
    cdef Py_ssize_t member, place
    for member in range(work.draft.n_members):
        for place in range(n_ranked):
            if work.ranked[place].term == work.draft.term[member]:
                rule = extended(search, &rule, place)
    return rule


cdef inline void search_beam(
    const Bitsets* rows, Py_ssize_t n_real, const Splits* splits, const Options* options,
    int32_t label, Py_ssize_t n_ranked, Work* work,
) noexcept nogil:
    """Go on from work.draft, and leave the best rule there. `rows` may hold made-up ones."""
    cdef Partial beams[2][WIDEST]
    cdef Search search
    cdef Partial* rule
    cdef Py_ssize_t i, length, n_next, side = 0, size = 1, n_tried = n_ranked
    search.cover = reserve_masks(work, (n_ranked + 1) * rows.words)
    if search.cover == NULL:
        work.draft.n_members = work.draft.n_conditions = 0
        return
    for i in range(n_ranked):
        work.left_masks[i] = left_mask(
            rows, splits, work.ranked[i].term, search.cover + (i + 1) * rows.words
        )
    search.rows, search.splits, search.options = rows, splits, options
    search.work, search.label = work, label
    search.width = min(max(WIDTH * EXTENSIONS // max(n_ranked, 1), WIDTH), <Py_ssize_t>WIDEST)
    search.objective = objective_of(rows, n_real, options, label)
    memset(&search.empty, 0, sizeof(Partial))
    # Only a rule with a huge list of categories has less merit than this.
    search.best, search.best_merit = search.empty, -2.0
    beams[0][0] = draft_as_partial(&search, n_ranked)
    count_partial(&search, &beams[0][0])
    for length in range(beams[0][0].n_terms, LONGEST):
        n_next = 0
        for i in range(size):
            rule = &beams[side][i]
            if can_improve(&search, rule):
                n_next = extend(
                    &search, rule, cover_of(&search, rule), n_tried, beams[1 - side], n_next
                )
        side, size, n_tried = 1 - side, n_next, min(n_ranked, <Py_ssize_t>EXTENSIONS)
        if 0 < search.best.n_terms < length:  # two lengths in a row have brought nothing
            break
    polish(&search, n_ranked)
    work.draft.n_members = work.draft.n_conditions = 0
    for i in range(search.best.n_terms):
        add_term(splits, &work.draft, work.ranked[search.best.places[i]].term)


cdef inline Py_ssize_t drop_ranked(
    const Splits* splits, int32_t term, bint with_condition, Py_ssize_t n_ranked, Work* work
) noexcept nogil:
    """Take a term out of work.ranked, or all of its condition. Returns how many are left."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t other
    for i in range(n_ranked):
        work.ranked[n_left], other = work.ranked[i], work.ranked[i].term
        n_left += other != term and not (with_condition and same_condition(splits, other, term))
    return n_left
