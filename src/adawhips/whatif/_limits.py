"""What a user allows an answer to do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.dates import Date
from .._data.levels import plain
from .._method.fitted import Fitted
from .._runtime import checks
from .._syntax.printer import value_text
from ._levers import DUMMIES, LEVELS, Levers


class Limits:
    """Checked limits, and the kernels' `records` and `bins` with those limits applied."""

    def __init__(
        self,
        fitted: Fitted,
        levers: Levers,
        *,
        to: Any = None,
        fixed: Any = (),
        only_increase: Any = (),
        only_decrease: Any = (),
        ranges: Any = None,
        max_changes: Any = None,
    ) -> None:
        self.levers, self._reference, schema = levers, fitted.reference.table, levers.schema
        self.records, self.bins = levers.records.copy(), levers.bins.copy()
        self.wanted = -1 if to is None else _class_position(fitted, to)
        self.max_changes = (
            len(schema.columns)
            if max_changes is None
            else checks.whole("max_changes", max_changes, 1)
        )
        if not isinstance(ranges, Mapping | None):
            raise checks.fault("ranges", ranges, "a dict such as {'age': (18, 65)}")
        ranges = dict(ranges or {})
        given = {
            "fixed": fixed,
            "only_increase": only_increase,
            "only_decrease": only_decrease,
            "ranges": list(ranges),
        }
        named = {
            what: schema.positions_of(checks.names(what, () if names is None else names), what)
            for what, names in given.items()
        }
        for one, other in combinations(named, 2):
            both = sorted(set(named[one]) & set(named[other]))
            if both and (one == "fixed" or other != "ranges"):
                raise ValueError(
                    f"{schema.names[both[0]]!r} is in both {one} and {other}, which contradict "
                    "each other. Keep it in one; `fixed` is for a column that must not change."
                )
        # A column that no rule may mention is not advised either, unless the call names it.
        excluded = schema.positions_of(fitted.options.exclude_features, "exclude_features")
        fixed = [*named["fixed"], *set(excluded).difference(*named.values())]
        for what in ("only_increase", "only_decrease"):
            self._check_order(what, named[what])
        for position in [*fixed, *named["only_decrease"]]:
            self._forbid(position, "may_rise")
        for position in [*fixed, *named["only_increase"]]:
            self._forbid(position, "may_fall")
        for position, allowed in zip(named["ranges"], ranges.values(), strict=True):
            if schema.columns[position].levels is None:
                self._keep_between(position, *self._bounds(position, allowed))
            else:
                self._keep_levels(position, allowed)

    def _check_order(self, what: str, positions: list[int]) -> None:
        for position in positions:
            if self.levers.order_of(position) is None:
                raise ValueError(
                    f"{what} names {self.levers.schema.names[position]!r}, whose categories have "
                    "no order; expected a numeric column or an ordered categorical one. Put it in "
                    "`fixed`, or list the categories that it may take in `ranges`."
                )

    def _forbid(self, position: int, direction: str) -> None:
        if (lever := self.levers.lever_of[position]) < 0:
            return
        if self.records["kind"][lever] != DUMMIES:
            self.records[direction][lever] = False
        else:
            bins = self.bins[self.levers.bins_of(lever)]
            bins["low" if direction == "may_rise" else "high"][bins["column"] == position] = np.nan

    def _bounds(self, position: int, given: Any) -> tuple[float, float]:
        """A range as the least and the greatest value that the column can take in it."""
        what = f"ranges[{self.levers.schema.names[position]!r}]"
        is_date = self.levers.schema.columns[position].is_date
        kind = Date if is_date else float
        try:
            low, high = _as_pair(given, is_date)
        except (TypeError, ValueError, OverflowError):
            expected = f"two {'dates' if is_date else 'numbers'}, the lower first"
            raise checks.fault(what, given, f"{expected}; None leaves an end open") from None
        domain = self.levers.domain(self._reference, position)
        if low > domain.high or high < domain.low:
            ends = " to ".join(value_text(kind(end)) for end in (domain.low, domain.high))
            raise checks.fault(what, given, f"a range that meets the reference rows', {ends}")
        low = -math.inf if low <= domain.low else domain.at_least(low)
        high = math.inf if high >= domain.high else domain.at_most(high)
        if low > high and domain.step:
            expected = f"a range with a multiple of {domain.step:g}, the column's resolution"
            raise checks.fault(what, given, expected)
        return low, high

    def _keep_between(self, position: int, low: float, high: float) -> None:
        if (lever := self.levers.lever_of[position]) < 0:
            return
        if self.records["kind"][lever] == DUMMIES:
            for value, direction in enumerate(["may_fall", "may_rise"]):
                if not low <= value <= high:
                    self._forbid(position, direction)
            return
        bins = self.bins[self.levers.bins_of(lever)]
        bins["low"], bins["high"] = np.maximum(bins["low"], low), np.minimum(bins["high"], high)
        empty = bins["low"] > bins["high"]
        bins["low"][empty] = bins["high"][empty] = np.nan

    def _keep_levels(self, position: int, given: Any) -> None:
        """A list names the levels. A pair of numbers is a range, if the levels are numbers."""
        levels = self.levers.schema.columns[position].levels or ()
        if not levels:  # the model drops the column, or takes it as free text
            return
        is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
        listed = [*map(plain, given)] if is_list else []
        is_numeric = not any(isinstance(value, str) for value in (*levels, *listed))
        if is_numeric and isinstance(given, tuple) and len(listed) == 2:
            low, high = (-math.inf if listed[0] is None else listed[0]), listed[1]
            listed = [v for v in levels if low <= v and (high is None or v <= high)]  # type: ignore[operator]
        if not listed or not set(listed) <= set(levels):
            shown = ", ".join(map(repr, levels[:12])) + ", ..." * (len(levels) > 12)
            what = f"ranges[{self.levers.schema.names[position]!r}]"
            raise checks.fault(what, given, f"a list of some of its categories: {shown}")
        codes = np.flatnonzero([level in listed for level in levels])
        if (lever := self.levers.lever_of[position]) >= 0 and self.records["kind"][lever] == LEVELS:
            bins = self.bins[self.levers.bins_of(lever)]
            bins["low"][~np.isin(bins["low"], codes)] = np.nan
        else:
            self._keep_between(position, codes.min(), codes.max())

    def restricted(self, old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
        """Proposed rows, with each lever that breaks a limit put back. It ignores `max_changes`."""
        kept = old.copy()
        levers = self.levers.lever_of[differ(old, new).any(axis=0)]
        for lever in np.unique(levers[levers >= 0]):
            columns, record = self.levers.columns[lever], self.records[lever]
            before, after = old[:, columns], new[:, columns]
            allows = _allows_dummies if record["kind"] == DUMMIES else self._allows_value
            allowed = allows(record, self.bins[self.levers.bins_of(lever)], before, after)
            kept[:, columns] = np.where(allowed[:, None], after, before)
        return kept

    def _allows_value(self, record: Any, bins: Any, before: Any, after: Any) -> NDArray[np.bool_]:
        old, new, missing = before[:, 0], after[:, 0], self.levers.missing[record["column"]]
        if record["kind"] == LEVELS:
            old, new = (np.fmin(codes, len(bins) - 1).astype(np.intp) for codes in (old, new))
            allowed, old, new = ~np.isnan(bins["low"][new]), bins["key"][old], bins["key"][new]
        else:
            at = np.where(new == record["marker"], -1, np.searchsorted(bins["key"][:-1], new))
            allowed = (new >= bins["low"][at]) & (new <= bins["high"][at])
            old = np.where(old == missing, np.nan, old)
        if record["may_rise"] and record["may_fall"]:
            return allowed
        return allowed & np.where(
            new > old, record["may_rise"], (new < old) & record["may_fall"]
        ).astype(bool)


def differ(old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.bool_]:
    """Which cells were changed. No change makes a value missing."""
    return (old != new) & ~np.isnan(new)


def _allows_dummies(_: Any, bins: Any, before: Any, after: Any) -> NDArray[np.bool_]:
    allowed = np.ones(len(before), dtype=np.bool_)
    for cells, end in ((before, "high"), (after, "low")):
        at = np.where(cells.any(axis=1), cells.argmax(axis=1), len(bins) - 2)
        is_one_hot = ((cells == 0) | (cells == 1)).all(axis=1) & (cells.sum(axis=1) <= 1)
        allowed &= is_one_hot & ~np.isnan(bins[end][at])
    return allowed


def _as_pair(given: Any, is_date: bool) -> tuple[float, float]:
    def number(value: Any, if_open: float) -> float:
        if value is None:
            return if_open
        if not is_date and not isinstance(plain(value), Real):
            raise TypeError
        return Date.of(value) if is_date else float(value)

    first, second = given
    low, high = number(first, -math.inf), number(second, math.inf)
    if isinstance(given, Mapping | set) or not low <= high:
        raise ValueError
    return low, high


def _class_position(fitted: Fitted, to: Any) -> int:
    """The place of a label, or failing that of a class name, or of a label's text."""
    labels = fitted.predictor.classes.tolist()
    if np.ndim(to) == 0:
        for spellings in (labels, list(fitted.context.class_names), [*map(str, labels)]):
            if to in spellings:
                return spellings.index(to)
    raise checks.fault("to", to, f"one of the model's classes, {labels[:12]}")
