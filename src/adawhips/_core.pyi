"""The compiled core. `_kernels/support/types.pxd` describes the records that are named here."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
_Cell = TypeVar("_Cell", np.float32, np.float64)
_Floats = NDArray[np.float64]
_Ints = NDArray[np.int32]
_Longs = NDArray[np.int64]
_Bits = NDArray[np.uint64]
_Records = NDArray[np.void]
_Matrix = NDArray[np.float32] | NDArray[np.float64]

OPENMP: bool
CPU_PATHS: tuple[str, ...]
FLAGS: dict[str, int]
DTYPES: dict[str, np.dtype[np.void]]
WHAT_IF: dict[str, int]

def use_cpu_path(name: str) -> None: ...
def max_threads() -> int: ...
def filled(kind: type[_T], values: tuple[Any, ...]) -> _T: ...

# Bitsets

def bin_column(values: _Floats, cuts: _Floats) -> tuple[_Ints, _Floats, _Floats]: ...
def fill_prefixes(bins: _Ints, mask_of_bin: _Ints, masks: _Bits) -> None: ...
def short_thresholds(
    cuts: _Floats, below: _Floats, above: _Floats, resolution: _Floats
) -> _Floats: ...
def count_rules(
    term_masks: _Bits,
    offsets: _Longs,
    term_ids: _Longs,
    rules: _Longs,
    within: _Bits,
    within_of_rule: _Longs,
) -> _Longs: ...
def distinct_runs(offsets: _Longs, items: _Longs) -> tuple[_Longs, _Longs]: ...

class RowBits:
    def __init__(self, ordered: Any, masks: Any = None, planes: _Bits | None = None) -> None: ...
    def score(
        self, term_masks: _Bits, label: int, tolerance: float
    ) -> tuple[list[int], list[tuple[int, int, int]], tuple[int, int, int]]: ...

# Simulated rows

def nearest_rows(ranks: NDArray[np.uint8], k: int) -> _Ints: ...
def mix_rows(
    cells: NDArray[_Cell], donors: _Ints, row_seeds: _Bits, column_seeds: _Bits
) -> NDArray[_Cell]: ...

# The trees

class Forest:
    @property
    def total_depth(self) -> int: ...
    @property
    def node_of_leaf(self) -> _Ints: ...
    def __init__(self, ensemble: Any, inputs: Any) -> None: ...
    def leaf_spans(self) -> tuple[_Ints, _Ints]: ...
    def use_sweep(
        self, node_input: NDArray[Any], first_cut: NDArray[Any], cuts: _Floats, nodes: _Records
    ) -> None: ...
    def walk(
        self, X: _Matrix, n_threads: int, with_leaves: bool = False
    ) -> tuple[_Ints, NDArray[np.bool_], _Floats, _Ints]: ...
    def count_leaves(self, leaves: _Ints, labels: _Ints, counts: _Ints) -> None: ...

class WeighedPaths:
    @property
    def weight(self) -> _Floats: ...
    @property
    def n_reaching(self) -> _Ints: ...
    def __init__(
        self,
        forest: Forest,
        split_of_node: _Ints,
        counts: _Ints,
        prior: _Floats,
        probabilities: _Floats | None,
        n_threads: int,
    ) -> None: ...
    def terms(self, leaf: int) -> list[int]: ...

# The method

class RuleBook:
    def __init__(self, mined: Any) -> None: ...

class Engine:
    def __init__(
        self,
        forest: Forest,
        weighed: WeighedPaths,
        splits: Any,
        bounds: Any,
        familiar: Any,
        options: Any,
        *,
        reference: RowBits,
        holdout: RowBits | None,
        simulated: RowBits,
        guide: RowBits,
        ranking: RowBits,
    ) -> None: ...
    def explain(
        self,
        X: _Matrix,
        labels: _Ints | None,
        book: RuleBook | None,
        n_threads: int,
        call: int,
        searches: bool = True,
    ) -> tuple[_Records, _Floats, _Records, _Records]: ...

def extract_paths(engine: Engine, leaves: _Ints, label: int) -> tuple[_Ints, float]: ...
def redistribute_weights(engine: Engine, kept: _Ints, label: int) -> list[tuple[int, float]]: ...
def term_records(
    engine: Engine, row: _Floats, terms: _Ints, label: int, merge: bool
) -> _Records: ...

# What would change a decision

class BinForest:
    def __init__(self, forest: Forest, arrays: Any) -> None: ...
    def search(
        self,
        rows: _Floats,
        labels: _Ints,
        wanted: int,
        needed: _Floats,
        levers: _Records,
        bins: _Records,
        max_changes: int,
        n_threads: int,
    ) -> _Ints: ...
