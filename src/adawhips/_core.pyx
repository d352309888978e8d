"""The compiled core. It sees arrays only; the kernels themselves are in _kernels/*.pxd."""

from cpython.object cimport PyObject_GenericSetAttr
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport abs, calloc, free
from libc.string cimport memcpy, memset

from ._kernels.beam cimport CANDIDATES, drop_ranked, search_beam
from ._kernels.book cimport look_up_block
from ._kernels.describe cimport order_by_exceptions, reserve_records, suit_record, write_rule
from ._kernels.draft cimport draft_mask, drop_condition, prune_draft, settle_flags
from ._kernels.entropy cimport score_steps, store_segment, weigh_leaf, weigh_votes
from ._kernels.familiar cimport mark_few_gaps, unfamiliar_column, unfamiliar_gap
from ._kernels.merge cimport add_term, merge_rule
from ._kernels.merit cimport Objective, is_good, merit_of, objective_of, says_more
from ._kernels.path_weights cimport keep_paths, margin_of, rank_terms, sum_shares
from ._kernels.prune cimport prune_conditions
from ._kernels.push cimport Pushing, first_idle_member
from ._kernels.support.bitset cimport (
    HAS_OPENMP, count, count_all, count_observed, omp_get_max_threads, store_and, use_path,
)
from ._kernels.support.types cimport (
    BANNED, BLOCK, CATEGORICAL, CONTINUES, LANES, LONGEST, MARKED, MARKER, MEMO_FROM_WORDS,
    MEMO_SIZE, MISSING, RIGHT, SEGMENT_STEPS, UNSEEN, Bitsets, Book, Branch, Condition, Counts,
    EntryState, Familiar, Key, Matrix, Memo, NodeInput, Options, PathTable, RowRecord, RuleRecord,
    Segment, Space, Splits, Step, Sweep, SweepNode, TermRecord, Trees, Walked, Weighted, Work,
)
from ._kernels.threshold cimport short_threshold
from ._kernels.traverse cimport cuts_exceeded, decide, read_inputs, read_row, walk

import numpy as np

include "_kernels/bindings/arrays.pxi"
include "_kernels/bindings/masks.pxi"
include "_kernels/bindings/workspace.pxi"
include "_kernels/bindings/forest.pxi"
include "_kernels/bindings/paths.pxi"
include "_kernels/bindings/book.pxi"
include "_kernels/bindings/job.pxi"
include "_kernels/bindings/engine.pxi"
include "_kernels/bindings/steps.pxi"
include "_kernels/bindings/simulation.pxi"
include "_kernels/bindings/what_if.pxi"

OPENMP = bool(HAS_OPENMP)
CPU_PATHS = tuple(
    [name for path, name in enumerate(["portable", "popcnt", "avx2", "avx512"]) if use_path(path)]
)


def use_cpu_path(name):
    """Force one of CPU_PATHS. The last, which is the fastest, is in use from import."""
    use_path(CPU_PATHS.index(name))


def max_threads():
    return omp_get_max_threads()
