"""Gathers the clues to an env's files from its source, its settings and a probe."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evosearch.provenance.data import is_credential, name_in_project, names_credential, with_lookups
from evosearch.provenance.data_search import DataSearch
from evosearch.provenance.mentions import mentions
from evosearch.provenance.own_code import OwnCode, module_files
from evosearch.provenance.probe import Notes
from evosearch.settings.lookups import Secret
from evosearch.settings.run import Settings


def data_files(
    settings: Settings, code: OwnCode, notes: Notes
) -> tuple[dict[str, Path], list[str]]:
    """The data files by their names, and the names of the files of credentials."""
    said = mentions(tuple(code.files.values()))
    policy = settings.policy.kwargs if settings.policy.target else {}
    # Each clue is a string, with the name of the key or the variable that holds it.
    envs = [(env.kwargs, env.wrappers) for env in settings.distinct_envs]
    given = list(_texts([envs, policy, settings.de.own, settings.nes.own]))
    clues = given + [
        (name, os.environ[name]) for name in said.texts | said.keys if name in os.environ
    ]
    clues += [note.partition("=")[::2] for note in notes["held"]]
    texts = said.texts | code.texts | {text for _, text in clues}
    outputs = said.outputs | {text for name, text in clues if name in said.outputs}

    roots = [Path.cwd(), *code.roots]
    search = DataSearch([*roots, *(path.parent for path in code.paths.values())], notes)
    paths = search.files(texts, {text for _, text in given}, outputs)
    if said.names & {"import_module", "__import__"}:
        paths |= module_files(texts)

    secrets = (text for _, text in given if isinstance(text, Secret))
    variables = {name: text for s in secrets for name, text in s.variables.items() if text}
    files = {
        with_lookups(name_in_project(path, roots), path, variables): path
        for path in paths - set(code.paths.values())
    }
    keys = {Path(text).name for name, text in clues if names_credential(name)}
    credentials = [n for n, path in files.items() if path.name in keys or is_credential(path)]
    return {name: files[name] for name in files.keys() - credentials}, sorted(credentials)


def _texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str | os.PathLike):
        yield name, os.fspath(value)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _texts(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, name)
