"""Compiled code on disk, under a hash of everything that went into it.

Numba's own cache misses edits to a function in another file, and never hits for a closure.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

from evosearch.core.cache import kept
from evosearch.core.fingerprint import Fingerprint
from evosearch.jit import internals
from evosearch.jit.functions import Jitted, njit

_VERSIONED = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names}
_loaded: dict[str, Callable[..., Any]] = {}


class Frozen(Fingerprint):
    """Follows every function and constant that Numba would freeze into compiled code."""

    def stops_at(self, thing: Any) -> bool:
        module = (
            thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
        )
        return isinstance(thing, type) or str(module).partition(".")[0] in _VERSIONED

    def surroundings(self, function: FunctionType) -> str:
        """Its file may extend Numba."""
        code = function.__code__
        return f"{function.__name__}:{code.co_firstlineno}:{_file_digest(code.co_filename)}"


def fingerprint(*values: Any) -> str:
    """A name for the code that these functions compile to on this machine."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    compiler = versions, _file_digest(internals.__file__)
    return Frozen((compiler, internals.host_cpu(), values)).digest[:24]


def compile_cached(
    function: Any, *argument_types: Any, is_bare: bool = False
) -> Callable[..., Any]:
    """Compile a plain function for these types, or load it. It runs without the GIL.

    One that `is_bare` calls no user's code, and so loads without the rest of Numba.
    """
    digest = fingerprint(function, str(argument_types))
    if digest in _loaded:
        return _loaded[digest]
    # Closures share a name, and machine code loaded from disk is linked by name.
    function.__qualname__ = f"{function.__name__}_{digest}"
    kernel = njit(function, nogil=True)

    def compile_now() -> bytes:
        Jitted.thaw_users()
        kernel.compile(argument_types)
        return internals.machine_code(kernel)

    if not is_bare:
        internals.start_numba()  # It takes half a second, which workers should not queue for.
    code = kept(digest, compile_now)
    if not kernel.signatures:
        internals.load_machine_code(kernel, code)
    kernel.disable_compile()
    return _loaded.setdefault(digest, kernel)


@cache
def _file_digest(name: str) -> str:
    path = Path(name)  # A function typed at a prompt has no file.
    return hashlib.blake2b(path.read_bytes()).hexdigest() if path.is_file() else ""
