"""How long calls are run: on how many threads, in what pieces, and with a progress bar."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Generator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import _core
from .checks import whole
from .extras import require

CHUNK_SECONDS = 0.1  # Ctrl-C is heard between chunks
CHUNK_BYTES = 2**25
BAR_AFTER_SECONDS = 1.0


@cache
def is_forked(pid: int) -> bool:
    """GNU OpenMP hangs in a forked child if any library had used it in the parent."""
    if pid != _IMPORTED_IN:
        return True
    # Imported only after the fork. Linux flags a process that has not called exec since.
    stat = Path("/proc/self/stat")
    return stat.exists() and bool(int(stat.read_bytes().rpartition(b")")[2].split()[6]) & 0x40)


_IMPORTED_IN = os.getpid()


@cache
def _n_cores() -> int:
    from joblib import cpu_count  # it knows of container quotas

    return cpu_count()


def address_space_left() -> float:
    """What `ulimit -v` still allows, in bytes."""
    if sys.platform != "linux":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return math.inf
    return limit - int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def n_threads(n_jobs: Any) -> int:
    """The threads to use now. As in scikit-learn, -1 is every core and -2 all but one."""
    if n_jobs is None:
        wanted = min(_core.max_threads(), _n_cores())  # threadpoolctl may change it at any time
    elif (wanted := whole("n_jobs", n_jobs, -(2**16), 2**31)) == 0:
        raise ValueError("n_jobs is 0; expected a number of threads, or None for every core.")
    elif wanted < 0:
        wanted = max(1, _n_cores() + 1 + wanted)
    if not _core.OPENMP or is_forked(os.getpid()):
        return 1
    # OpenMP ends the process if it cannot start a thread, or find room for its stack.
    return int(max(1, min(wanted, 4 * _n_cores(), address_space_left() / 2**27)))


def chunks(
    n_rows: int, threads: int, bytes_per_row: int, progress: bool | None = False
) -> Generator[slice]:
    """Slices of the rows, each sized by how long the caller took over the one before."""
    return _shown(_timed_slices(n_rows, threads, bytes_per_row), n_rows, progress)


def even_chunks(n_rows: int, size: int, title: str) -> Generator[slice]:
    """Slices of one size, with a progress bar if they take long and someone is watching."""
    pieces = (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
    return _shown(pieces, n_rows, None if n_rows > size else False, desc=title, leave=False)


def _timed_slices(n_rows: int, threads: int, bytes_per_row: int) -> Generator[slice]:
    largest = max(CHUNK_BYTES // max(bytes_per_row, 1), threads)
    start, size = 0, 8 * threads
    while True:
        before = time.perf_counter()
        stop = min(start + min(size, largest), n_rows)
        yield slice(start, stop)
        if stop == n_rows:
            return
        growth = min(CHUNK_SECONDS / (time.perf_counter() - before + 1e-9), 64)
        start, size = stop, max(int((stop - start) * growth), threads)


def _shown(
    pieces: Generator[slice], n_rows: int, progress: bool | None, **look: Any
) -> Generator[slice]:
    """With `progress` None, a bar appears after a while, if someone is watching."""
    if not (_is_watched() if progress is None else progress):
        return pieces
    tqdm = require("tqdm.auto", "progress").tqdm

    def counted() -> Generator[slice]:
        delay = 0 if progress else BAR_AFTER_SECONDS
        with tqdm(total=n_rows, unit="row", delay=delay, **look) as bar:
            for piece in pieces:
                yield piece
                bar.update(piece.stop - piece.start)

    return counted()


def _is_watched() -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched and find_spec("tqdm") is not None
