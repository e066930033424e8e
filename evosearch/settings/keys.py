"""Nested settings as dotted keys, and back."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from evosearch.settings.lookups import Secret

Path = tuple[Any, ...]
"""The keys and list positions that lead to a value."""


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Lists and empty mappings are values."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def changed(tree: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with each dotted key set. As in Hydra, a number picks an item of a list."""
    result = dict(tree)
    for key, value in changes.items():
        result = _with(result, key.split("."), value)
    return result


def _with(tree: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    key, *rest = path
    if isinstance(tree, list) and key in map(str, range(len(tree))):
        return [_with(x, rest, value) if i == int(key) else x for i, x in enumerate(tree)]
    branch = tree if isinstance(tree, Mapping) else {}
    return {**branch, key: _with(branch.get(key), rest, value)}


def without(tree: Mapping[str, Any], keys: Collection[str], prefix: str = "") -> dict[str, Any]:
    """A copy that lacks these dotted keys."""
    return {
        key: without(value, keys, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in tree.items()
        if f"{prefix}{key}" not in keys
    }


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Unlike `flatten`, this opens lists too."""
    if isinstance(tree, Mapping | list | tuple):
        for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(item, (*path, key))
    else:
        yield path, tree


def map_leaves(function: Callable[[Path, Any], Any], tree: Any, path: Path = ()) -> Any:
    """A copy of plain data, with `function(path, value)` in place of each value."""
    if isinstance(tree, Mapping):
        return {key: map_leaves(function, item, (*path, key)) for key, item in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(function, item, (*path, index)) for index, item in enumerate(tree)]
    return function(path, tree)


def plain(value: Any) -> Any:
    """The value as YAML and JSON can hold it. Functions and classes become `module:name`, and text
    from the environment becomes its lookup."""
    return map_leaves(lambda _, x: x.template if isinstance(x, Secret) else x, simplified(value))


def simplified(value: Any) -> Any:
    """As `plain`, but a `Secret` stays one."""
    if value is None or type(value) in (bool, int, float, str, Secret):
        return value
    if isinstance(value, Mapping):
        return {plain(key): simplified(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [simplified(item) for item in value]
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    if hasattr(value, "tolist"):
        return simplified(value.tolist())
    return str(value) if isinstance(value, PurePath) else repr(value)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known words. Empty if none is."""
    known = sorted(known)
    section, _, last = word.rpartition(".")
    prefix = f"{section}." if section else ""
    siblings = [key.removeprefix(prefix) for key in known if key.rpartition(".")[0] == section]
    # Compared without their section, or every key in a long-named one would seem near.
    near = [prefix + key for key in difflib.get_close_matches(last, siblings, n=1)]
    misplaced = [key for key in known if key.rpartition(".")[2] == last]
    nearest = difflib.get_close_matches(word, misplaced, n=1) if section else []
    matches = nearest or misplaced or near or [key for key in known if key.startswith(word)][:1]
    if section and not matches and not any(key.startswith(prefix) for key in known):
        return suggestion(section, set(known) - {section})
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
