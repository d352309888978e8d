import numpy as np
import pytest
from scipy import sparse

from adawhips._data.profile import dummy_groups, resolution
from adawhips._data.table import Table


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([100, 2000, np.nan, np.inf], 1.0),
        ([], 1.0),
        ([1e300, 4], 1.0),
        ([0.1 + 0.2, 7], 0.1),
        (np.float32([36.6, 1234.57]), 0.01),
        ([*range(100), 0.125], 0.001),
        ([3e-12, 5e-12], 1e-12),
        ([1 / 3, 2], 0.0),
        (np.random.default_rng(0).normal(size=200), 0.0),
        (np.random.default_rng(0).normal(size=200).astype("f4"), 0.0),
    ],
)
def test_resolution(values, expected):
    assert resolution(np.asarray(values)) == expected


def one_hot(rng, shares, n_rows=2000):
    return np.eye(len(shares))[rng.choice(len(shares), n_rows, p=shares)]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shuffled", [False, True])
def test_codes_are_told_from_flags_and_numbers(kind, shuffled):
    rng = np.random.default_rng(0)
    blocks = [
        rng.random((2000, 2)) < [0.5, 0.01],
        one_hot(rng, [0.02, 0.08, 0.5, 0.4]),
        one_hot(rng, [0.4, 0.3, 0.2, 0.1])[:, 1:],
        one_hot(rng, [0.5, 0.5]),
        rng.integers(3, size=(2000, 1)),
    ]
    order = rng.permutation(12) if shuffled else np.arange(12)
    groups = dummy_groups(Table(kind(np.hstack(blocks)[:, order]), {}))
    found = sorted(sorted(order[group].tolist()) for group in groups)
    assert found == [[2, 3, 4, 5], [6, 7, 8], [9, 10]]


def test_rare_flags_that_never_coincide_are_no_group():
    flags = np.random.default_rng(0).random((1000, 300)) < 0.005
    assert dummy_groups(Table(flags.astype(float), {})) == []


def test_category_codes_are_not_dummies():
    code = one_hot(np.random.default_rng(0), [0.5, 0.5])
    assert dummy_groups(Table(code, {0: ["a", "b"]})) == []
    assert dummy_groups(Table(code, {0: [False, True]})) == [[0, 1]]
