"""The files of every released format open, with the figures that they were saved with."""

import json
import pickle
import re
from importlib.metadata import distributions
from pathlib import Path

import joblib
import numpy as np
import pytest

from adawhips import AdaWHIPS, Explanation, Explanations

SAVED = Path(__file__).parents[1] / "saved"
FOLDERS = sorted(SAVED.glob("format_*"))
EXPLAINERS = [
    pytest.param(path, name, id=f"{path.name}-{name}")
    for path in FOLDERS
    for name in json.loads((path / "figures.json").read_text())
]
each_explainer = pytest.mark.parametrize(("folder", "name"), EXPLAINERS, indirect=["folder"])
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name, indirect=True)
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


def is_installed(pin):
    name, wanted = pin.split("==")
    found = [one.version.split(".")[:2] for one in distributions(name=name)]
    return wanted.split(".")[:2] in found


@pytest.fixture
def folder(request):
    for pin in (request.param / "libraries.txt").read_text().split():
        if not is_installed(pin):  # CI has a stage with these very versions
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
    if explainer.search == "beam":  # whose rules may improve from one version to the next
        assert_figures(batch, saved, ["prediction", "prior"])
    else:
        assert_figures(batch, saved, COUNTS)
        assert [list(one.contrasts) for one in batch] == saved["contrasts"]


@each_explainer
def test_an_explainer_explains_as_it_did(folder, name):
    explainer = folder.load(name)
    assert explainer.search == ("beam" if name in ("beam", "cut_off") else "greedy")
    for opened in (explainer, pickle.loads(pickle.dumps(explainer))):
        assert_explains_as_it_did(opened, folder.rows[name], folder.figures[name])


@each_explainer
def test_a_model_that_is_read_again_keeps_its_fingerprint(folder, name):
    X = folder.rows[name]
    again = folder.load(name).fit(X).explain(X)
    assert again.provenance.model_fingerprint == folder.figures[name]["model_fingerprint"]


@each_explainer
def test_an_explainer_has_its_models_probabilities(folder, name):
    explainer, X = folder.load(name), folder.rows[name]
    if name == "xgboost_booster":
        expected = explainer.model.inplace_predict(X)
    elif name == "lightgbm_booster":
        expected = explainer.model.predict(X)
    else:
        expected = explainer.model.predict_proba(X)[:, 1]
    np.testing.assert_allclose(explainer.explain(X).probabilities[:, 1], expected, atol=1e-6)
    # They come from our walk wherever they would after a new fit.
    is_asked = name in ("calibrated", "dates_and_none", "stand_in")
    assert (explainer._fitted.predictor.reading.link == "own") == is_asked


@each_format
@pytest.mark.parametrize("name", ["pipeline", "calibrated", "batch"])
def test_saving_again_leaves_out_the_other_peoples_ids(folder, name):
    saved = pickle.dumps(folder.load(name))
    assert not re.search(rb"MRN0(0\d\d|1[0-5]\d)", saved)  # the batch's own start at 160


@each_format
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_an_explainer_opens_with_joblib(folder, mmap_mode):
    explainer = joblib.load(folder.path / "pipeline.joblib", mmap_mode=mmap_mode)
    assert_explains_as_it_did(explainer, folder.rows["pipeline"], folder.figures["pipeline"])


@each_format
def test_an_unfitted_explainer_keeps_its_options(folder):
    explainer = folder.load("unfitted")
    assert vars(explainer).keys() == vars(AdaWHIPS(None)).keys()
    X = folder.rows["pipeline"]
    assert explainer.fit(X).explain(X).provenance.options["max_terms"] == 3


BATCHES = {
    "pickle": lambda folder: folder.load("batch"),
    "joblib": lambda folder: joblib.load(folder.path / "batch.joblib"),
    "mapped": lambda folder: joblib.load(folder.path / "batch.joblib", mmap_mode="r"),
    "json": lambda folder: Explanations.from_json((folder.path / "batch.json").read_text()),
    "json, pickled": lambda folder: folder.load("batch_from_json"),
}


def items(folder):
    return json.loads((folder.path / "batch.json").read_text())["explanations"]


def assert_has(document, saved):
    """Every member that was saved has its value still. Only the wording may have changed."""
    if isinstance(saved, dict):
        for key in saved.keys() - {"reason"}:
            assert_has(document[key], saved[key])
    elif isinstance(saved, list):
        for pair in zip(document, saved, strict=True):
            assert_has(*pair)
    else:
        assert document == (pytest.approx(saved, rel=1e-12) if type(saved) is float else saved)


@each_format
@pytest.mark.parametrize("how", BATCHES)
def test_a_batch_is_as_it_was_saved(folder, how):
    batch, saved = BATCHES[how](folder), folder.figures["pipeline"]
    for opened in (batch, pickle.loads(pickle.dumps(batch)), Explanations.concat([batch[:]])):
        assert_figures(opened, saved, saved.keys() - {"model_fingerprint", "contrasts"})
        assert opened.provenance.model_fingerprint == saved["model_fingerprint"]
        assert_has([one.to_dict() for one in opened], items(folder))
        assert_has(json.loads(opened.to_json())["explanations"], items(folder))
    assert len(batch.to_term_frame()) == sum(saved["n_terms"])
    assert "admit" in batch.to_html()


@each_format
def test_a_batch_still_has_its_model_and_rows(folder):
    batch, X = folder.load("batch"), folder.rows["pipeline"]
    others = [one.rule.covers(X).sum() - 1 for one in batch]
    assert batch.evaluate(X, leave_one_out=True).n_covered.tolist() == others
    assert "ICU" in str(batch.summary(by="ward"))
    assert batch.to_frame().index.equals(X.index)


@each_format
def test_single_results_are_as_they_were_saved(folder):
    one, scored = folder.load("explanation"), folder.load("scored_rule")
    assert_has(one.to_dict(), items(folder)[1])
    again = folder.load("pipeline").score_rule(scored.rule, "admit")
    assert (str(scored.rule), scored.margin) == ("age > 60 AND ward != day", None)
    assert scored.counterfactuals == again.counterfactuals
    for result in (one, scored):
        assert (
            pickle.loads(pickle.dumps(result)) == result == Explanation.from_json(result.to_json())
        )
        assert "age > 6" in str(result)
        assert "admit" in result.to_html()


@each_format
def test_a_summary_is_as_it_was_saved(folder):
    summary, X = folder.load("summary"), folder.rows["pipeline"]
    assert [part.subgroup for part in summary.subgroups] == ["ER", "ICU", "day"]
    for opened in (summary, pickle.loads(pickle.dumps(summary))):
        rules = [listed for one in opened.classes for listed in one.rules]
        assert [one.n_covered for one in rules] == [one.rule.covers(X).sum() for one in rules]
        assert rules
        assert "admit" in str(opened)


@each_format
def test_a_damaged_explainer_is_refused(folder):
    saved = (folder.path / "adaboost.pickle").read_bytes()
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(saved.replace(b"bmi", b"bni"))
