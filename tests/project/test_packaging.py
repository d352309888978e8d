"""The package's metadata, and what it does and does not load."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from core_cases import boosted, data

import adawhips
from adawhips import report

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def packages_of(extra):
    found = set()
    for requirement in EXTRAS[extra]:
        name, inner = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups()
        found |= {name} if name != "adawhips" else set().union(*map(packages_of, inner.split(",")))
    return found


def test_one_version_everywhere():
    version = adawhips.__version__
    assert PROJECT["version"] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_import_loads_no_extra_but_those_that_scikit_learn_loads():
    code = """
import sys, sklearn.ensemble
before = set(sys.modules)
import adawhips, adawhips.algorithms
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    optional = packages_of("test") | {"distributed", "imblearn", "xgboost", "shap"}
    assert "adawhips" in loaded
    assert not loaded & optional


def test_every_extra_that_an_error_names_brings_the_package():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("src/adawhips/**/*.py"))
    calls = re.findall(r'\brequire\("(\w+)[\w.]*", "(\w+)"\)', source)
    assert {package for package, _ in calls} == packages_of("all")
    assert [call for call in calls if call[0] not in packages_of(call[1])] == []


@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("pandas", "frames", lambda explainer, batch, X: batch.to_frame()),
        ("jinja2", "report", lambda explainer, batch, X: batch.to_html()),
        ("matplotlib", "plot", lambda explainer, batch, X: batch[0].plot()),
        ("tqdm", "progress", lambda explainer, batch, X: explainer.explain(X, progress=True)),
    ],
)
def test_a_missing_extra_says_what_to_install(package, extra, use):
    X, y = data(60)
    explainer = adawhips.AdaWHIPS(boosted(X, y, n_estimators=3)).fit(X)
    batch = explainer.explain(X)
    report._templates.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
            patch.setitem(sys.modules, name, None)
        with pytest.raises(ImportError, match=rf'needs {package}.*pip install "\.\[{extra}\]"'):
            use(explainer, batch, X)
