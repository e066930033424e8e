"""A digest of code that has no file, such as a notebook's, which is the same in every process."""

import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


def importable(thing: Any) -> bool:
    """Whether another process finds this very function or class under its name."""
    module = getattr(thing, "__module__", None)
    found: Any = sys.modules.get(module) if module and module != "__main__" else None
    for name in getattr(thing, "__qualname__", "<unnamed>").split("."):
        found = getattr(found, name, None)
    return found is thing


class Fingerprint:
    """Follows what code refers to, and stops at what can be imported: `modules` lists those."""

    def __init__(self, thing: Any) -> None:
        self.modules: set[str] = set()
        self._hash = hashlib.sha256()
        self._open: set[int] = set()
        self._add(thing)
        self.digest = self._hash.hexdigest()

    def _add(self, thing: Any) -> None:
        if id(thing) in self._open:  # a cycle
            return
        self._open.add(id(thing))
        if isinstance(thing, bytes | str):
            self._hash.update(thing if isinstance(thing, bytes) else ascii(thing).encode())
        else:
            self._hash.update(b"(")
            for part in self._parts(thing):
                self._add(part)
            self._hash.update(b")")
        self._open.remove(id(thing))

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
            yield thing.__name__
        elif callable(thing) and importable(thing):
            self.modules.add(thing.__module__)
            yield from (thing.__module__, thing.__qualname__)
        elif isinstance(thing, FunctionType):
            yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__)
            yield [cell.cell_contents for cell in thing.__closure__ or () if _is_filled(cell)]
            names = _operands(thing.__code__, "LOAD_GLOBAL", "LOAD_NAME")
            yield [thing.__globals__.get(name) for name in sorted(names)]
        elif isinstance(thing, CodeType):
            self.modules |= _operands(thing, "IMPORT_NAME")
            yield from (thing.co_code, thing.co_consts, thing.co_names)
        elif isinstance(thing, type):
            yield thing.__bases__
            # Python and its libraries keep caches and line numbers under such names.
            members = vars(thing).items()
            yield {
                name: member
                for name, member in members
                if isinstance(member, FunctionType) or not name.startswith("__")
            }
        else:
            yield from self._value_parts(thing)

    def _value_parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, MethodType):
            yield from (thing.__func__, thing.__self__)
        elif isinstance(thing, property):
            yield thing.fget
        elif hasattr(thing, "__wrapped__"):  # decorated, by Numba or staticmethod for example
            yield thing.__wrapped__
        elif isinstance(thing, Mapping):
            yield from thing.items()
        elif isinstance(thing, list | tuple):
            yield from thing
        elif isinstance(thing, set | frozenset):
            yield from sorted(thing, key=repr)
        elif hasattr(thing, "__array__"):
            array = np.asarray(thing.detach() if hasattr(thing, "detach") else thing)
            yield from (array.shape, array.tolist() if array.dtype == object else array.tobytes())
        elif is_dataclass(thing) or not importable(type(thing)):
            yield from (type(thing).__name__, getattr(thing, "__dict__", "") or _text(thing))
            yield type(thing) if type(thing).__module__ != "builtins" else ""
        else:
            yield from (type(thing), _text(thing))


def _is_filled(cell: CellType) -> bool:
    """A closure may name a variable that has no value yet."""
    return cell != CellType()


def _text(thing: Any) -> str:
    return repr(thing).partition(" at 0x")[0]


def _operands(code: CodeType, *operations: str) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return names.union(*(_operands(part, *operations) for part in inner))
