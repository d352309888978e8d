"""A pickle names one loader, holds no more than it must, and is refused if it is damaged."""

import copy
import copyreg
import pickle

import numpy as np
import pytest
from core_cases import boosted, data

from adawhips import AdaWHIPS, _core
from adawhips._storage import pickles

X, y = data(200, 3)


@pytest.fixture(scope="module")
def explainer():
    model = boosted(X, y, n_estimators=8)
    explainer = AdaWHIPS(model, search="greedy", class_names=["mild", "moderate", "severe"])
    return explainer.fit(X[:150], y[:150], X_holdout=X[150:], y_holdout=y[150:])


@pytest.fixture
def no_kernels(monkeypatch):
    """Fails the test if a loaded explainer gets as far as weighing its paths."""
    monkeypatch.setattr(_core, "WeighedPaths", lambda *_: pytest.fail("a kernel was reached"))


def stored_bytes(fitted, part):
    """How a part of the explainer appears in its pickle."""
    ensemble = fitted.predictor.reading.ensemble
    owner, _, name = part.partition(".")
    value = getattr({"trees": ensemble, **vars(fitted)}[owner], name)
    if isinstance(value, float):
        return np.array(value, ">f8").tobytes()
    return getattr(value, "matrix", value).tobytes()


@pytest.mark.parametrize(
    "part",
    [
        *(f"trees.{name}" for name in ("starts", "children", "feature", "cut", "values")),
        "trees.tie_band",
        *(f"reference.{name}" for name in ("table", "labels", "outcomes")),
        *(f"holdout.{name}" for name in ("table", "labels", "outcomes")),
        *(f"options.{name}" for name in ("target_stability", "top_fraction", "tolerance")),
    ],
)
def test_a_flipped_bit_is_refused(explainer, no_kernels, part):
    saved, stored = pickle.dumps(explainer._fitted), stored_bytes(explainer._fitted, part)
    start = saved.index(stored)
    for bit in np.random.default_rng(0).integers(8 * len(stored), size=25).tolist():
        damaged = bytearray(saved)
        damaged[start + bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(damaged)


@pytest.mark.parametrize(("name", "other"), [(b"severe", b"sevepe"), (b"\x02x1", b"\x02x9")])
def test_a_changed_name_is_refused(explainer, no_kernels, name, other):
    saved = pickle.dumps(explainer._fitted)
    assert name in saved
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(saved.replace(name, other))


def test_a_truncated_file_is_refused(explainer, no_kernels):
    saved = pickle.dumps(explainer._fitted)
    for size in range(0, len(saved) - 8, len(saved) // 60):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(saved[:size])


@pytest.mark.parametrize("name", ["labels", "outcomes"])
def test_a_shortened_array_is_refused(explainer, name):
    reference = explainer._fitted.reference
    load, (version, kind, fields, checksum) = copyreg.dispatch_table[type(reference)](reference)
    with pytest.raises(ValueError, match="damaged"):
        load(version, kind, fields | {name: fields[name][:-1]}, checksum)


def test_a_newer_format_is_refused(explainer, no_kernels):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pickles, "VERSION", 99)
        saved = pickle.dumps(explainer)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        pickle.loads(saved)


def test_an_absent_option_takes_its_default_and_an_unknown_one_is_refused():
    assert pickles.load(2, "term", {"feature": "a", "op": "is missing"}, None).position is None
    with pytest.raises(ValueError, match=r"colour.*Upgrade"):
        pickles.load(2, "term", {"feature": "a", "op": "is missing", "colour": 1}, None)


def test_a_shallow_copy_shares_the_fitted_state(explainer):
    assert copy.copy(explainer)._fitted is explainer._fitted
