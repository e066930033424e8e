"""The decorators that compile a function with Numba, under the options that every kernel shares."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, ClassVar, cast
from weakref import WeakSet

import numba
from numba.extending import typeof_impl

from evosearch.jit.internals import PartCompiler

# Without fastmath, scalar and vector code round alike, and NaN is seen.
# Without the runtime (`_nrt`), nothing allocates and nothing counts references.
_OPTIONS: dict[str, Any] = {
    "fastmath": False,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def njit(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(**_OPTIONS | options)(function)


class Jitted:
    """A function that compiled code calls without its wrapper for Python.

    Wrappers for every small helper would be a third of the time that a large task takes to compile.
    """

    _users: ClassVar[WeakSet["Jitted"]] = WeakSet()

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self.targetoptions = function, options  # as Numba's own functions have
        self._for_python = njit(function, **options)
        if str(function.__module__).startswith("evosearch."):
            self._compile_anew(pipeline_class=PartCompiler)
        else:
            self._compile_anew()  # It may print or call itself, which takes machine code.
            Jitted._users.add(self)

    @classmethod
    def thaw_users(cls) -> None:
        """Forget the globals that Numba froze at first use, since a notebook may change them."""
        for function in list(cls._users):
            function._compile_anew()

    def _compile_anew(self, **how: Any) -> None:
        self._for_numba = njit(self.py_func, **self.targetoptions, **how, no_cpython_wrapper=True)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._for_python(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, (self.py_func, self.targetoptions)


typeof_impl.register(Jitted, lambda function, context: typeof_impl(function._for_numba, context))


def jit_with[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """`jit`, with some of Numba's options replaced."""
    options = {"forceinline": True, "boundscheck": True} | options
    return cast(Callable[[Function], Function], partial(Jitted, options=options))


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates nothing, and inline it into its compiled callers."""
    return jit_with()(function)


def unchecked[Function: Callable[..., Any]](function: Function) -> Function:
    """`jit` for a driver's own loops, whose indices into arrays are right by construction."""
    return jit_with(boundscheck=False)(function)
