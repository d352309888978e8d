"""The compiled core. It sees arrays only; the kernels themselves are in _kernels/*.pxd."""

from cpython.object cimport PyObject_GenericSetAttr
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from ._kernels.beam cimport CANDIDATES, search_beam
from ._kernels.support.bitset cimport (
    HAS_OPENMP, count_all, omp_get_max_threads, store_and, use_path,
)
from ._kernels.describe cimport write_rule
from ._kernels.entropy cimport store_segment, score_steps, weigh_leaf
from ._kernels.merge cimport add_term, merge_rule
from ._kernels.prune cimport count_draft, prune_rule, settle_flags
from ._kernels.threshold cimport short_threshold
from ._kernels.traverse cimport cuts_exceeded, decide, read_inputs, read_row, walk
from ._kernels.support.types cimport (
    BANNED, BLOCK, CATEGORICAL, CONTINUES, LANES, SEGMENT_STEPS, LONGEST, MARKED, MARKER, MEMO_FROM_WORDS,
    MEMO_SIZE, MISSING, RIGHT, Counts, SweepNode, Segment, Matrix, Memo, Options, Paths, NodeInput, RowRecord,
    Bitsets, Space, Splits, Step, Sweep, TermRecord, Trees, Weighted, Work,
)
from ._kernels.path_weights cimport keep_paths, rank_terms, sum_shares

import numpy as np

include "_kernels/bindings/arrays.pxi"
include "_kernels/bindings/masks.pxi"
include "_kernels/bindings/workspace.pxi"
include "_kernels/bindings/forest.pxi"
include "_kernels/bindings/paths.pxi"
include "_kernels/bindings/engine.pxi"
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
