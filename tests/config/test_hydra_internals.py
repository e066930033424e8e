"""When one of these fails after an upgrade of Hydra, revisit config/hydra_internals.py."""

import argparse
import ast
import inspect
from pathlib import Path

import hydra
import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import get_args_parser

import evosearch
from evosearch.cli.hydra_flags import hydra_parser
from evosearch.config import hydra_internals
from evosearch.config.hydra_internals import Hydra, Loader

PACKAGE = Path(evosearch.__file__).parent
SOURCES = [*PACKAGE.rglob("*.py"), *(PACKAGE.parent / "hydra_plugins").glob("*.py")]


def test_hydra_is_the_minor_version_whose_source_we_read():
    assert hydra.__version__.startswith("1.3.")


@pytest.mark.parametrize(
    ("function", "leading"),
    [
        (ConfigLoaderImpl.__init__, "self config_search_path"),
        (ConfigLoaderImpl.load_configuration, "self config_name overrides run_mode"),
        (ConfigLoaderImpl._compose_config_from_defaults_list, "self defaults repo"),
        (ConfigRepository.initialize_sources, "self config_search_path"),
        (FileConfigSource.load_config, "self config_path"),
        (FileConfigSource._normalize_file_name, "filename"),
        (FileConfigSource._get_header_dict, "config_text"),
        (Hydra.__init__, "self task_name config_loader"),
        (Hydra.compose_config, "self config_name overrides run_mode"),
        (Hydra.run, "self config_name task_function overrides"),
        (Hydra.multirun, "self config_name task_function overrides"),
        (Hydra.show_cfg, "self config_name overrides cfg_type package resolve"),
        (Hydra.show_info, "self info config_name overrides"),
        (Hydra.hydra_help, "self config_name args_parser args"),
        (Hydra.shell_completion, "self config_name overrides"),
    ],
)
def test_what_we_call_or_override_takes_the_same_arguments(function, leading):
    assert " ".join(inspect.signature(function).parameters).startswith(leading)


def test_our_flags_are_hydras(monkeypatch):
    def flags(parser):
        return {
            (*flag.option_strings, flag.dest, flag.nargs, flag.const, *(flag.choices or ()))
            for flag in parser._actions
        }

    ours = flags(hydra_parser())
    monkeypatch.setattr(argparse.ArgumentParser, "_check_help", lambda *_: None)
    assert ours == flags(get_args_parser())


def test_hydra_still_merges_through_our_override_and_our_repository():
    repositories = []

    class Spy(Loader):
        def _compose_config_from_defaults_list(self, defaults, repo):
            repositories.append(repo)
            return super()._compose_config_from_defaults_list(defaults, repo)

    Spy().load_configuration("config", [], hydra.types.RunMode.RUN)
    (repository,) = repositories
    assert type(repository) is CachingConfigRepository
    assert type(repository.delegate) is type(Loader().repository)


def private_uses(source):
    """Private imports from Hydra and OmegaConf, and private attributes in a file that uses them."""
    imports, attributes = [], []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imports += [prefix + alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            attributes += [node.attr] if node.attr[0] == "_" != node.attr[-1] else []
    theirs = [name for name in imports if name.split(".")[0] in ("hydra", "omegaconf")]
    return [name for name in theirs if "._" in name] + (attributes if theirs else [])


def test_no_other_file_touches_hydras_internals():
    assert private_uses("import hydra\nprint(job._return_value)") == ["_return_value"]
    uses = {path: private_uses(path.read_text()) for path in SOURCES}
    assert uses.pop(Path(hydra_internals.__file__))
    assert {path.name: names for path, names in uses.items() if names} == {}
