"""A pickle names one loader, holds no more than it must, and is refused if it is damaged."""

import copy
import copyreg
import inspect
import io
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from core_cases import boosted, data
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from small_models import xgboost

from adawhips import AdaWHIPS, Explanations, _core
from adawhips._results.batch_data import Explained
from adawhips._storage import pickles
from adawhips._storage.pickles.registry import KINDS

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


def test_every_argument_of_a_saved_class_is_listed():
    """One that is not would silently come back as its default."""
    worked_out_again = {"fitted state": {"threads"}, "batch": {"class_index"}}
    for name, kind in KINDS.items():
        if not issubclass(kind.cls, float | str):
            arguments = inspect.signature(Explained if name == "batch" else kind.cls).parameters
            assert arguments.keys() - kind.fields == worked_out_again.get(name, set()), name


def test_a_shallow_copy_shares_the_fitted_state(explainer):
    assert copy.copy(explainer)._fitted is explainer._fitted


def test_batches_that_were_saved_together_can_be_joined(explainer):
    halves = pickle.loads(pickle.dumps([explainer.explain(X[:5]), explainer.explain(X[5:9])]))
    assert Explanations.concat(halves).rule_texts() == explainer.explain(X[:9]).rule_texts()


def ward_patients(as_kind="category"):
    """Each person has an ID in a dropped column and in the index. Some have a ward of their own."""
    ids = [f"person{at:03}" for at in range(len(X))]
    wards = [f"own{at:03}" if at >= 150 else "AB"[at % 2] for at in range(len(X))]
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "ward": wards, "who": ids})
    steps = make_column_transformer(
        ("passthrough", ["a", "b"]), (OneHotEncoder(handle_unknown="ignore"), ["ward"])
    )
    model = make_pipeline(steps, xgboost()).fit(frame[:150], y[:150])
    if as_kind == "polars":
        return model, pl.from_pandas(frame).with_columns(pl.col("who").cast(pl.Enum(ids)))
    if as_kind == "text":
        return model, frame.set_index(frame.who)
    frame = frame.astype({"who": "category", "ward": "category"})
    return model, frame.set_index(["who", "ward"] if as_kind == "levels" else "who", drop=False)


def people_in(saved):
    return {int(number) for number in re.findall(rb"(?:person|own)(\d{3})", saved)}


@pytest.mark.parametrize("as_kind", ["category", "levels", "text", "polars"])
def test_no_export_of_one_row_names_anyone_else(as_kind):
    model, frame = ward_patients(as_kind)
    explainer = AdaWHIPS(model).fit(frame[:140], X_holdout=frame[140:150])
    for batch in (explainer.explain(frame)[170:171], explainer.explain(frame[170:171])):
        assert people_in(pickle.dumps(batch)) == {170}
        assert people_in(pickle.dumps(batch[0])) <= {170}
        assert people_in(batch.to_json().encode() + batch[0].to_json().encode()) <= {170}
        assert list(pickle.loads(pickle.dumps(batch))) == list(batch)


def test_a_saved_explainer_keeps_no_column_that_the_model_never_reads():
    model, frame = ward_patients()
    frame = frame.reset_index(drop=True)
    explainer = AdaWHIPS(model).fit(frame[:140], X_holdout=frame[140:150])
    saved = pickle.dumps(explainer)
    assert not people_in(saved)
    assert list(pickle.loads(saved).explain(frame)) == list(explainer.explain(frame))


def our_names_in(value):
    names = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(pickle.dumps(value))).load()
    return {name for name in names if name.startswith("adawhips")}


def test_a_file_names_only_the_loader(explainer):
    batch = explainer.explain(np.vstack([X[:9], X[:1] * 99]))
    results = [batch, Explanations.from_json(batch.to_json()), list(batch), batch.evaluate(X)]
    results += [batch.summary(), batch[0].status, explainer.examples(X[0])]
    assert our_names_in([explainer, results]) == {"adawhips._storage.pickles.load"}
