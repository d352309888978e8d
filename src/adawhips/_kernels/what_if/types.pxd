# What the what-if kernels share.
#
# A *lever* is what can be changed as one: a column, or a group of dummy columns. Its values fall
# into *bins*, within which no tree tells them apart. Bins are numbered across all levers, and the
# last bin of each lever holds its gaps. A *point* is a bin for each lever.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef enum:  # Lever.kind
    NUMBERS = 0  # a bin for each stretch between two cuts
    LEVELS = 1  # a bin for each known level, and one for all others
    DUMMIES = 2  # a bin for each column, and one for a row of zeros

cdef enum:  # what became of a row
    NOT_FOUND = 0
    FOUND = 1
    FOUND_NEAR_TIE = 2  # without one of its changes the scores are too close to call

cdef struct Lever:
    double scale  # one over the column's range
    double marker  # a number that counts as a gap, or NaN
    double middle  # the value to stay near when filling a gap
    int32_t kind, column, first_bin, gap_bin
    int32_t may_rise, may_fall
    int32_t is_continuous  # the column has no resolution

cdef struct Bin:
    double key  # NUMBERS: the cut at its upper end. LEVELS: the level's place in their order.
    # The least and the greatest value that an answer may have here, or NaN if there is none.
    # DUMMIES: `low` is NaN if the column may not turn on, and `high` if it may not turn off.
    double low, high
    int32_t column  # DUMMIES: the column that is on, or -1

# Bins that lie side by side, and that a node sends the same way.
cdef struct Run:
    int32_t first, last, side

# An inner node. Bins first to first + span go to child[1] and all others to child[0], unless
# `runs` is at least 0: then bin b lies in the run at runs + b - first. Leaf i is written ~i.
cdef struct BinNode:
    int32_t lever, first, runs
    uint32_t span
    int32_t child[2]

# The trees over bins. With two classes there is one score, the lead of the second. Values are
# multiples of one power of two, so that sums are exact and adding a tree can be undone.
cdef struct BinTrees:
    Py_ssize_t n_trees, n_levers, n_bins, n_scores, width, depth
    double tie_band
    const int32_t* roots
    const BinNode* nodes
    const Run* runs
    const double* values  # per leaf, `width` of them
    const int32_t* first_score  # per tree, the first score that it adds to
    const double* base
    # Per bin, the range of `cutting_trees` that have a cut just below it. The nodes of LEVELS and
    # DUMMIES count at any bin of their lever.
    const int32_t* first_cutting
    const int32_t* cutting_trees

# A point, its distance from the row, and the number of columns in which they differ.
cdef struct Point:
    int32_t* bins
    double cost
    Py_ssize_t n_changes

# Some bins of a lever, from first to last.
cdef struct BinRange:
    int32_t first, last

# One thread's search for one row.
cdef struct ChangeSearch:
    const BinTrees* trees
    const Lever* levers
    const Bin* bins
    Py_ssize_t max_changes

    # The question. An answer has a margin above `needed`.
    int32_t label, wanted  # `wanted` is -1 if any other class will do
    double needed
    int32_t* own  # the row's point
    double* costs  # per bin; infinite where the limits forbid it
    uint8_t* n_columns  # per bin, the columns that change
    uint8_t* is_ordered  # per lever: whether costs grow on each side of the row's bin
    BinRange* windows  # per lever, the bins that an answer better than the best might use

    # Where the search stands. steps[b] is what the scores gain from bin b - 1 to bin b while all
    # other levers stay; it is kept true inside the windows.
    Point at
    double* scores
    double* steps

    # The present attempt.
    int32_t aim  # the one other class that it tries for, or -1
    double* appeal  # per lever, a factor on its gains; 0 bans it
    double toll  # added to the cost of each move, so that a larger toll favours longer moves
    Point found, best
    uint64_t random
    int64_t work

    # Scratch.
    int32_t* next  # a point
    int32_t* leap  # a point
    double leap_merit
    BinRange* boxes  # equal to `windows` between uses
    int32_t* path
    int32_t* stale
    uint8_t* is_stale  # all 0 between uses
    double* trial_scores
