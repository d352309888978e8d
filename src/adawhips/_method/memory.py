"""What `fit` will need, worked out before it allocates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._data.grouping import distinct
from .._data.source import Source
from .._ensemble import Ensemble
from .._runtime.checks import whole
from .._runtime.chunks import address_space_left
from .options import Options
from .simulated_rows import made_up_rows
from .split_masks import SPARE_BYTES, mask_allowance

DEFAULT_LIMIT = 8 * 2**30


def fit_bytes(ensemble: Ensemble, sources: Sequence[Source], options: Options) -> int:
    """An upper estimate of the memory that `fit` adds to the model and the user's own tables."""
    inner = ensemble.feature >= 0
    n_classes, n_splits = len(ensemble.classes), int(inner.sum())
    n_used = int(np.count_nonzero(np.bincount(ensemble.feature[inner])))
    if n_splits < 2**17:  # small trees repeat their splits, and counting them is quick
        n_splits = len(distinct(ensemble.feature[inner], ensemble.cut[inner])[1])
        n_splits += len(ensemble.left_sets)
    need = len(inner) * (90 + 14 * n_classes) + 70 * n_splits
    # Three sets of simulated rows: their bitsets, the donors of each row, and one piece of cells.
    n_made_up = made_up_rows(sources[0].n_rows, len(ensemble.columns))
    n_masks = min(n_splits, mask_allowance(n_made_up, SPARE_BYTES) + 64 * n_used)
    need += 3 * n_made_up * (128 + n_masks // 8 + 8 * min(len(ensemble.columns), 128))
    for source in sources:
        n_rows, X = source.n_rows + 512 * n_classes, source.native
        if source.is_sparse:
            need += 24 * X.nnz
        else:
            single = source.names is None and X.dtype == np.float32
            need += (4 if single else 8) * source.n_rows * len(ensemble.columns)
        allowance = mask_allowance(n_rows)
        n_masks = n_splits if n_splits <= allowance else min(allowance + 64 * n_used, 2 * n_splits)
        need += n_rows * (64 + (n_masks + n_classes + 4 * options.n_bootstraps) // 8)
    return int(need)


def check_memory(need: int, memory_limit: int) -> None:
    limit, left = whole("memory_limit", memory_limit, 1), address_space_left()
    if need > min(limit, left):
        setting = "memory_limit" if limit <= left else "the process's address space (ulimit -v)"
        raise MemoryError(
            f"fit needs about {need / 2**20:,.1f} MiB, and {setting} allows "
            f"{min(limit, left) / 2**20:,.1f} MiB. Pass a random sample of the reference rows, "
            "lower n_bootstraps, or raise that limit."
        )
