"""Finding the user's own source: what defines the env, its wrappers, the policy and a strategy."""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from evosearch.core.fingerprint import Fingerprint, importable
from evosearch.core.seeds import EpisodeSet
from evosearch.envs.making import registration
from evosearch.policies.imports import find, name_of, search_working_directory
from evosearch.settings.run import Settings

_LIBRARIES = {"evosearch", "__main__", *sys.stdlib_module_names}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_EVOSEARCH, _PYTHON = Path(__file__).parents[1], Path(ast.__file__).parent

_first_read: dict[Path, tuple[ModuleSpec, bytes]] = {}


@dataclass
class OwnCode:
    files: dict[str, bytes] = field(default_factory=dict)
    """By the path that they have below an import root, as this process loaded them."""
    edited: dict[str, bytes] = field(default_factory=dict)
    """Those that have changed on disk since, as a new process would load them."""
    unstorable: list[tuple[str, str]] = field(default_factory=list)
    """The name and the fingerprint of each piece of code that cannot be imported."""
    texts: set[str] = field(default_factory=set)
    """The strings in that code."""
    paths: dict[str, Path] = field(default_factory=dict)
    """Where each of the `files` lies."""
    holders: set[str] = field(default_factory=set)
    """The top-level names of the libraries that define the env, a wrapper, policy or strategy."""
    libraries: set[str] = field(default_factory=set)
    """The top-level names of all else that the code imports."""

    @property
    def modules(self) -> list[str]:
        names = (key.removesuffix(".py").removesuffix("/__init__") for key in self.files)
        return [name.replace("/", ".") for name in names]

    @property
    def roots(self) -> list[Path]:
        """The folders that it is imported from."""
        return sorted({path.parents[key.count("/")] for key, path in self.paths.items()})

    @property
    def digest(self) -> str:
        parts = sorted(self.files.items()), sorted(self.edited.items()), self.unstorable
        # A checkout on Windows holds the same code.
        return hashlib.sha256(repr(parts).replace(r"\r\n", r"\n").encode()).hexdigest()


def own_code(settings: Settings) -> OwnCode:
    """Follows `import` statements without running them, and never enters a library."""
    search_working_directory()
    code = OwnCode()
    starts = list(_starting_modules(settings, code))
    _follow(starts, code)
    code.holders = code.libraries.intersection(name.partition(".")[0] for name in starts)
    return code


def module_files(texts: Iterable[str]) -> set[Path]:
    """The user's files that importlib would run if given these strings, where * is any name."""
    names = []
    for text in texts:
        if match := re.fullmatch(r"([\w.]+)(\*?)(:\w+)?", text):
            names.append(match[1])
            if match[2]:
                paths = Path().glob(match[1].replace(".", "/").lstrip("/") + "*.py")
                names += [".".join(path.with_suffix("").parts) for path in paths]
    _follow(names, code := OwnCode())
    return set(code.paths.values())


def is_library(path: Path) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(path.parts)


def is_users(file: str | Path | None) -> bool:
    """False for the files of Python, of a library and of evosearch."""
    path = Path(file or _EVOSEARCH)
    return not (is_library(path) or any(map(path.is_relative_to, (_EVOSEARCH, _PYTHON))))


def _follow(modules: Iterable[str], code: OwnCode) -> None:
    pending = list(filter(None, modules))
    while pending:
        found = list(_local_files(module := pending.pop()))
        if not found:
            code.libraries.add(module.partition(".")[0])
        for name, path in found:
            is_package = path.name == "__init__.py"
            key = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
            if key not in code.files:
                on_disk = path.read_bytes() if path.is_file() else b""
                code.files[key] = source = _as_loaded(name, path, on_disk)
                code.paths[key] = path
                if source != on_disk:
                    code.edited[key] = on_disk
                pending += _imports(source, name if is_package else name.rpartition(".")[0])


def _starting_modules(settings: Settings, code: OwnCode) -> Iterator[str]:
    env, policy = settings.env, settings.policy
    parts = [env, *map(settings.options_of, EpisodeSet)]
    wrappers = [wrapper for part in parts for wrapper in part.wrappers]
    targets = [env.factory, env.compiled, policy.target, settings.de.target, settings.nes.target]
    targets += [wrapper["_target_"] for wrapper in wrappers]
    arguments = [{**wrapper, "_target_": None} for wrapper in wrappers]
    targets += _callables([[part.kwargs for part in parts], policy.kwargs, arguments])
    if spec := registration(env):
        module = str(env.id).rpartition(":")[0]
        entry = spec.entry_point
        own = "__main__" in name_of(entry or "") or any(_local_files(_module_of(entry)))
        if own and not module:  # The running program registered it, and nothing imports that.
            registered = [_target(entry), spec.kwargs, spec.max_episode_steps]
            _add_unstorable(f"The registration of {spec.id}", registered, code)
        yield from (module, _module_of(entry))
    for target in map(_target, filter(None, targets)):
        if isinstance(target, str) or importable(target):
            yield _module_of(target)
        else:
            _add_unstorable(name_of(target), target, code)


def _add_unstorable(name: str, thing: Any, code: OwnCode) -> None:
    fingerprint = Fingerprint(thing)
    code.unstorable.append((name, fingerprint.digest))
    code.texts |= fingerprint.texts
    _follow(fingerprint.modules, code)


def _target(target: Any) -> Any:
    in_main = isinstance(target, str) and target.startswith("__main__")
    return find(target, "_target_") if in_main else target


def _module_of(target: Any) -> str:
    return name_of(target or "").partition(":")[0]


def _callables(value: Any) -> Iterator[Any]:
    if callable(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _callables(item)


def _local_files(dotted: str) -> Iterator[tuple[str, Path]]:
    """The user's files that importing this runs. The name may end in attributes."""
    name, *rest = dotted.split(".")
    if not name or name in _LIBRARIES:
        return
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # The module was made in memory.
        return
    if spec is None:
        return
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    found = [(name, Path(spec.origin))] if spec.origin else []
    for part in rest:
        name = f"{name}.{part}"
        files = [f / file for f in folders for file in (f"{part}/__init__.py", f"{part}.py")]
        found += [(name, file) for file in files if _exists(name, file)][:1]
        folders = [folder / part for folder in folders]
    for module, path in found:
        if path.suffix == ".py" and _exists(module, path) and not is_library(path):
            yield module, path


def _as_loaded(name: str, path: Path, on_disk: bytes) -> bytes:
    """Editing a file does not change a running process, until a reload gives it a new spec."""
    if (spec := _loaded_spec(name)) is None:
        return on_disk
    if not _remembered(name, path):
        _first_read[path] = spec, on_disk
    return _first_read[path][1]


def _exists(name: str, path: Path) -> bool:
    """A file that was deleted or renamed while in use is still part of the result."""
    return path.is_file() or _remembered(name, path)


def _remembered(name: str, path: Path) -> bool:
    return path in _first_read and _first_read[path][0] is _loaded_spec(name)


def _loaded_spec(name: str) -> ModuleSpec | None:
    return getattr(sys.modules.get(name), "__spec__", None)


@cache
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # This run never imports that file.
        return ()
    names: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, (base, node.module, a.name))) for a in node.names]
    return tuple(names)
