"""The map in docs/contributing.md is true and complete, and imports run down its layers."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/adawhips"
GUIDE = (ROOT / "docs/contributing.md").read_text("utf-8")
MAP = GUIDE.partition("\n## Map of the code")[2].partition("\n## ")[0]


def first_cells(table):
    """The names in the first cell of each row of a table."""
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return [re.findall(r"`(.*?)`", cell) for cell in cells]


LAYERS = first_cells(MAP.partition("### Layers")[2].partition("###")[0])  # from the top down
DEPTH = {Path(entry).stem: depth for depth, layer in enumerate(LAYERS) for entry in layer}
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


def test_the_map_has_every_package_and_top_level_module():
    files = [path for path in SOURCE.rglob("*.*") if path.suffix not in (".pyc", ".so", ".typed")]
    expected = {
        path.name if path.parent == SOURCE else f"{path.parent.relative_to(SOURCE).as_posix()}/"
        for path in files
    }
    assert {name for row in first_cells(MAP) for name in row} == expected


def test_the_map_names_no_file_that_has_gone():
    named = re.findall(r"`([\w/]+(?:/|\.p[xy]\w?))`", MAP)
    assert [name for name in named if not (SOURCE / name).exists()] == []


def test_the_guide_has_every_stage_of_ci():
    script = (ROOT / ".ci/run").read_text("utf-8")
    stages = re.search(r"^STAGES=\((.*?)\)", script, re.MULTILINE | re.DOTALL)[1].split()
    assert set(stages) == set(re.findall(r"^stage_(\w+)\(", script, re.MULTILINE))
    table = GUIDE.partition("\n## CI")[2].partition("\n## ")[0]
    assert [name for (name,) in first_cells(table)] == stages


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
