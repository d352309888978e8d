"""Compile a model, with the steps and wrappers around it, into trees over the raw columns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..._data.source import Source
from ..._ensemble import ModelTrees
from ..probability import cut_at_probability, cut_at_score
from ..readers import read_trees
from ..readers.common import fitted_names as own_names
from ..readers.inputs import Feed
from .compiler import compile_member
from .rewrite import joined, with_booleans
from .tables import BOOLEAN
from .wrappers import CutOff, Member, first_step, members


def fitted_names(model: Any) -> tuple[str, ...] | None:
    """The raw column names that the whole model was fitted with, if it kept them as they were."""
    first = first_step(members(model)[0])
    # LightGBM rewrites names and invents them for arrays; its ModelTrees sorts that out.
    is_lightgbm = any(kind.__module__.startswith("lightgbm.") for kind in type(first).__mro__)
    return None if is_lightgbm else own_names(first)


def read_model(model: Any, reference: Source) -> ModelTrees:
    """Read `model` as trees over the columns of `reference`."""
    found = members(model)
    readings = [_read_member(member, reference) for member in found]
    reading = readings[0]
    if found[0].trees is model:
        return reading
    reading = replace(
        reading,
        ensemble=joined([r.ensemble for r in readings]) if readings[1:] else reading.ensemble,
        predict=model.predict,
        names=fitted_names(model) if found[0].steps else reading.names,
        trees_decide=reading.trees_decide and found[0].trees_decide,
        link=reading.link if found[0].trees_decide else "own",
    )
    return reading if found[0].cut_off is None else _with_cut_off(reading, found[0].cut_off)


def _with_cut_off(reading: ModelTrees, cut_off: CutOff) -> ModelTrees:
    classes, threshold = reading.ensemble.classes.tolist(), cut_off.threshold
    if not reading.trees_decide or len(classes) != 2:
        return replace(reading, trees_decide=False)
    of_first = cut_off.positive == classes[0]
    if cut_off.on_probability:
        return cut_at_probability(reading, 1 - threshold if of_first else threshold)
    return cut_at_score(reading, -threshold if of_first else threshold, reading.decision_scale)


def _read_member(member: Member, reference: Source) -> ModelTrees:
    if member.steps:
        return compile_member(member, reference)
    reading = read_trees(member.trees, sparse=reference.is_sparse, rows=reference)
    if reference.names is None or set(BOOLEAN).isdisjoint(reference.dtypes()):
        return reading
    source = Feed(rows=reference).source(reading.names, len(reading.ensemble.columns))
    booleans = [i for i, dtype in enumerate(source.dtypes() if source else ()) if dtype in BOOLEAN]
    return replace(reading, ensemble=with_booleans(reading.ensemble, booleans))
