"""A digest of live code and of all that it refers to, which is the same in every process."""

import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache, partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ATOMS = {str, int, float, bool, NoneType}


def importable(thing: Any) -> bool:
    """Whether another process finds this very function or class under its name."""
    module = getattr(thing, "__module__", None)
    found: Any = sys.modules.get(module) if module and module != "__main__" else None
    for name in getattr(thing, "__qualname__", "<unnamed>").split("."):
        found = getattr(found, name, None)
    return found is thing


class Fingerprint:
    """Follows references until `stops_at`, and lists the modules, arrays and strings it reached."""

    def __init__(self, thing: Any) -> None:
        self.modules: set[str] = set()
        self.arrays: list[NDArray[Any]] = []
        self.texts: set[str] = set()
        self._hash = hashlib.sha256()
        self._open: set[int] = set()
        self._functions: dict[FunctionType, int] = {}
        self._attributes: list[str] = []
        self._add(thing)
        self.digest = self._hash.hexdigest()

    def stops_at(self, thing: Any) -> bool:
        """Whether its name stands for this module, class or function."""
        return isinstance(thing, ModuleType) or importable(thing)

    def surroundings(self, function: FunctionType) -> str:
        """Whatever else a function depends on, that no reference leads to."""
        return ""

    def _add(self, thing: Any) -> None:
        if type(thing) in _ATOMS:
            self._hash.update(f"{thing!a},".encode())
            if type(thing) is str:
                self.texts.add(thing)
        elif isinstance(thing, bytes):
            self._hash.update(thing)
        elif id(thing) not in self._open:  # Otherwise it is part of a cycle.
            self._open.add(id(thing))
            self._hash.update(b"(")
            for part in self._parts(thing):
                self._add(part)
            self._hash.update(b")")
            self._open.remove(id(thing))

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, list | tuple):
            yield getattr(thing, "_fields", None)
            yield from thing
        elif isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
            yield thing.__name__
            if not self.stops_at(thing):
                yield from map(vars(thing).get, self._attributes)
        elif callable(thing) and self.stops_at(thing):
            self.modules.add(thing.__module__)
            yield from (thing.__module__, getattr(thing, "__qualname__", None) or _text(thing))
            if isinstance(thing, type):  # Compiled code freezes an enum's values and field names.
                yield from (repr(getattr(thing, name, "")) for name in ("__members__", "_fields"))
        elif isinstance(thing, FunctionType):
            yield from self._function_parts(thing)
        elif isinstance(thing, CodeType):
            yield from (thing.co_code, repr(thing.co_names), *thing.co_consts)
        elif isinstance(thing, type):
            yield thing.__bases__
            # Python and its libraries keep caches and line numbers under such names.
            members = vars(thing).items()
            yield [m for m in members if isinstance(m[1], FunctionType) or m[0][:2] != "__"]
        else:
            yield from self._value_parts(thing)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        if function in self._functions:
            yield self._functions[function]
            return
        self._functions[function] = len(self._functions)
        global_names, imported, names = _operands(function.__code__)
        self.modules |= imported
        # In a module that the function reaches, only the names that it uses matter.
        outer, self._attributes = self._attributes, sorted(names)
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield self.surroundings(function)
        yield from map(function.__globals__.get, sorted(global_names))
        yield from (cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell))
        self._attributes = outer

    def _value_parts(self, thing: Any) -> Iterator[Any]:
        if hasattr(thing, "__wrapped__"):  # It is decorated, by Numba or staticmethod for example.
            yield from (thing.__wrapped__, *sorted(getattr(thing, "targetoptions", {}).items()))
        elif isinstance(thing, partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, MethodType):
            yield from (thing.__func__, thing.__self__)
        elif isinstance(thing, property):
            yield thing.fget
        elif isinstance(thing, PurePath):
            yield str(thing)
        elif isinstance(thing, Mapping):
            yield from thing.items()
        elif isinstance(thing, set | frozenset):
            yield from sorted(thing, key=repr)
        elif hasattr(thing, "__array__"):
            array = np.asarray(thing.detach() if hasattr(thing, "detach") else thing)
            self.arrays += [thing] if isinstance(thing, np.ndarray) else []
            yield f"{array.dtype.descr}{array.shape}"
            yield array.tolist() if array.dtype == object else array.tobytes()
        elif is_dataclass(thing) or not self.stops_at(type(thing)):
            yield from (type(thing).__name__, getattr(thing, "__dict__", "") or _text(thing))
            yield type(thing) if type(thing).__module__ != "builtins" else ""
        else:
            yield from (type(thing), _text(thing))


def _is_filled(cell: CellType) -> bool:
    """A closure may name a variable that has no value yet."""
    return cell != CellType()


def _text(thing: Any) -> str:
    return repr(thing).partition(" at 0x")[0]


@cache
def _operands(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The globals, the modules, and all the names that this code and its inner functions use."""
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    loaded = {name for kind, name in steps if kind in ("LOAD_GLOBAL", "LOAD_NAME")}
    found = loaded, {name for kind, name in steps if kind == "IMPORT_NAME"}, set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for names, more in zip(found, _operands(inner), strict=True):
                names.update(more)
    return found
