# What the beam maximises, and what the book is ranked by. docs/beam.md explains each part.

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

from .prune cimport fall_in
from .support.types cimport Bitsets, Counts, Options, Work


# The objective for one class on one set of rows, of which only some may be real.
cdef struct Objective:
    double target, prior, worth_of_row, worth_of_agreeing
    double error_weight  # above 1 for a class so common that a few errors undo a rule's point
    double real_share, damping  # made-up rows must not make a narrow rule look better founded
    double term_cost, doubt, steep


cdef inline Objective objective_of(
    const Bitsets* rows, Py_ssize_t n_real, const Options* options, int32_t label
) noexcept nogil:
    cdef Objective made
    made.target = options.target_stability
    made.prior = (rows.class_size[label] + 1.0) / (rows.n_rows + rows.n_classes + 1e-9)
    made.worth_of_row = options.tune[0] * options.coverage_weight / rows.n_rows
    made.worth_of_agreeing = options.tune[1] * options.coverage_weight / (rows.class_size[label] + 1)
    made.error_weight = max(1.0, options.tune[2] / (1 - made.prior))
    made.real_share = min(<double>n_real / rows.n_rows, 1.0)
    made.damping = options.tune[3] * 2 / made.real_share
    made.term_cost, made.doubt, made.steep = options.tune[4], options.tune[5], options.tune[6]
    return made


cdef inline double weighed_stability(const Objective* objective, double n, double m) noexcept nogil:
    return n / (n + (m - n) * objective.error_weight + objective.damping)


cdef inline double merit_bound(
    const Objective* objective, double s, double n, double length
) noexcept nogil:
    """The merit before doubt. Stability counts more until it reaches the target."""
    cdef double gap = objective.target - s
    cdef double width = (objective.worth_of_row + objective.worth_of_agreeing) * n
    return s - (gap + fabs(gap)) * 0.5 * objective.steep + width - length * objective.term_cost


cdef inline double merit_of(const Objective* objective, Counts counts, double length) noexcept nogil:
    cdef double s = weighed_stability(objective, counts.n, counts.m)
    cdef double standard_error = sqrt(s * (1 - s) / (counts.m * objective.real_share + 2))
    return merit_bound(objective, s, counts.n, length) - objective.doubt * standard_error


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
    return prior < 0.8 or gain > 2 * sqrt(counts.m * prior * (1 - prior))
