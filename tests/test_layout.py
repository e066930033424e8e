"""The shape of the source, and whether pyproject.toml describes all of it."""

import graphlib
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import evosearch

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OURS = ("evosearch", "hydra_plugins")
SOURCES = [path.relative_to(ROOT) for top in OURS for path in (ROOT / top).rglob("*.py")]


def dotted(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def imports():
    """What each of our modules imports, also inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph(*OURS, include_external_packages=True, cache_dir=None)
    return {name: graph.find_modules_directly_imported_by(name) for name in map(dotted, SOURCES)}


def test_no_files_import_each_other_in_a_circle(imports):
    # The top-level package loads its public names through importlib, which grimp cannot see.
    homes = {getattr(evosearch, name).__module__ for name in evosearch.__all__}
    graph = imports | {"evosearch": imports["evosearch"] | homes}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)


def test_at_most_four_modules_lie_loose():
    loose = [path.name for path in SOURCES if path.parent == Path("evosearch")]
    assert len(loose) <= 4, loose


def test_every_package_is_installed():
    packages = {dotted(path.parent) for path in SOURCES} | {"evosearch.conf"}
    assert set(PYPROJECT["tool"]["setuptools"]["packages"]) == packages


def test_every_imported_library_is_a_dependency(imports):
    project = PYPROJECT["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    declared = {
        canonicalize_name(Requirement(line).name)
        for lines in (project["dependencies"], *extras)
        for line in lines
    }
    # cuda-bindings has no build for macOS, so it cannot be looked up there.
    providers = {"cuda": ["cuda-bindings"]} | dict(packages_distributions())
    undeclared = {
        f"{module} imports {library}"
        for module, imported in imports.items()
        for library in {name.partition(".")[0] for name in imported}
        if library not in (*OURS, *sys.stdlib_module_names)
        and declared.isdisjoint(map(canonicalize_name, providers.get(library, [library])))
    }
    assert not undeclared
