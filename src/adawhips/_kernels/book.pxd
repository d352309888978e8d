# Finding each row's best rule in the book: the first whose every term lies on the row's kept paths.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from .path_weights cimport is_kept
from .support.bitset cimport lowest_bit
from .support.types cimport (
    BLOCK, MARKER, MISSING, Book, Branch, EntryState, PathTable, RuleRecord, Splits, TermRecord,
    Trees, Work,
)


cdef inline uint64_t rows_that_pass(
    const Trees* trees, int32_t node, int32_t term, Py_ssize_t n_rows, const Work* work
) noexcept nogil:
    """The rows of a block that would take this side of a node, were they to reach it."""
    cdef const double* values = work.input_values + <Py_ssize_t>trees.input_of[node] * BLOCK
    cdef double cut = trees.cut[node]
    cdef uint64_t left = 0
    cdef Py_ssize_t i
    for i in range(n_rows - 1, -1, -1):
        left = 2 * left + (values[i] <= cut)
    return ~left if term & 1 else left


cdef inline bint is_on_kept_path(
    const Book* book, int32_t entry, const int32_t* leaves, const double* weight
) noexcept nogil:
    cdef const Branch* branch
    cdef int64_t i
    cdef int32_t leaf
    for i in range(book.first_branch[entry], book.first_branch[entry + 1]):
        branch = book.branches + i
        leaf = leaves[branch.tree]
        if <uint32_t>(leaf - branch.first_leaf) < <uint32_t>branch.n_leaves:
            if is_kept(weight[leaf]):
                return True
    return book.first_branch[entry] == book.first_branch[entry + 1]  # a term that asks for no path


cdef inline bint is_barred(
    const Trees* trees, const Splits* splits, const TermRecord* record, const double* row
) noexcept nogil:
    """Whether a term passes the row's gap or marker, and the condition that it is in does not."""
    cdef int32_t lost = splits.flags[record.term] & ~record.flags
    cdef double x = row[record.column]
    return (lost & MISSING and x != x) or (lost & MARKER and x == trees.marker[record.column])


cdef inline bint supports(
    const Trees* trees, const Splits* splits, const PathTable* paths, const Book* book,
    const RuleRecord* rule, Py_ssize_t i, Work* work,
) noexcept nogil:
    """Whether row i of the block, which has the rule's class, can take the rule."""
    cdef const double* weight = paths.weight + rule.label * trees.n_leaves
    cdef uint64_t bit = (<uint64_t>1) << i
    cdef EntryState* state
    cdef int64_t at
    for at in range(rule.start, rule.start + rule.n_records):
        state = work.entries + book.entry[at]
        if not state.confirmed & bit:
            if not is_on_kept_path(book, book.entry[at], work.leaves + i * trees.n_trees, weight):
                state.possible &= ~bit
                return False
            state.confirmed |= bit
        if is_barred(trees, splits, book.records + at, work.rows + i * trees.n_columns):
            return False
    return True


cdef inline uint64_t candidates(
    const Trees* trees, const Book* book, const RuleRecord* rule, uint64_t rows, Py_ssize_t n_rows,
    Work* work,
) noexcept nogil:
    """Those of some rows that no term of the rule has ruled out."""
    cdef EntryState* state
    cdef int64_t at
    for at in range(rule.start, rule.start + rule.n_records):
        state = work.entries + book.entry[at]
        if not state.is_set:
            state.is_set, state.possible = True, rows_that_pass(
                trees, book.node[book.entry[at]], book.records[at].term, n_rows, work
            )
        rows &= state.possible
        if not rows:
            break
    return rows


cdef inline void look_up_block(
    const Trees* trees, const Splits* splits, const PathTable* paths, const Book* book,
    const int32_t* labels, Py_ssize_t n_rows, int32_t* found, Work* work,
) noexcept nogil:
    """For each row of the block in `work`, the number of its rule, or -1."""
    cdef uint64_t waiting, trying, done = 0
    cdef Py_ssize_t i, first
    cdef int32_t rule, label
    memset(work.entries, 0, book.n_entries * sizeof(EntryState))
    for first in range(n_rows):
        if done >> first & 1:
            continue
        label, waiting = labels[first], 0
        for i in range(first, n_rows):
            waiting |= <uint64_t>(labels[i] == label) << i
        done |= waiting
        for rule in range(book.first_rule[label], book.first_rule[label + 1]):
            trying = candidates(trees, book, book.rules + rule, waiting, n_rows, work)
            while trying:
                i = lowest_bit(trying)
                trying &= trying - 1
                if supports(trees, splits, paths, book, book.rules + rule, i, work):
                    found[i] = rule
                    waiting &= ~((<uint64_t>1) << i)
            if not waiting:
                break
