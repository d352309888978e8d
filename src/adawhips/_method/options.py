"""The explainer's options, checked once."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from .._runtime.checks import fault, fraction, names, whole

MAX_BOOTSTRAPS = 10_000
COVERAGE_WEIGHT = 0.35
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
    threshold: float | None = None

    @classmethod
    def of(cls, given: Any) -> Options:
        """Read and check the attributes of an explainer."""
        if not isinstance(given.search, str) or given.search not in SEARCHES:
            raise fault("search", given.search, "'greedy' or 'beam'")
        max_terms = given.max_terms
        options = cls(
            target_stability=fraction("target_stability", given.target_stability),
            top_fraction=fraction("top_fraction", given.top_fraction),
            tolerance=fraction("tolerance", given.tolerance, zero=True),
            max_terms=None if max_terms is None else whole("max_terms", max_terms, 1),
            n_bootstraps=whole("n_bootstraps", given.n_bootstraps, 0, MAX_BOOTSTRAPS),
            random_state=whole("random_state", given.random_state, 0),
            search=str(given.search),
            coverage_weight=fraction("coverage_weight", given.coverage_weight, zero=True),
            exclude_features=names("exclude_features", given.exclude_features),
            threshold=None if given.threshold is None else _threshold(given.threshold),
        )
        if options.search == "greedy" and options.coverage_weight != COVERAGE_WEIGHT:
            raise ValueError(
                f"coverage_weight is {options.coverage_weight}, but search='greedy' does not use "
                "it. Leave it out, or use the default search."
            )
        return options

    def to_dict(self) -> dict[str, Any]:
        """As a result's provenance holds them, ready for JSON."""
        return asdict(self) | {"exclude_features": list(self.exclude_features)}


def _threshold(value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise fault("threshold", value, "a probability above 0 and below 1, such as 0.3")
    return float(value)
