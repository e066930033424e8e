"""Compiled code on disk, under a hash of everything that went into it.

Numba's own cache misses edits to a function in another file, and never hits for a closure.
"""

import dis
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import EnumMeta
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from filelock import FileLock
from numba.core import caching
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from evosearch.errors import UserError
from evosearch.jit.functions import Jitted, njit

_Part = str | NDArray[Any]
_VERSIONED = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names}
_loaded: dict[str, Any] = {}


def cache_folder() -> Path:
    return Path(os.environ.get("EVOSEARCH_CACHE") or platformdirs.user_cache_dir("evosearch"))


def compile_cached(function: Any, *argument_types: Any) -> Callable[..., Any]:
    """Compile a plain function for these types, or load it. It runs without the GIL."""
    digest = fingerprint(function, str(argument_types))
    if digest not in _loaded:
        # Numba's own start takes half a second, which workers should not queue for.
        cpu_target.target_context.refresh()
        with locked_folder(digest) as folder:
            _loaded[digest] = _compile_in(folder, function, argument_types)
    return _loaded[digest]  # type: ignore[no-any-return]


@contextmanager
def locked_folder(digest: str) -> Iterator[Path]:
    """Where a fingerprint's code is kept. One process compiles while the others wait for it."""
    folder = cache_folder().absolute() / digest
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            yield folder
    except OSError as error:
        raise UserError(
            f"Cannot keep compiled code in {folder.parent} ({error.strerror}). "
            "Set EVOSEARCH_CACHE to a writable folder."
        ) from error


def _compile_in(folder: Path, function: Any, argument_types: tuple[Any, ...]) -> Any:
    class Locator(caching.UserWideCacheLocator):
        def get_cache_path(self) -> str:
            return str(folder)

        def get_source_stamp(self) -> str:
            return folder.name

        def get_disambiguator(self) -> str:
            return "0"

    class Files(caching.CompileResultCacheImpl):
        _locator_classes = (Locator,)  # type: ignore[assignment]

    class Cache(caching.FunctionCache):
        _impl_class = Files

        def _index_key(self, signature: Any, codegen: Any) -> Any:
            return codegen.magic_tuple()

    # Closures share a name, and machine code loaded from disk is linked by name.
    function.__qualname__ = f"{function.__name__}_{folder.name}"
    kernel = njit(function, nogil=True)
    kernel._cache = Cache(function)  # type: ignore[no-untyped-call]
    Jitted.thaw_users()
    kernel.compile(argument_types)
    kernel.disable_compile()
    return kernel


def fingerprint(*values: Any) -> str:
    """A hash of functions, and of every function and constant that Numba would freeze into them."""
    digest = hashlib.blake2b(digest_size=12)
    versions = (sys.version, numba.__version__, np.__version__)
    for part in _describe((versions, values), (), set()):
        digest.update((part.encode() if isinstance(part, str) else part.tobytes()) + b"\0")
    return digest.hexdigest()


def arrays_reached(function: Any) -> list[NDArray[Any]]:
    """The module-level and captured arrays that a function reads, or anything that it calls."""
    return [part for part in _describe(function, (), set()) if isinstance(part, np.ndarray)]


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[_Part]:
    """`names` are those the enclosing function uses: only these matter in a module."""
    if isinstance(value, ModuleType):
        yield value.__name__
        if not _is_versioned(value.__name__) and (value, names) not in seen:
            seen.add((value, names))
            yield from _describe([vars(value).get(name) for name in names], names, seen)
    elif isinstance(value, tuple | list):
        yield f"{type(value).__name__}{getattr(value, '_fields', len(value))}"
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}"
        yield value
    elif isinstance(value, EnumMeta):
        yield repr(value.__members__)
    elif isinstance(value, np.generic):
        yield f"{value.dtype}{value.tobytes().hex()}"
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()}{value.co_names}"
        yield from _describe(value.co_consts, names, seen)
    elif callable(value) and _is_versioned(getattr(value, "__module__", None) or ""):
        yield f"{value.__module__}.{getattr(value, '__name__', value)}"
    elif hasattr(value, "__wrapped__"):
        options = getattr(value, "targetoptions", {})
        yield repr(
            [(k, sorted(v) if isinstance(v, set) else v) for k, v in sorted(options.items())]
        )
        yield from _describe(value.__wrapped__, names, seen)
    elif isinstance(value, FunctionType):
        yield from _describe_function(value, seen)
    else:
        yield repr(value)


def _describe_function(function: FunctionType, seen: set[Any]) -> Iterator[_Part]:
    yield f"{function.__name__}:{function.__code__.co_firstlineno}"
    if function in seen:
        return
    seen.add(function)
    code = function.__code__
    yield _file_digest(code.co_filename)  # Covers extensions to Numba, which no name leads to.
    names, global_names = _names_in(code)
    used = [function.__globals__.get(name) for name in global_names]
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    yield from _describe((code, function.__defaults__, used, captured), names, seen)


@cache
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All the names that this code and its inner functions use, and the global ones."""
    names = code.co_names
    loaded = tuple(
        step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"
    )
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_names, inner_loaded = _names_in(inner)
            names, loaded = names + inner_names, loaded + inner_loaded
    return names, loaded


@cache
def _file_digest(name: str) -> str:
    path = Path(name)  # A function typed at a prompt has no file.
    return hashlib.blake2b(path.read_bytes()).hexdigest() if path.is_file() else ""


def _is_versioned(module: str) -> bool:
    return module.partition(".")[0] in _VERSIONED
