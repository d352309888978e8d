# What the kernels share. Term 2 * s is the left side of split s, and 2 * s + 1 its right side.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t


cdef enum:
    LANES = 8  # rows walked side by side, so that their loads overlap
    BLOCK = 64  # rows that visit a tree while it is in the first-level cache
    SWEEP_FROM_ROWS = 12  # a sweep takes as long for a few rows as for a block
    SEGMENT_STEPS = 4  # steps in a Segment
    LONGEST = 8  # terms in a rule that the beam finds
    CACHED_NODES = 24000  # about what a second-level cache holds
    MEMO_SIZE = 262144
    MEMO_FROM_WORDS = 512  # on fewer, a pass costs no more than a lookup that misses the cache
    BUCKETS = 512  # of the partial sort

# Bits of Splits.flags and of TermRecord.flags.
cdef enum:
    RIGHT = 1  # the `>` side
    MISSING = 2  # missing values pass
    MARKER = 4  # the column's marker passes
    MARKED = 8  # the marker occurs, so the term must say what becomes of it
    CATEGORICAL = 16
    BANNED = 32  # on an excluded feature
    # Only in a TermRecord:
    CONTINUES = 64  # a further member of the condition in the record before
    UNSEEN = 128  # the explained row has a category that the model does not know
    FEW_GAPS = 256  # too few of the covered rows that have a gap in this column agree

cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows, row_stride, column_stride
    bint single

# A way of reading a column such that every node tests `value <= cut` and nothing else.
cdef struct NodeInput:
    double missing, marker  # what a node sees in their place: -inf goes left, NaN goes right
    int64_t lookup  # for a category set, where its 0 or 1 per code starts; else -1
    int32_t column, n_levels

# Small trees are swept: a block of rows meets every inner node, parents first, in vector code. A
# row's place in a tree is the first leaf under the node that it has reached, so it fits in a byte.
cdef struct SweepNode:
    int32_t scale
    int8_t rank  # of its cut on that scale, from -128
    uint8_t first, n_left  # its first leaf, and the leaves on its left

# A scale is up to 255 of one input's cuts, so that a value's bin among them also fits in a byte.
cdef struct Sweep:
    Py_ssize_t n_scales
    const int32_t* input_of  # per scale
    const int32_t* first_cut
    const double* cuts
    const SweepNode* nodes  # NULL if the ensemble has no sweep

# Leaves have numbers of their own: tree by tree, left to right.
cdef struct Trees:
    Sweep sweep
    Py_ssize_t n_trees, n_nodes, n_leaves, n_classes, n_columns, n_inputs, width
    const int32_t* first_leaf  # per tree
    const int32_t* leaf_of  # per node, the first leaf under it
    const int32_t* starts
    const int32_t* depth
    const int32_t* tree_class
    const int32_t* children
    const int32_t* input_of
    const double* cut
    const double* values  # per leaf
    const double* lead  # with two classes: per leaf, what it adds to class 1 less class 0
    const uint64_t* columns_read  # per leaf: bit (column % 64) for each column on its path
    const double* base
    double tie_band
    const NodeInput* inputs
    const uint8_t* goes_right
    const double* lowest
    const double* highest
    const double* marker
    const uint8_t* missing_ok

# One row, once it has been down the trees.
cdef struct Walked:
    const double* values
    const int32_t* leaves
    const double* scores

# The edge into a node.
cdef struct Step:
    double score  # Eq. 7
    double total  # of the scores down to here
    int32_t term, parent, depth

# A few steps of a path, going up, in one cache line. Segment i starts at leaf i. Paths share the
# segments further up, and all end at a last one that has no steps and leads to itself.
cdef struct Segment:
    double score[SEGMENT_STEPS]
    int32_t term[SEGMENT_STEPS]
    double total
    int32_t size, next

# A leaf's path is kept for a class if the sign bit of its weight is clear, so 0.0 is kept and -0.0
# is not. With the bit set, the magnitude is the weight of the leaf's vote against the class.
cdef struct PathTable:
    const Segment* segments
    const double* weight  # (classes, leaves)
    const double* base_weight  # per class: the model's intercept, as one more vote
    int32_t last

# Splits are in the order that breaks ties: column, cut, flags.
cdef struct Splits:
    Py_ssize_t n_splits
    const int32_t* column
    const uint8_t* flags  # per term
    const double* cut
    # The nearest reference or holdout value on each side, or else infinite. For a set of
    # categories, the code of the commonest one on each side.
    const double* below
    const double* above
    const double* threshold  # the short number between them
    const double* resolution  # of its column
    const double* extra_length  # what a long list of categories adds to a rule's length, in terms

