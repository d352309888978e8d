# What the kernels share. Term 2 * s is the left side of split s, and 2 * s + 1 its right side.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t


cdef enum:
    LANES = 8  # rows walked side by side, so that their loads overlap
    BLOCK = 64  # rows that visit a tree while it is in the first-level cache
    SWEEP_FROM_ROWS = 12  # a sweep takes as long for a few rows as for a block
    SEGMENT_STEPS = 4  # steps in a Segment
    LONGEST = 6  # terms in a rule that the beam finds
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
    CONTINUES = 64  # a further member of the condition in the record before

cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows, row_stride, column_stride
    bint single

# A way of reading a column such that every node tests `value <= cut` and nothing else.
cdef struct NodeInput:
    double missing, marker  # stand-ins: -inf goes left, NaN goes right
    int64_t lookup  # for a category set, where its 0 or 1 per code starts; else -1
    int32_t column, n_levels

# Small trees are swept: a block of rows meets every inner node, parents first, in vector code. A
# row's place in a tree is the first leaf under the node that it has reached, so it fits in a byte.
cdef struct SweepNode:
    int32_t scale
    int8_t rank  # of its cut on that scale, from -128
    uint8_t first, n_left  # its first leaf, and the leaves on its left

# A scale is up to 255 of one node_input's cuts, so that a value's bin among them also fits in a byte.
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
    const double* base
    double tie_band
    const NodeInput* inputs
    const uint8_t* goes_right
    const double* lowest
    const double* highest
    const double* marker
    const uint8_t* missing_ok

# The edge into a node.
cdef struct Step:
    double score  # Eq. 7
    double total  # of the scores down to here
    int32_t term, parent, depth

# A few steps of a path, going up, in one cache line. Segment i starts at leaf i. Paths share the segments
# further up, and all end at a last one that has no steps and leads to itself.
cdef struct Segment:
    double score[SEGMENT_STEPS]
    int32_t term[SEGMENT_STEPS]
    double total
    int32_t size, next

cdef struct Paths:
    const Segment* segments
    const double* weight  # (classes, leaves); with the sign bit set, the weight of a vote against
    int32_t last

# Splits are in the order that breaks ties: column, cut, flags.
cdef struct Splits:
    Py_ssize_t n_splits
    const int32_t* column
    const uint8_t* flags  # per term
    const double* cut
    const double* below  # the nearest reference or holdout values on each side
    const double* above
    const double* threshold  # the short number between them

# Bitsets over rows sorted by class, each class padded to 8 words. Only `valid` has zero padding.
cdef struct Bitsets:
    Py_ssize_t words, n_rows, n_classes, n_resamples, n_planes
    const int64_t* class_start  # in words
    const int64_t* class_size  # in rows
    const uint64_t* valid
    const uint64_t* masks
    const int32_t* mask_of  # per split, its left side; ~index where that is only a checkpoint
    const int64_t* extra  # per split, the range of extra_rows to add to its checkpoint
    const int32_t* extra_rows
    const int32_t* special  # per column, the masks of its missing and its marker rows, or -1
    const uint64_t* outcomes  # per class, or NULL
    const uint64_t* planes  # per resample, the binary digits of how often each row was drawn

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

cdef struct Space:
    int32_t m, n, label

cdef packed struct RowRecord:
    double margin
    int64_t start  # of its terms
    int32_t n_terms, label, doubtful
    int32_t m, n, observed, holdout_m, holdout_n, holdout_observed
    int32_t worker

cdef packed struct TermRecord:
    double threshold, row_value
    int32_t column, flags
    int32_t term  # the kernel's term; once gathered, an index of ready-made Terms or -1
    int32_t m, n, label  # its counterfactual space

# One thread's scratch.
cdef struct Work:
    double* rows
    double* input_values
    int8_t* bins
    double* scores
    int32_t* leaves
    int32_t* kept
    double* shares
    double support  # the kept paths' weight
    double* sums  # per term; -0.0 until a path reaches it, and never so for a banned one
    int32_t* touched
    Weighted* unsorted
    Weighted* ranked
    Counts* trials
    Draft draft
    Space* spaces
    uint8_t* condition_flags
    Memo* memo
    const Bitsets* memo_rows
    int64_t call  # part of every key
    uint64_t* masks
    Py_ssize_t masks_size
    TermRecord* records
    Py_ssize_t n_records, records_size
    bint out_of_memory
