"""The kernels index without checks, so an Ensemble must refuse every malformed tree."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import walking

from adawhips._ensemble import Column, Ensemble, Tree

FIELDS = {
    "left": [1, -1, 3, -1, -1],
    "right": [2, -1, 4, -1, -1],
    "feature": [0, -2, 1, -2, -2],
    "cut": [0.5, -2, 0, -2, -2],
    "missing_left": [True, False, False, False, False],
    "values": [[9], [-1], [9], [2], [-3]],
    "left_set": [-1, -1, 0, -1, -1],
}
OPTIONS = {
    "classes": np.array(["no", "yes"]),
    "columns": [Column(), Column(levels=("a", "b"))],
    "tree_class": [1, 1],
    "left_sets": [frozenset({1})],
}


def build(**changes):
    """A sound tree, then one with the changes."""
    sound = Tree(**{name: np.array(field) for name, field in FIELDS.items()})
    changed = sound._replace(**{k: np.array(v) for k, v in changes.items() if k in FIELDS})
    options = OPTIONS | {k: v for k, v in changes.items() if k not in FIELDS}
    return Ensemble.from_trees([sound, changed], **options)


def test_joined_trees_score_as_worked_on_paper():
    ensemble = build(cut=[1.5, 0, 0, 0, 0], base=[0, 0.25])
    X = np.array([[0.5, "b"], [1, "b"], [2, "a"], [None, "b"], [2, "new"]], dtype=object)
    assert walking.scores(ensemble, X)[:, 1].tolist() == [-1.75, 1.25, -5.75, -1.75, -5.75]
    assert ensemble.children[5:].tolist() == [[6, 7], [6, 6], [8, 9], [8, 8], [9, 9]]


@pytest.mark.parametrize(
    "changes",
    [
        {"left": [1, -1, 0, -1, -1]},  # a cycle
        {"left": [1, -1, 2, -1, -1]},  # its own child
        {"left": [1, -1, 5, -1, -1]},  # past the end
        {"left": [1, -1, -3, -1, -1]},  # into the tree before
        {"left": [1, -1, 3 + 2**32, -1, -1]},  # valid once wrapped to 32 bits
        {"left": np.array([1, -1, 2**31 - 1, -1, -1], np.int32)},
        {"left": [1, -1, 4, -1, -1]},  # two links to one node
        {"left": [1, -1, -1, -1, -1]},  # one child
        {"left": [1, -1, -1, -1, -1], "right": [2, -1, -1, -1, -1]},  # orphans
        {"feature": [2, -2, 1, -2, -2]},
        {"feature": [-1, -2, 1, -2, -2]},
        {"feature": [2**32, -2, 1, -2, -2]},
        {"feature": [0, -2, 1]},
        {"cut": [np.nan, 0, 0, 0, 0]},
        {"values": [[0], [np.inf], [0], [0], [0]]},
        {"left_set": [-1, -1, 1, -1, -1]},
        {"left_set": [-1, -1, 2**32, -1, -1]},
        {"left_set": [-1, -1, -1, -1, -1]},
        {"left_set": [0, -1, 0, -1, -1]},
        {"left_sets": [frozenset({3})]},
        {"left_sets": [frozenset({-1})]},
        {"tree_class": [1, 2]},
        {"tree_class": [1, -1]},
        {"tree_class": [1]},
        {"base": [0, np.nan]},
        {"base": [0]},
        {"probabilities": np.zeros((9, 2))},
    ],
    ids=str,
)
def test_malformed_trees_are_refused(changes):
    with pytest.raises(ValueError, match="malformed"):
        build(**changes)


def test_no_trees_are_refused():
    with pytest.raises(ValueError, match="0 trees"):
        Ensemble.from_trees([], **OPTIONS)


def test_copies_and_pickles_are_checked_too():
    ensemble = build()
    with pytest.raises(ValueError, match="malformed"):
        replace(ensemble, cut=ensemble.cut.astype(np.float32))
    ensemble.children[0, 0] = 7
    with pytest.raises(ValueError, match="malformed"):
        pickle.loads(pickle.dumps(ensemble))