# Bitsets over rows sorted by class, each class padded to whole words and all of them to a multiple
# of eight words. Only `valid` has zero padding.
cdef struct Bitsets:
    Py_ssize_t words, n_rows, n_classes, n_resamples, n_planes
    const int64_t* class_start  # in words
    const int64_t* class_size  # in rows
    const uint64_t* valid
    const uint64_t* outcomes  # per class, or NULL
    const uint64_t* planes  # per resample, the binary digits of how often each row was drawn
    # The rest is set only where the splits have masks.
    const uint64_t* masks
    const int32_t* mask_of  # per split, its left side; ~index where that is only a checkpoint
    const int64_t* extra  # per split, the range of extra_rows to add to its checkpoint
    const int32_t* extra_rows
    const int32_t* special  # per column, the masks of its missing and its marker rows, or -1

# The values of one column that some reference row comes near.
cdef struct Familiar:
    double low, high
    double hole_low, hole_high  # the values strictly between these are not
    int64_t seen  # for categories, where its 0 or 1 per code starts; else -1
    int32_t column, has_gaps

cdef struct Options:
    double target_stability, top_fraction, tolerance, coverage_weight
    Py_ssize_t max_terms
    bint beam

cdef struct Counts:
    int64_t m, n

cdef struct Key:
    uint64_t low, high

cdef struct Memo:
    Key key
    Counts counts

# The rows that pass the first n_terms terms of a rule. `room` can hold a narrower mask.
cdef struct Cover:
    Key key
    const uint64_t* mask
    uint64_t* room
    Py_ssize_t n_terms

cdef struct Weighted:
    double weight
    int32_t term

# The terms of a rule. Those that share a column and a side are members of one condition.
cdef struct Draft:
    Py_ssize_t n_members, n_conditions
    int32_t* term
    int32_t* condition

# The rows that pass one condition are `mask ^ flip`. `place` is its number before any pruning.
cdef struct Condition:
    const uint64_t* mask
    uint64_t flip
    Key key
    int32_t place

# A counterfactual space: m rows, n of them in the explained class, and its usual class or -1.
cdef struct Space:
    int32_t m, n, label

cdef struct RowRecord:
    double margin
    int32_t label, doubtful
    int32_t rule  # its RuleRecord: the book's come first, then those that were made for a row
    int32_t unfamiliar  # twice the column, plus 1 for a gap; or -1

cdef struct RuleRecord:
    double merit  # on the ranking rows; the beam's only
    int64_t start  # of its TermRecords
    int32_t n_records, label
    int32_t m, n, observed, holdout_m, holdout_n, holdout_observed, simulated_m, simulated_n
    int32_t is_good  # enough to spare a row the search
    int32_t worker  # the thread that holds its TermRecords, until they are gathered

# One for a bound, its tightest member; one for each member of a set of categories.
cdef struct TermRecord:
    double threshold
    int32_t column, flags, term
    int32_t m, n, label  # its counterfactual space

# The leaves under one side of one node.
cdef struct Branch:
    int32_t tree, first_leaf, n_leaves

# Rules that were found in `fit`, by class and then from the best down. Their distinct terms have
# numbers of their own, called entries.
cdef struct Book:
    Py_ssize_t n_rules, n_entries
    const int32_t* first_rule  # per class
    const RuleRecord* rules
    const TermRecord* records
    const int32_t* entry  # per record
    const int32_t* node  # per entry, one node that makes its split
    const int64_t* first_branch  # per entry
    const Branch* branches  # those that more rows take come first

# What is known of one entry for a block's rows, a bit a row.
cdef struct EntryState:
    uint64_t possible  # not yet ruled out
    uint64_t confirmed  # found on a kept path
    bint is_set

# One thread's scratch. Nothing in it outlives a row, but for these:
# - `sums` is clean between rows: -0.0 for every term, and +0.0 for a banned one. Adding a share
#   clears the sign bit, so the bit tells a term's first visit, and a banned term never has one.
# - `memo` is a cache. Every key holds `call`, so entries of other calls are never found.
# - `records` grows through a call, and is gathered at its end.
cdef struct Work:
    # For a block of rows:
    double* rows  # (BLOCK, columns)
    double* input_values  # (inputs, BLOCK); free for other use once the block has met the book
    int8_t* bins  # (scales, BLOCK)
    double* scores  # (BLOCK, classes)
    int32_t* leaves  # (BLOCK, trees)
    EntryState* entries
    # For Algorithm 1:
    int32_t* kept  # the leaves of the kept paths
    double support  # their weight
    double* shares
    double* sums
    int32_t* touched  # the term of each share, and then the distinct terms
    Weighted* unsorted
    Weighted* ranked
    # For the search and the pruning:
    const uint64_t** left_masks  # beside `ranked`, on the beam's rows
    Draft draft
    uint8_t* condition_flags
    Condition* conditions
    Space* spaces  # per condition
    double* moved_row
    int32_t* moved_leaves
    Memo* memo
    const Bitsets* memo_rows  # the only rows whose counts are remembered, or NULL
    int64_t call
    uint64_t* masks
    Py_ssize_t masks_size
    TermRecord* records
    Py_ssize_t n_records, records_size
    bint out_of_memory
