"""What an answer can change, and the bins of values that the trees tell apart.

The words *lever* and *bin* are explained in the kernels' `what_if/types.pxd`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data.profile import dummy_groups
from .._data.table import Table
from .._ensemble import Level
from .._models.predictor import Predictor
from ._domain import Domain

NUMBERS, LEVELS, DUMMIES = (_core.WHAT_IF[kind] for kind in ("numbers", "levels", "dummies"))
_MOST_UNSPLIT = 256  # columns that a stand-in's trees ignore, but that the model may read


class Levers:
    """The levers of one explainer, before any limits. It keeps no reference row."""

    def __init__(self, predictor: Predictor, reference: Table) -> None:
        self.schema, ensemble = predictor.schema, predictor.reading.ensemble
        self._zero_is_a_value = predictor.reading.absent_is_missing
        self.domains: dict[int, Domain] = {}
        self.columns: list[list[int]] = []  # per lever
        self.nodes: list[NDArray[np.intp]] = []  # per lever, the nodes that split on it

        inner = np.flatnonzero(ensemble.feature >= 0)
        inner = inner[np.argsort(ensemble.feature[inner], kind="stable")]
        starts = np.searchsorted(ensemble.feature[inner], np.arange(len(ensemble.columns) + 1))
        wanted = np.flatnonzero(np.diff(starts)).tolist()
        if predictor.reading.stand_in:
            wanted += np.flatnonzero(np.diff(starts) == 0)[:_MOST_UNSPLIT].tolist()
        group_of = {column: group for group in dummy_groups(reference) for column in group}
        # Per column, its lever or -1.
        self.lever_of = np.full(len(ensemble.columns), -1)
        records, bins = [], []
        for column in sorted(wanted):
            if self.lever_of[column] >= 0:
                continue
            columns = group_of.get(column, [column])
            nodes = np.concatenate([inner[starts[at] : starts[at + 1]] for at in columns])
            self.lever_of[columns] = len(self.columns)
            self.columns.append(columns)
            self.nodes.append(nodes)
            record = np.zeros(1, _core.DTYPES["LEVER"])
            record["column"], record["marker"] = column, np.nan
            record["may_rise"] = record["may_fall"] = True
            if len(columns) > 1:
                record["kind"], own = DUMMIES, _dummy_bins(reference, columns)
            elif ensemble.columns[column].levels is not None:
                record["kind"], own = LEVELS, self._level_bins(reference, column)
            else:
                record["kind"] = NUMBERS
                own = self._number_bins(reference, column, ensemble.cut[nodes])
                domain = self.domains[column]
                record["scale"], record["middle"] = 1 / domain.span, domain.middle
                record["marker"] = predictor.inputs.marker[column]
                record["is_continuous"] = not domain.step
            records.append(record)
            bins.append(own)

        self.records = np.concatenate([_empty("LEVER"), *records]).astype(_core.DTYPES["LEVER"])
        self.bins = np.concatenate([_empty("BIN"), *bins]).astype(_core.DTYPES["BIN"])
        ends = np.cumsum([0, *map(len, bins)])
        self.records["first_bin"], self.records["gap_bin"] = ends[:-1], ends[1:] - 1
        # Per column: what a change is divided by, or NaN if any change counts 1.
        self.spans = np.full(len(ensemble.columns), np.nan)
        self.spans[list(self.domains)] = [domain.span for domain in self.domains.values()]
        # Per column: the number that stands for a missing value, or NaN.
        self.missing = np.array([*map(self._missing, range(len(self.spans)))], dtype=np.float64)

    def __len__(self) -> int:
        return len(self.columns)

    def bins_of(self, lever: int) -> slice:
        return slice(self.records["first_bin"][lever], self.records["gap_bin"][lever] + 1)

    def distances(self, columns: Any, old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.float64]:
        """What each cell adds to the distance. A change that has no size counts 1."""
        with np.errstate(invalid="ignore", over="ignore"):
            shares = np.abs(new - old) / self.spans[columns]
        return np.where(np.isfinite(shares) & (old != self.missing[columns]), shares, old != new)

    def domain(self, reference: Table, position: int) -> Domain:
        is_date = self.schema.columns[position].is_date
        return self.domains.get(position) or Domain.of(
            reference, position, self._missing(position), is_date
        )

    def order_of(self, position: int) -> Sequence[float] | None:
        """Each level's place in a categorical column's order, if it has one."""
        levels: Sequence[Level] = self.schema.columns[position].levels or ()
        if not any(isinstance(level, str) for level in levels):
            return [float(level) for level in levels]
        dtypes: Any = getattr(self.schema.template, "dtypes", None)
        dtype = None if dtypes is None else list(dtypes)[position]
        if not (getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"):
            return None
        place = {str(level): at for at, level in enumerate(dtype.categories)}  # type: ignore[union-attr]
        return [place.get(str(level), np.nan) for level in levels]

    def _missing(self, position: int) -> float | None:
        marker = self.schema.columns[position].marker
        return None if marker == 0 and self._zero_is_a_value else marker

    def _number_bins(self, reference: Table, position: int, cuts: NDArray[Any]) -> NDArray[Any]:
        column = self.schema.columns[position]
        domain = self.domains[position] = self.domain(reference, position)
        # The marker and the values in doubt get bins of their own, which no answer may use.
        avoided = [*column.doubt, *([] if column.marker is None else [(column.marker,) * 2])]
        fences = [end for low, high in avoided for end in (np.nextafter(low, -np.inf), high)]
        cuts = np.unique(np.append(cuts, fences))
        bins = _new_bins(len(cuts) + 2)
        bins["key"][:-1] = np.append(cuts, np.inf)
        bins["low"][:-1], bins["high"][:-1] = domain.ends(cuts)
        for low, high in avoided:
            inside = (bins["low"] >= low) & (bins["high"] <= high)
            bins["low"][inside] = bins["high"][inside] = np.nan
        if column.marker == 0 and self._zero_is_a_value and domain.low <= 0 <= domain.high:
            bins["low"][-1] = bins["high"][-1] = 0.0
        return bins

    def _level_bins(self, reference: Table, position: int) -> NDArray[Any]:
        n_levels = len(self.schema.columns[position].levels or ())
        bins, codes = _new_bins(n_levels + 2), reference.column(position)
        present = np.unique(codes[codes < n_levels]).astype(np.intp)
        bins["low"][present] = bins["high"][present] = present
        bins["key"][:n_levels] = self.order_of(position) or np.nan
        return bins


def _empty(kind: str) -> NDArray[Any]:
    return np.zeros(0, _core.DTYPES[kind])


def _new_bins(count: int) -> NDArray[Any]:
    bins = np.zeros(count, _core.DTYPES["BIN"])
    bins["key"] = bins["low"] = bins["high"] = np.nan
    bins["column"] = -1
    return bins


def _dummy_bins(reference: Table, columns: list[int]) -> NDArray[Any]:
    """A bin for each column, one for a row of zeros, and the gap's."""
    entries = [reference.entries(column)[1] for column in columns]
    counts = np.array([np.count_nonzero(values == 1) for values in entries])
    bins = _new_bins(len(columns) + 2)
    bins["column"][:-2], bins["high"][:-1] = columns, 0.0
    bins["low"][:-2] = np.where(counts > 0, 1.0, np.nan)
    # A row of zeros is the level that `drop_first` left out, or else a missing value, which no
    # answer may ask for. Only its frequency tells: it counts as a level if it is about as common.
    share = 1 - (counts.sum() + np.isnan(entries[0]).sum()) / len(reference)
    if share >= np.clip(0.75 / (len(columns) + 1), 0.1, 0.25):
        bins["low"][-2] = 1.0
    return bins
