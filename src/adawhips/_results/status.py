"""The status of a rule. Each function takes the figures of one rule, or arrays of them."""

from __future__ import annotations

from enum import IntEnum, StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import figures

FEWEST_REAL_ROWS = 10
STANDARD_ERRORS = 2  # a difference smaller than this many may be chance


class Status(StrEnum):
    """Whether a reader can rely on a rule for the explained row."""

    REACHED = "reached"
    BELOW_TARGET = "below_target"
    UNFAMILIAR = "unfamiliar"
    NO_COVERAGE = "no_coverage"
    NO_TERMS = "no_terms"


class Cause(IntEnum):
    """Why a rule has its status. The first that applies is the cause."""

    NO_TERMS = 0
    NO_COVERAGE = 1
    UNFAMILIAR = 2
    IMPRECISE = 3  # the leading figure is under the target
    FEW_ROWS = 4  # it covers too few real rows
    CONTRADICTED = 5  # other evidence than the leading figure puts it clearly under the target
    LIKE_THE_PRIOR = 6  # it does not clearly halve the exceptions that the prior leaves
    REACHED = 7

    @property
    def status(self) -> Status:
        return Status.__members__.get(self.name, Status.BELOW_TARGET)


class Evidence(NamedTuple):
    """All that a status rests on."""

    target: float
    n_classes: int
    prior: Any
    n_terms: Any
    is_unfamiliar: Any
    n_covered: Any  # reference rows
    n_agreeing: Any
    holdout_n_covered: Any  # 0 without a holdout
    holdout_n_agreeing: Any
    expected_precision: Any  # None in a result that was saved without an estimate


def _clearly_under(share: Any, n_agreeing: Any, n_covered: Any) -> Any:
    shortfall = share * n_covered - n_agreeing - 0.5  # the half, as counts are whole
    return shortfall > STANDARD_ERRORS * (n_covered * share * (1 - share)) ** 0.5


def _faults(e: Evidence) -> list[Any]:
    """Whether each `Cause` but the last applies."""
    basic = [e.n_terms == 0, e.n_covered == 0, e.is_unfamiliar]
    if e.expected_precision is None:
        return [*basic, figures.stability(e.n_agreeing, e.n_covered, e.n_classes) < e.target]
    held_m, held_n = e.holdout_n_covered, e.holdout_n_agreeing
    leads = figures.holdout_leads(held_m)
    leading = leads * figures.precision(held_n, held_m) + (1 - leads) * e.expected_precision
    real_m, real_n = e.n_covered + held_m, e.n_agreeing + held_n
    # The reference rows never vouch for a rule, but they can speak against it. Nor may a lucky
    # run of holdout rows carry a rule that is expected to fall well short.
    lenient = max(e.target - 0.05, 0)
    is_proved = _clearly_under(1 - lenient, held_m - held_n, held_m)
    contradicted = (
        _clearly_under(e.target, held_n, held_m)
        | (real_n < lenient * real_m)
        | ((e.expected_precision < lenient) > is_proved)
    )
    beats_prior = _clearly_under(1 - e.prior, real_m - real_n, real_m) & (
        2 * (1 - leading) <= 1 - e.prior
    )
    return [*basic, leading < e.target, real_m < FEWEST_REAL_ROWS, contradicted, beats_prior == 0]


@lru_cache(maxsize=2**12)  # the wording of a status asks for its cause several times
def cause_of(evidence: Evidence) -> Cause:
    return next((Cause(at) for at, fault in enumerate(_faults(evidence)) if fault), Cause.REACHED)


def statuses_of(evidence: Evidence) -> Any:
    """The value of each `Status`, for evidence that holds arrays."""
    faults = _faults(evidence)
    causes = np.select(faults, list(range(len(faults))), Cause.REACHED)
    return np.array([cause.status.value for cause in Cause], dtype=object)[causes]
