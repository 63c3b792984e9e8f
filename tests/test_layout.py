"""The layout that docs/architecture.md describes, checked on the source."""

import ast
import doctest
import tomllib
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))

# A part may import those on lower lines, and no other.
LEVELS = [
    ["recipes"],
    ["pipeline.cli"],
    ["pipeline.commands"],
    ["pipeline.training"],
    ["pipeline.embeddings", "pipeline.calibrate_files", "pipeline.evaluate_files"],
    ["pipeline.reports"],
    ["pipeline.model"],
    ["pipeline.engine", "pipeline.corpora", "pipeline.settings"],
    ["pipeline.formats"],
    ["plda", "ivector"],
    ["evaluation", "ubm", "features"],
    ["compiled", "errors"],
]
LEVEL = {f"ivkit.{part}": level for level, parts in enumerate(LEVELS) for part in parts}


def module_name(path):
    return ".".join(["ivkit", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")


TOP = [path.parent for path in ROOT.glob("*/__init__.py")]
FILES = sorted(path for folder in TOP for suffix in ("py", "pyi") for path in folder.rglob(f"*.{suffix}"))
MODULES = {module_name(path) for path in FILES}


def imports(path):
    """The modules of ivkit that a file imports, at its top or inside a function."""
    package = module_name(path.with_name("__init__.py"))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from MODULES.intersection(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield from [name for name in (f"{source}.{alias.name}", source) if name in MODULES][:1]


@pytest.fixture(scope="module")
def graph():
    found = {name: set() for name in MODULES}
    for path in FILES:
        found[module_name(path)].update(imports(path))
    return found


def part_of(module):
    return next((part for part in LEVEL if f"{module}.".startswith(f"{part}.")), None)


def test_modules_import_in_no_circle(graph):
    assert "ivkit.plda.trained" in graph["ivkit.plda.backend"]
    TopologicalSorter(graph).prepare()


def test_imports_between_packages_point_one_way(graph):
    assert {module for module in graph if not part_of(module)} == {"ivkit.pipeline"}  # It only lists the exports.
    pairs = [(module, other) for module in graph for other in graph[module] if part_of(module) and part_of(other)]
    crossing = [(module, other) for module, other in pairs if part_of(module) != part_of(other)]
    assert [pair for pair in crossing if LEVEL[part_of(pair[0])] >= LEVEL[part_of(pair[1])]] == []


def test_the_engine_knows_no_speech_and_a_model_no_cache(graph):
    def used_by(part):
        return {part_of(other) for module in graph if part_of(module) == part for other in graph[module]}

    assert not used_by("ivkit.pipeline.engine") & {"ivkit.features", "ivkit.ivector", "ivkit.plda"}
    assert "ivkit.pipeline.engine" not in used_by("ivkit.pipeline.model")


def test_recipes_import_only_exported_names(graph):
    used = {other for module in graph if part_of(module) == "ivkit.recipes" for other in graph[module]}
    public = {*PROJECT["tool"]["setuptools"]["packages"], "ivkit.evaluation.plots"}
    assert {module for module in used if part_of(module) != "ivkit.recipes"} - public == set()


def test_every_package_is_installed():
    folders = {module_name(path.with_name("__init__.py")) for path in FILES}
    assert folders == set(PROJECT["tool"]["setuptools"]["packages"])
    assert {folder.name for folder in TOP} == set(PROJECT["tool"]["setuptools"]["package-dir"].values())


@pytest.mark.parametrize("name", [module_name(path) for path in FILES if ">>> " in path.read_text(encoding="utf-8")])
def test_examples_in_docstrings_give_what_they_show(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted and not failed
