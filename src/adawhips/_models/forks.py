"""Calling a model's library from a forked process."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from .._runtime.chunks import is_forked


def call_library(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a forked child, call from a new thread.

    GNU OpenMP would wait for ever on the parent's workers, but gives a new thread its own.
    """
    if is_forked(pid := os.getpid()):
        return _thread(pid).submit(function, *arguments).result()
    return function(*arguments)


@cache
def _thread(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
