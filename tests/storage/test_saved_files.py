"""The files of every released format open, with the figures that they were saved with."""

import json
import pickle
from importlib.metadata import distributions
from pathlib import Path

import joblib
import numpy as np
import pytest

from adawhips import AdaWHIPS

SAVED = Path(__file__).parents[1] / "saved"
FOLDERS = sorted(SAVED.glob("format_*"))
EXPLAINERS = list(json.loads((FOLDERS[0] / "figures.json").read_text()))
# The rest of a newly explained row may be worded or judged better than it was.
COUNTS = ["prediction", "n_terms", "n_covered", "n_agreeing", "outcome_rate", "prior"]
COUNTS += ["holdout_n_covered", "holdout_n_agreeing", "holdout_outcome_rate"]


class Folder:
    def __init__(self, path):
        self.path = path
        self.figures = json.loads((path / "figures.json").read_text())
        self.rows = self.load("rows")

    def load(self, name):
        return pickle.loads((self.path / f"{name}.pickle").read_bytes())


@pytest.fixture(scope="module", params=FOLDERS, ids=lambda path: path.name)
def folder(request):
    def release(pin):
        return pin.lower().split(".")[:2]

    installed = [release(f"{one.name}=={one.version}") for one in distributions()]
    for pin in (request.param / "libraries.txt").read_text().split():
        if release(pin) not in installed:  # CI has a stage with these very versions
            pytest.skip(f"The models in these files need {pin}.")
    return Folder(request.param)


def assert_figures(batch, saved, keys):
    columns = batch.to_columns()
    for key in keys:
        np.testing.assert_equal(columns[key].tolist(), saved[key], key)


def assert_explains_as_it_did(explainer, X, saved):
    batch = explainer.explain(X)
    assert batch.provenance.model_fingerprint == saved["model_fingerprint"]
    assert batch.provenance.options["search"] == explainer.search
    if explainer.search == "beam":
        assert_figures(batch, saved, ["prediction", "prior"])
    else:
        assert_figures(batch, saved, COUNTS)
        assert [list(one.contrasts) for one in batch] == saved["contrasts"]


@pytest.mark.parametrize("name", EXPLAINERS)
def test_an_explainer_explains_as_it_did(folder, name):
    explainer = folder.load(name)
    assert explainer.search == ("beam" if name == "beam" else "greedy")
    for opened in (explainer, pickle.loads(pickle.dumps(explainer))):
        assert_explains_as_it_did(opened, folder.rows[name], folder.figures[name])


@pytest.mark.parametrize("name", EXPLAINERS)
def test_a_model_that_is_read_again_keeps_its_fingerprint(folder, name):
    X = folder.rows[name]
    again = folder.load(name).fit(X).explain(X)
    assert again.provenance.model_fingerprint == folder.figures[name]["model_fingerprint"]


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_an_explainer_opens_with_joblib(folder, mmap_mode):
    explainer = joblib.load(folder.path / "pipeline.joblib", mmap_mode=mmap_mode)
    assert_explains_as_it_did(explainer, folder.rows["pipeline"], folder.figures["pipeline"])


def test_an_unfitted_explainer_keeps_its_options(folder):
    explainer = folder.load("unfitted")
    assert vars(explainer).keys() == vars(AdaWHIPS(None)).keys()
    X = folder.rows["pipeline"]
    assert explainer.fit(X).explain(X).provenance.options["max_terms"] == 3
