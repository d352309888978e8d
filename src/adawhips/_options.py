"""The explainer's options, checked once."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

MAX_BOOTSTRAPS = 10_000
SEARCHES = ("greedy", "beam")


@dataclass(frozen=True)
class Options:
    """Every option that shapes a rule. See `AdaWHIPS` for their meaning."""

    target_stability: float
    top_fraction: float
    tolerance: float
    max_terms: int | None
    n_bootstraps: int
    random_state: int
    search: str
    coverage_weight: float
    exclude_features: tuple[str, ...]

    @classmethod
    def of(cls, given: Any) -> Options:
        """Read and check the attributes of an explainer."""
        if not isinstance(given.search, str) or given.search not in SEARCHES:
            raise ValueError(_fault("search", given.search, "'greedy' or 'beam'"))
        max_terms = given.max_terms
        return cls(
            target_stability=_fraction("target_stability", given.target_stability),
            top_fraction=_fraction("top_fraction", given.top_fraction),
            tolerance=_fraction("tolerance", given.tolerance, zero=True),
            max_terms=None if max_terms is None else whole("max_terms", max_terms, 1),
            n_bootstraps=whole("n_bootstraps", given.n_bootstraps, 0, MAX_BOOTSTRAPS),
            random_state=whole("random_state", given.random_state, 0),
            search=str(given.search),
            coverage_weight=_fraction("coverage_weight", given.coverage_weight, zero=True),
            exclude_features=names("exclude_features", given.exclude_features),
        )


def _fault(name: str, found: Any, expected: str) -> str:
    return f"{name} is {reprlib.repr(found)}; expected {expected}."


def _fraction(name: str, value: Any, *, zero: bool = False) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not (0 < value <= 1 or (zero and value == 0)):
        expected = "a number from 0 to 1" if zero else "a number above 0 and at most 1"
        raise ValueError(_fault(name, value, expected))
    return float(value)


def whole(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        bound = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most:,}"
        raise ValueError(_fault(name, value, f"a whole number {bound}"))
    return int(value)


def names(name: str, given: Any, count: int | None = None) -> tuple[str, ...]:
    """A list of names; with `count`, that many, all different."""
    is_list = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if not is_list or isinstance(given, str | bytes | dict):
        raise ValueError(_fault(name, given, "a list of names, such as ['age']"))
    found = tuple(map(str, given))
    if count is not None and not len(found) == len(set(found)) == count:
        raise ValueError(
            f"{name} has {len(found)} names, {len(set(found))} of them distinct; expected "
            f"{count} distinct names, in the model's order."
        )
    return found
