# Whether a term pushes the model toward its decision: if the row were just across the term's bound,
# the decision would lead by less. Under a monotone constraint, no wrong-way term can pass this.

from libc.math cimport INFINITY, NAN, isfinite, nextafter
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .support.types cimport CATEGORICAL, MARKED, Splits, Trees, Walked, Work
from .traverse cimport decide, read_inputs, walk_lanes


cdef enum:
    MOST_KNOWN = 16

# The terms that have been found to push, for the row in hand.
cdef struct Pushing:
    Py_ssize_t n_terms
    int32_t terms[MOST_KNOWN]


cdef inline double value_across(
    const Trees* trees, const Splits* splits, int32_t term
) noexcept nogil:
    """The nearest value that fails a term, a real one if there is any."""
    cdef Py_ssize_t split = term >> 1
    cdef double real = splits.below[split] if term & 1 else splits.above[split]
    cdef double cut = splits.cut[split]
    if isfinite(real):
        return real
    if isfinite(cut) and not splits.flags[term] & CATEGORICAL:
        return cut if term & 1 else nextafter(cut, INFINITY)
    return trees.marker[splits.column[split]] if splits.flags[term] & MARKED else NAN


cdef inline bint leads_by_less(
    const Trees* trees, int32_t label, const double* before, const double* after
) noexcept nogil:
    """Of the decision's lead over the class that is its closest rival afterwards."""
    cdef Py_ssize_t k, rival = label
    for k in range(trees.n_classes):
        if k != label and (rival == label or after[k] > after[rival]):
            rival = k
    return after[label] - after[rival] < before[label] - before[rival]


cdef inline void walk_again(
    const Trees* trees, const int32_t* leaves, Py_ssize_t column, Work* work
) noexcept nogil:
    """The leaves of work.moved_row, which differs in one column from a row with these leaves."""
    cdef Py_ssize_t tree, i, n_trees = 0
    memcpy(work.moved_leaves, leaves, trees.n_trees * sizeof(int32_t))
    read_inputs(trees, work.moved_row, work.input_values)
    for tree in range(trees.n_trees):  # listed first, since a branch here would be a guess
        work.touched[n_trees] = <int32_t>tree
        n_trees += trees.columns_read[leaves[tree]] >> (column & 63) & 1
    for i in range(n_trees):
        walk_lanes(trees, work.touched[i], work.input_values, work.moved_leaves, 1)


cdef inline Py_ssize_t first_idle_member(
    const Trees* trees, const Splits* splits, const Walked* row, int32_t label, Pushing* known,
    Work* work,
) noexcept nogil:
    """The first member of the draft that does not push toward the label, or -1."""
    cdef Py_ssize_t i, j, column
    cdef bint is_known
    cdef int32_t is_tied
    memcpy(work.moved_row, row.values, trees.n_columns * sizeof(double))
    for i in range(work.draft.n_members):
        is_known = False
        for j in range(known.n_terms):
            is_known |= known.terms[j] == work.draft.term[i]
        if is_known:
            continue
        column = splits.column[work.draft.term[i] >> 1]
        work.moved_row[column] = value_across(trees, splits, work.draft.term[i])
        walk_again(trees, row.leaves, column, work)
        work.moved_row[column] = row.values[column]
        decide(trees, work.moved_leaves, work.scores, &is_tied)
        if not leads_by_less(trees, label, row.scores, work.scores):
            return i
        if known.n_terms < MOST_KNOWN:
            known.terms[known.n_terms] = work.draft.term[i]
            known.n_terms += 1
    return -1
