"""`pytest benchmarks [--data FOLDER]` times us beside a peer, and ends with tables of ratios."""

import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from .cases import load

TABLES = defaultdict(lambda: defaultdict(dict))
frames = cache(load)


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder of CSV files, instead of bundled data")


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", frames(metafunc.config.getoption("--data")))


@pytest.fixture
def frame(request, name):
    return frames(request.config.getoption("--data"))[name]


@pytest.fixture(autouse=True)
def one_thread():
    """Unless a benchmark names a number of threads, we and our peers get one."""
    with threadpool_limits(1):
        yield


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.fixture
def race(benchmark):
    """The best time of each call. They take turns, so that a busy spell slows them all."""

    def race(ours, *others, rounds=5):
        times = []
        benchmark.pedantic(ours, setup=lambda: times.append([*map(seconds, others)]), rounds=rounds)
        return benchmark.stats["min"], *np.min(times, axis=0)

    return race


@pytest.fixture
def report(request):
    """Put figures in a row of this benchmark's table."""

    def report(row, figures):
        TABLES[request.node.originalname.removeprefix("test_")][row].update(figures)
        if "benchmark" in request.fixturenames:
            request.getfixturevalue("benchmark").extra_info.update(figures)

    return report


def pytest_terminal_summary(terminalreporter):
    for title, rows in TABLES.items():
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        if len(table) > 2:
            table.loc["geometric mean"] = np.exp(np.log(table).mean())
        terminalreporter.section(title)
        shown = table.to_string(float_format=lambda x: f"{x:,.0f}" if x >= 100 else f"{x:.3g}")
        terminalreporter.write_line(shown)
