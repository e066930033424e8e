"""Finding users' envs, wrappers and networks by name."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from evosearch.errors import UserError

Target = str | Callable[..., Any]


def search_working_directory() -> None:
    """It comes last, so that a stray `random.py` there cannot break a library."""
    if "" not in sys.path:
        sys.path.append("")
    importlib.invalidate_caches()


@contextmanager
def import_path_restored() -> Iterator[None]:
    """For a call from a host program, whose later imports must not see the working directory."""
    sys.path.append("")  # Each call adds an entry of its own, so calls may overlap.
    try:
        yield
    finally:
        del sys.path[-1 - sys.path[::-1].index("")]


def find(name: str, key: str) -> Any:
    """Import `module:attribute` or `module.attribute`, which the setting `key` names."""
    search_working_directory()
    try:
        return pkgutil.resolve_name(name)
    except (ModuleNotFoundError, AttributeError, ValueError) as error:
        if _raised_by_imported_code(error) and not isinstance(error, ModuleNotFoundError):
            raise
        raise UserError(
            f"{key}: cannot import {name!r} ({error}). Write it as module:name, for a module "
            "that is installed or in the working directory."
        ) from error


def resolve(target: Target, key: str) -> Callable[..., Any]:
    found = find(target, key) if isinstance(target, str) else target
    if not callable(found):
        raise UserError(f"{key}: {target!r} is not a class or a function.")
    return found


def name_of(target: Target) -> str:
    if isinstance(target, str):
        return target
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__}"


def check_arguments(
    function: Callable[..., Any], positional: Sequence[str], kwargs: Mapping[str, Any], key: str
) -> None:
    """Refuse a call that cannot bind. `positional` names the arguments that evosearch gives."""
    signature = inspect.signature(function)
    try:
        signature.bind(*positional, **kwargs)
    except TypeError as error:
        takes = ", ".join(signature.parameters)
        given = ", ".join([*positional, *(f"{name}=..." for name in kwargs)])
        raise UserError(
            f"{key}: {error}. {name_of(function)} takes ({takes}), and would be given ({given})."
        ) from error


def _raised_by_imported_code(error: BaseException) -> bool:
    """A bug in the user's module is best shown with its traceback."""
    assert error.__traceback__ is not None
    return any(
        frame.function == "<module>" for frame in inspect.getinnerframes(error.__traceback__)
    )
