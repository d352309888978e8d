"""Imports run one way, wherever in a file they stand and however they are spelled."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/adawhips"
# From the top down. Each imports only from the layers below it.
LAYERS = [
    *(["__main__"], ["__init__"], ["cli"], ["algorithms", "reference"], ["explainer"], ["_dask"]),
    *(["auditing", "whatif", "examples"], ["_whatif"], ["explanations"], ["explanation"]),
    *(["plots"], ["report"], ["summary"], ["_storage"], ["_method"], ["_results"], ["_models"]),
    *(["samme_r"], ["rule"], ["term"], ["_syntax"], ["_data"], ["_ensemble"], ["_runtime"]),
    ["_core", "_kernels", "_version"],
]
DEPTH = {entry: depth for depth, layer in enumerate(LAYERS) for entry in layer}
LOADER = "adawhips._storage.pickles"  # it rebuilds the classes above it: the one exception


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi")]}


def names_in(code, package):
    """The full name of all that some code imports, at its top, in functions or by a string."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and re.search(
            r"\b(import_module|__import__)$", ast.unparse(node.func)
        ):
            given = node.args[0]
            if isinstance(given, ast.Constant):
                yield resolve_name(given.value, package)
            elif re.search(r"""adawhips|__package__|__name__|['"]\.""", ast.unparse(node)):
                yield "adawhips"  # a computed name may be any of ours, so it counts as the top


def imports_of(module):
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for name in names_in(path.read_text("utf-8"), package):
        while name and name not in MODULES:
            name = name.rpartition(".")[0]
        found.add(name)
    return found - {"", module}


IMPORTS = {module: imports_of(module) for module in MODULES}


def entry_of(module):
    return [*module.split("."), "__init__"][1]


def test_imports_run_down_the_layers():
    upward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in sorted(others)
        if entry_of(other) != entry_of(module)
        and DEPTH[entry_of(other)] <= DEPTH[entry_of(module)]
        and not module.startswith(LOADER)
    ]
    assert not upward, "\n".join(upward)


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_only_the_top_imports_the_loader():
    users = {module for module in MODULES if any(x.startswith(LOADER) for x in IMPORTS[module])}
    assert {module for module in users if not module.startswith(LOADER)} == {"adawhips"}


def test_there_are_few_top_level_modules():
    assert len(list(SOURCE.glob("*.py"))) <= 20


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def f():\n    import adawhips.rule", "adawhips.rule"),
        ("if TYPE_CHECKING:\n    from ..rule import Rule", "adawhips.rule.Rule"),
        ("from . import table", "adawhips._data.table"),
        ("importlib.import_module('adawhips.plots').draw()", "adawhips.plots"),
        ("import_module('..plots', __package__)", "adawhips.plots"),
        ("import_module(f'adawhips.{name}')", "adawhips"),
    ],
)
def test_every_way_to_import_is_seen(code, expected):
    assert list(names_in(code, "adawhips._data")) == [expected]
