"""Making answers smaller for as long as the model still gives the wanted decision."""

from __future__ import annotations

import numpy as np

from ._asking import Asker, Matrix, Rows
from ._limits import differ

# The shares of a change that are tried as cuts. The last comes to a single step.
_CUTS = (1.0, 0.75, 0.5, 0.25, 0.1, 0.03, 1e-6)
_SHRINKING_ROUNDS = 5


def shrink(asker: Asker, answers: Matrix, rows: Rows) -> None:
    """Cut some rows' changes down in place, and leave none that is needless."""
    gaining = rows
    for _ in range(_SHRINKING_ROUNDS):
        if len(gaining):
            gaining = _shrink_once(asker, answers, gaining, _CUTS)
    prune(asker, answers, gaining)


def prune(asker: Asker, answers: Matrix, rows: Rows) -> None:
    """Undo, in place, the changes that some rows' answers can do without."""
    while len(rows):  # each round undoes a change in every row that stays
        rows = _shrink_once(asker, answers, rows, (1.0,))


def stretched(asker: Asker, rows: Rows, new: Matrix, share: float) -> Matrix:
    """Each changed number moved further by a share of its change, or back if that is negative.

    It moves by at least one step of its column, unless a limit forbids the result.
    """
    old, moved, domains = asker.old[rows], new.copy(), asker.limits.levers.domains
    for column in domains.keys() & np.flatnonzero(differ(old, new).any(axis=0)).tolist():
        at = np.flatnonzero(np.isfinite(old[:, column]) & (old[:, column] != new[:, column]))
        change = new[at, column] - old[at, column]
        size = np.maximum(np.abs(share * change), domains[column].step)
        moved[at, column] = domains[column].rounded(
            new[at, column] + np.copysign(size, share * change), size
        )
    moved = asker.limits.restricted(old, moved)
    return np.where(differ(old, moved), moved, new)


def _cut_down(asker: Asker, rows: Rows, new: Matrix, share: float) -> Matrix:
    if share == 1:
        return asker.old[rows]
    smaller = stretched(asker, rows, new, -share)
    return np.where(asker.costs(rows, smaller) < asker.costs(rows, new), smaller, new)


def _shrink_once(asker: Asker, answers: Matrix, rows: Rows, shares: tuple[float, ...]) -> Rows:
    """Try each lever alone, then as many together as will do. Returns the rows that gained."""
    levers, new = asker.limits.levers, answers[rows]
    options = np.stack([_cut_down(asker, rows, new, share) for share in shares])
    option, row, column = np.nonzero((options != new) & ~np.isnan(new))
    option, row, lever = np.unique([option, row, levers.lever_of[column]], axis=1)

    def alone(option: Rows, row: Rows, lever: Rows) -> Matrix:
        return np.where(levers.lever_of == lever[:, None], options[option, row], new[row])

    holds = asker.are_answers(rows[row], alone, option, row, lever)
    smallest = new.copy()
    for at in np.flatnonzero(holds)[::-1]:  # the deepest cut that holds is written last
        columns = levers.columns[lever[at]]
        smallest[row[at], columns] = options[option[at], row[at], columns]

    # Each row's levers take turns, the greatest saving first.
    row, lever = np.unique([row[holds], lever[holds]], axis=1)
    saved = asker.costs(rows, new) - asker.costs(rows, smallest)
    savings = [saved[at, levers.columns[own]].sum() for at, own in zip(row, lever, strict=True)]
    order = np.lexsort((np.negative(savings), row))
    row, lever, turns = row[order], lever[order], np.arange(len(row))
    turn_of = np.full((len(rows), len(levers) + 1), len(row))  # the last is for lever -1
    turn_of[row, lever] = turns

    def together(row: Rows, turn: Rows) -> Matrix:
        has_had_turn = turn_of[row][:, levers.lever_of] <= turn[:, None]
        return np.where(has_had_turn, smallest[row], new[row])

    holds = np.diff(row, prepend=-1) > 0  # a row's first turn was tried alone
    holds[~holds] = asker.are_answers(rows[row[~holds]], together, row[~holds], turns[~holds])
    last = turns[holds][np.diff(row[holds], append=len(rows)) > 0]
    answers[rows[row[last]]] = together(row[last], last)
    return rows[row[last]]
