"""Nested settings as dotted keys, and back."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any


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
    """A copy with each dotted key set. Only the mappings on the way to a change are copied."""
    result = dict(tree)
    for dotted, value in changes.items():
        key, _, rest = dotted.partition(".")
        if rest:
            branch = result.get(key)
            value = changed(branch if isinstance(branch, Mapping) else {}, {rest: value})
        result[key] = value
    return result


def plain(value: Any) -> Any:
    """The value as YAML and JSON can hold it. Functions and classes become `module:name`."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    if hasattr(value, "tolist"):
        return plain(value.tolist())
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
