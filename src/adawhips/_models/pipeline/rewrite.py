"""Rewrites of ensembles that keep what they compute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._ensemble import DROPPED, Column, Ensemble
from ..readers.common import LeftSets
from ..refusals import Unreadable
from .feature_splits import FeatureSplits


def with_booleans(ensemble: Ensemble, positions: Sequence[int]) -> Ensemble:
    """Read these columns of 0 and 1 as the levels False and True."""
    splits = FeatureSplits(ensemble)
    columns, every = list(ensemble.columns), np.arange(len(splits.feature))
    positions = [
        i
        for i in positions
        if columns[i].levels is None and not splits.doubtful(i, np.array([0.0, 1.0])).any()
    ]
    for i in positions:
        columns[i] = Column((False, True), missing_ok=columns[i].missing_ok)
    false, true = (splits.goes_left(every, np.full(len(every), value)) for value in (0.0, 1.0))
    changed = np.isin(splits.feature, positions)[splits.of_node]
    left_set = ensemble.left_set.copy()
    left_set[splits.nodes[changed]] = (false + 2 * true)[splits.of_node[changed]]
    left_set[splits.nodes[changed]] += len(ensemble.left_sets)
    sets = map(frozenset[int], ((), (0,), (1,), (0, 1)))
    return replace(
        ensemble, columns=tuple(columns), left_set=left_set, left_sets=(*ensemble.left_sets, *sets)
    )


def joined(ensembles: Sequence[Ensemble]) -> Ensemble:
    """The trees of all the folds of a calibrated model, over the levels that any fold knows."""
    columns = tuple(map(_shared_column, zip(*(e.columns for e in ensembles), strict=True)))
    if None in columns or len({tuple(e.classes.tolist()) for e in ensembles}) > 1:
        raise Unreadable(
            "The folds of the CalibratedClassifierCV differ in their classes or in how they read "
            "a column."
        )
    sets = LeftSets()
    left_sets = []
    for ensemble in ensembles:
        left_set = ensemble.left_set.copy()
        recoded: dict[tuple[int, int], int] = {}
        for node in np.flatnonzero(left_set >= 0):
            key = column, index = ensemble.feature[node], left_set[node]
            if key not in recoded:
                own = {level: i for i, level in enumerate(ensemble.columns[column].levels)}
                codes = [own.get(level, len(own)) for level in columns[column].levels] + [len(own)]
                left = ensemble.left_sets[index]
                recoded[key] = sets.index(i for i, code in enumerate(codes) if code in left)
            left_set[node] = recoded[key]
        left_sets.append(left_set)
    offsets = np.cumsum([0] + [len(e.feature) for e in ensembles]).tolist()
    shifted = list(zip(ensembles, offsets, strict=False))
    copied = ["feature", "cut", "missing_left", "marker_left", "values", "tree_class"]
    copied += ["probabilities"] * (ensembles[0].probabilities is not None)
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(e, name) for e in ensembles]) for name in copied
    }
    return replace(
        ensembles[0],
        columns=columns,
        starts=np.concatenate([[0], *(e.starts[1:] + at for e, at in shifted)]).astype(np.int32),
        children=np.concatenate([e.children + at for e, at in shifted]),
        left_set=np.concatenate(left_sets),
        left_sets=tuple(sets),
        base=np.sum([e.base for e in ensembles], axis=0),
        tie_band=sum(e.tie_band for e in ensembles),
        **fields,
    )


def _shared_column(folds: Sequence[Column]) -> Any:
    """One column for all folds, or None if no one column can route as each of theirs does."""
    read = [column for column in folds if column != DROPPED] or [DROPPED]
    if len({(column.levels is None, column.marker) for column in read}) > 1:
        return None
    levels = dict.fromkeys(level for column in read for level in column.levels or ())
    return Column(
        levels=None if read[0].levels is None else tuple(levels),
        missing_ok=all(column.missing_ok for column in read),
        unseen_ok=all(column.unseen_ok for column in read),
        lowest=max(column.lowest for column in read),
        highest=min(column.highest for column in read),
        marker=read[0].marker,
        coded=all(column.coded for column in read),
        doubt=tuple(sorted({zone for column in read for zone in column.doubt})),
        fill=read[0].fill if len({column.fill for column in read}) == 1 else None,
    )
