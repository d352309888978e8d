"""The least distance of any what-if answer, by a mixed-integer program. For float32 rows.

It shares no code with the search but the reading of the trees and of a column's resolution.
Each column chooses among its sorted candidate values, through a binary variable for each "is above
the i-th". Each tree chooses one leaf, which its splits must allow.
"""

import numpy as np
from scipy import optimize, sparse

from adawhips._data.profile import resolution

SECONDS = 5  # after which the solver's lower bound stands in for the optimum


class Program:
    """`groups` lists the columns of each one-hot code, and `fixed` those that must not change."""

    def __init__(self, ensemble, reference, groups, fixed=(), max_changes=np.inf):
        self.ensemble, self.groups, self.max_changes = ensemble, groups, max_changes
        self.spans = np.ptp(reference.astype(float), axis=0)
        self.spans[self.spans == 0] = 1
        self.values = [
            _beside_cuts(column, ensemble.cut[ensemble.feature == at])
            for at, column in enumerate(reference.T)
        ]
        for at in fixed:
            self.values[at] = np.zeros(0)

    def least_distance(self, row, label, at_most):
        """The optimum or a lower bound (infinite with no answer), and whether the solver finished.

        `at_most` is the distance of a known answer, or infinite. Leaving out all that lies further
        away changes no optimum, and makes the program much smaller.
        """
        best, is_solved = at_most, True
        for other in range(len(self.ensemble.classes)):
            if other != label:
                distance, finished = _Model(self, row, best * 1.0001).solve(other, label)
                best, is_solved = min(best, distance), is_solved and finished
        return best, is_solved


def _beside_cuts(column, cuts):
    """The column's ends, and the values that it can have just below and just above each cut."""
    if step := resolution(column):
        near = ((np.floor(cuts / step) + np.arange(-1, 3)[:, None]) * step).astype("f4")
    else:
        near = np.nextafter(cuts.astype("f4"), np.float32([[-np.inf], [np.inf]]))
        near = np.vstack([near, cuts.astype("f4")])
    below = np.where(near <= cuts, near, -np.inf).max(axis=0)
    above = np.where(near > cuts, near, np.inf).min(axis=0)
    values = np.unique([*below, *above, column.min(), column.max()]).astype(float)
    return values[(values >= column.min()) & (values <= column.max())]


class _Model:
    def __init__(self, program, row, radius):
        self.ensemble, self.radius = program.ensemble, radius
        self.objective, self.offset, self.rows = [], 0.0, []
        self.values, self.costs, self.first = [], [], []
        for values, own, span in zip(program.values, row.tolist(), program.spans, strict=True):
            values = np.union1d(values[np.abs(values - own) / span <= radius], [own])
            costs, first = np.abs(values - own) / span, len(self.objective)
            self.values.append(values), self.costs.append(costs), self.first.append(first)
            self.objective += np.diff(costs).tolist()
            self.offset += costs[0]
            for above in range(first + 1, len(self.objective)):
                self.rows.append(({above - 1: 1, above: -1}, 0, np.inf))
        self.n_binary = len(self.objective)
        for group in program.groups:
            free = [at for at in group if len(self.values[at]) == 2]
            ones = row[free].sum()
            is_held = row[group].sum() > ones  # the one is in a column that cannot change
            self.rows.append(({self.first[at]: 1 for at in free}, ones, 1 - is_held))
        self.limit_changes(row, program.max_changes)
        self.leaves = {}  # variable: (tree, node)
        for tree, root in enumerate(self.ensemble.starts[:-1]):
            self.rows.append((dict.fromkeys(self.add_leaves(tree, root, {}), 1), 1, 1))

    def limit_changes(self, row, most):
        """A column has changed if it is above its own value, or not above the one before."""
        terms = {}
        for values, own, first in zip(self.values, row, self.first, strict=True):
            place = np.searchsorted(values, own)
            if place < len(values) - 1:
                terms[first + place] = 1
            if place > 0:
                terms[first + place - 1], most = -1, most - 1
        self.rows.append((terms, -np.inf, most))

    def add_leaves(self, tree, node, box):
        """The variables of the leaves under a node that lie within the radius."""
        if (
            sum(self.costs[at][a:b].min(initial=np.inf) for at, (a, b) in box.items())
            >= self.radius
        ):
            return []
        column = self.ensemble.feature[node]
        if column < 0:
            self.leaves[len(self.objective)] = tree, node
            self.objective.append(0.0)
            return [len(self.objective) - 1]
        size = len(self.values[column])
        start, stop = box.get(column, (0, size))
        n_left = np.searchsorted(self.values[column], self.ensemble.cut[node], "right")
        left, right = (
            self.add_leaves(tree, child, {**box, column: part})
            for child, part in zip(
                self.ensemble.children[node],
                [(start, min(stop, n_left)), (max(start, n_left), stop)],
                strict=True,
            )
        )
        if 0 < n_left < size:
            above = self.first[column] + n_left - 1
            self.rows.append(({**dict.fromkeys(left, 1), above: 1}, -np.inf, 1))
            self.rows.append(({**dict.fromkeys(right, 1), above: -1}, -np.inf, 0))
        return left + right

    def solve(self, other, label):
        ensemble, lead = self.ensemble, {}
        for variable, (tree, node) in self.leaves.items():
            scores, first = np.zeros(len(ensemble.classes)), ensemble.tree_class[tree]
            scores[first : first + ensemble.values.shape[1]] = ensemble.values[node]
            lead[variable] = scores[other] - scores[label]
        needed = ensemble.base[label] - ensemble.base[other] + (1e-5 if other > label else 0)
        terms, lows, highs = zip(*self.rows, (lead, needed, np.inf), strict=True)
        matrix = sparse.lil_array((len(terms), len(self.objective)))
        for at, row in enumerate(terms):
            matrix.rows[at], matrix.data[at] = list(row), list(row.values())
        # Scaled up, since the solver also stops at an absolute gap of 1e-6.
        scale = 1e3
        result = optimize.milp(
            scale * np.array(self.objective),
            constraints=optimize.LinearConstraint(matrix.tocoo(), lows, highs),
            integrality=np.arange(len(self.objective)) < self.n_binary,
            bounds=optimize.Bounds(0, 1),
            options={"time_limit": SECONDS, "mip_rel_gap": 1e-5},
        )
        if result.status == 2:  # no answer within the radius
            return np.inf, True
        bound = result.mip_dual_bound
        return (0.0 if bound is None else bound / scale + self.offset), result.status == 0
