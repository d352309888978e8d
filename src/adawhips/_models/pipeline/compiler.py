"""Compile one ensemble and the steps before it into an ensemble over the raw columns."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import parallel_config

from ..._data.levels import plain
from ..._data.source import Source
from ..._ensemble import DROPPED, Column, ModelTrees
from ..readers.common import LeftSets
from ..refusals import Unreadable
from .categorical import CategoricalSplits
from .chains import chained
from .feature_splits import Flags
from .numeric import NumericSplits
from .probe import Prober, StepError, Values
from .tables import BOOLEAN
from .wrappers import Member


def compile_member(member: Member, reference: Source) -> ModelTrees:
    """The member's `ModelTrees`, but for `predict` and `names`, which are the whole model's."""
    # Made-up rows are extreme on purpose, and too few to be worth a pool of workers.
    with warnings.catch_warnings(), np.errstate(all="ignore"), parallel_config("sequential"):
        warnings.simplefilter("ignore")
        try:
            return _compile(Prober(member, reference))
        except StepError as error:
            raise Unreadable(f"The pipeline's steps refuse made-up rows: {error}") from error


def _compile(prober: Prober) -> ModelTrees:
    uses, splits, ensemble = prober.lineage.uses, prober.splits, prober.reading.ensemble
    read = [c for c, use in enumerate(uses) if use.route or prober.features_of[c]]
    by_level = {column for column in read if _is_categorical(prober, column)}
    categories = CategoricalSplits(prober, sorted(by_level))
    numbers = NumericSplits(prober, [column for column in read if column not in by_level])

    missing_ok, missing_left = _route_gaps(prober, read)
    unseen_ok, unseen_left = _route(prober, categories.unseen)
    markers = {
        column: prober.tables.cast(column, np.array([made.marker]))
        for column, made in numbers.columns.items()
        if made.marker is not None
    }
    marker_ok, marker_left = _route(prober, markers)

    columns = [DROPPED] * len(uses)
    for c in read:
        # What such an imputer makes of an odd value depends on the rest of the row.
        alone = not uses[c].filled_from_others
        if c in by_level:
            if uses[c].markers and not alone:
                raise Unreadable("An imputer fills one level of a category from other columns.")
            ok = alone and c in unseen_ok and c not in categories.partial
            made = Column(categories.levels[c], unseen_ok=ok)
        else:
            made = numbers.columns[c]
        if made.marker is not None and not (alone and c in marker_ok):
            made = replace(made, marker=None, doubt=(*made.doubt, (made.marker, made.marker)))
        fill = _fill(uses[c].fill, made)
        columns[c] = replace(made, missing_ok=alone and c in missing_ok, fill=fill)

    split_column = prober.column_of[splits.feature]
    marked = np.array([column.marker is not None for column in columns])[split_column]
    marker_left = np.where(marked, marker_left, missing_left)
    # Children are swapped where that sends low numbers left, or the smaller set of levels.
    swap = ~numbers.starts_left
    left_set, left_sets = np.full(len(split_column), -1), LeftSets()
    for split, goes_left in categories.goes_left.items():
        goes_left = np.append(goes_left, unseen_left[split])
        swap[split] = 2 * goes_left.sum() > len(goes_left)
        left_set[split] = left_sets.index(np.flatnonzero(goes_left ^ swap[split]))

    def at_nodes(of_leaves: Any, of_splits: Any) -> Any:
        array = of_leaves.copy()
        array[splits.nodes] = of_splits[splits.of_node]
        return array

    swapped = at_nodes(np.zeros(len(ensemble.feature), dtype=np.bool_), swap)
    ensemble = replace(
        ensemble,
        columns=tuple(columns),
        children=np.where(swapped[:, None], ensemble.children[:, ::-1], ensemble.children),
        feature=at_nodes(ensemble.feature, split_column),
        cut=at_nodes(ensemble.cut, np.where(left_set < 0, numbers.cut, 0.0)),
        missing_left=at_nodes(ensemble.missing_left, missing_left ^ swap),
        marker_left=at_nodes(ensemble.marker_left, marker_left ^ swap),
        left_set=at_nodes(ensemble.left_set, left_set),
        left_sets=tuple(left_sets),
    )
    if later := numbers.later_cuts:
        pairs = zip(splits.nodes.tolist(), splits.of_node.tolist(), strict=True)
        ensemble = chained(ensemble, {node: later[s] for node, s in pairs if s in later})
    return replace(
        prober.reading,
        ensemble=ensemble,
        dtype_bound=prober.reading.dtype_bound or prober.lineage.dtype_bound,
    )


def _is_categorical(prober: Prober, column: int) -> bool:
    if prober.lineage.uses[column].encoded or prober.tables.dtypes[column] in BOOLEAN:
        return True
    if prober.tables.number_dtype(column) is None:
        try:
            prober.tables.reference.numbers(column)
        except ValueError:  # text that is only imputed, flagged or selected away
            return True
    return False


def _route(prober: Prober, values: Values) -> tuple[set[int], Flags]:
    """Try one value a column: the columns that are sure of theirs, and each split's side."""
    splits = prober.splits
    accepted, found = prober.attempt(values)
    for column in list(accepted):
        if any(splits.doubtful(i, found[i : i + 1])[0] for i in prober.features_of[column]):
            accepted.remove(column)
    return accepted, splits.goes_left(np.arange(len(splits.feature)), found[splits.feature])


def _route_gaps(prober: Prober, columns: list[int]) -> tuple[set[int], Flags]:
    """As `_route`, for missing values. A column is sure only if None and NaN fare alike."""
    gaps = {column: prober.tables.gaps(column) for column in columns}
    sure, left = _route(prober, {column: ways[0] for column, ways in gaps.items() if ways})
    split_column = prober.column_of[prober.splits.feature]
    for way in range(1, max(map(len, gaps.values()), default=0)):
        tried = {column: gaps[column][way] for column in sure if way < len(gaps[column])}
        accepted, other = _route(prober, tried)
        sure -= tried.keys() - (accepted - set(split_column[left != other].tolist()))
    return sure, left


def _fill(fill: Any, column: Column) -> Any:
    """An imputer's fill, spelt as the level that it equals: True, not 1.0."""
    return next((level for level in column.levels or () if level == plain(fill)), plain(fill))
