# What the beam maximises, and what the book is ranked by. docs/beam.md explains each part.

from libc.math cimport fabsf, sqrt, sqrtf
from libc.stdint cimport int32_t

from .prune cimport fall_in
from .support.types cimport Bitsets, Counts, Options, Work


cdef inline double lopsided_prior() noexcept nogil:
    """From here up, a class is so common that a rule must work to say more than its prior."""
    return 0.8


# The objective for one class on one set of rows, of which only some may be real. Single precision
# is ample for it, and scores twice as many terms at a time.
cdef struct Objective:
    float target
    float worth_of_row  # that the rule covers and the model agrees on
    float error_weight  # above 1 for a lopsided prior, where a few errors undo a rule's point
    float real_share, damping  # made-up rows must not make a narrow rule look better founded
    float stability_of_all
    double prior


cdef inline Objective objective_of(
    const Bitsets* rows, Py_ssize_t n_real, const Options* options, int32_t label
) noexcept nogil:
    cdef Objective made
    cdef double n_rows = rows.n_rows + 1, n_of_class = rows.class_size[label] + 1
    made.target, made.prior = options.target_stability, n_of_class / (n_rows + 1)
    made.worth_of_row = options.coverage_weight * (1 / n_rows + 1 / n_of_class) / 3
    made.error_weight = max(1.0, (1 - lopsided_prior()) / (1 - made.prior))
    made.real_share = min(n_real / n_rows, 1.0)
    made.damping = 0.6 / made.real_share
    made.stability_of_all = weighed_stability(&made, rows.class_size[label], rows.n_rows)
    return made


cdef inline float weighed_stability(const Objective* objective, float n, float m) noexcept nogil:
    return n / (n + (m - n) * objective.error_weight + objective.damping)


cdef inline float merit_bound(
    const Objective* objective, float s, float n, float length
) noexcept nogil:
    """The merit before doubt. Stability counts threefold until it reaches the target."""
    cdef float gap = objective.target - s, cost_of_term = 0.007
    return s - (gap + fabsf(gap)) + objective.worth_of_row * n - length * cost_of_term


cdef inline float merit_of(
    const Objective* objective, float n, float m, float length
) noexcept nogil:
    cdef float s = weighed_stability(objective, n, m), one = 1, two = 2, doubt = 0.75
    cdef float standard_error = sqrtf(s * (one - s) / (m * objective.real_share + two))
    return merit_bound(objective, s, n, length) - doubt * standard_error


cdef inline float best_reachable(const Objective* objective, float n, float length) noexcept nogil:
    """At best, further terms would shed every disagreeing row and no other."""
    return merit_bound(objective, weighed_stability(objective, n, n), n, length)


cdef inline bint is_good(const Objective* objective, Counts counts) noexcept nogil:
    """Whether a rule spares a row the search, which seldom betters any but a poor one."""
    return weighed_stability(objective, counts.n, counts.m) >= 0.75 * objective.target


cdef inline bint beats_prior(const Objective* objective, Counts counts) noexcept nogil:
    """Whether a rule at least doubles the odds of its class."""
    cdef double errors = counts.m - counts.n
    return counts.n > 0 and counts.n * (1 - objective.prior) >= 2 * errors * objective.prior


cdef inline bint says_more(
    const Bitsets* rows, Counts counts, int32_t label, const Work* work
) noexcept nogil:
    """Whether a pruned draft says more than the prior does, going by the reference rows.

    Pruning spares the last term, whatever its contrast. And for a very common class, any of many
    terms may happen to miss the few other rows, so there it must do better than chance.
    """
    cdef double prior = <double>rows.class_size[label] / rows.n_rows
    cdef double gain = counts.n - counts.m * prior
    if counts.m == 0:  # nothing is known against it, and its status will say so
        return True
    if not fall_in(work.spaces, counts) > 0:
        return False
    return prior < lopsided_prior() or gain > 3 * sqrt(counts.m * prior * (1 - prior))
