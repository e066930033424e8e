"""Why a task does not compile, in its author's terms."""

import linecache
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from evosearch.jit.internals import return_type

COMPILE_ERRORS = NumbaError, UnsupportedBytecodeError
_SCALAR = types.Float | types.Integer | types.Boolean
_RULES = (
    "A task's functions take no slices, allocate nothing, index with integers, write only to the "
    "state, the observation and the mask, and call only functions under @jit."
)


def diagnose(error: Exception, calls: Mapping[str, tuple[Any, tuple[Any, ...]]]) -> str:
    """Compiles each function alone, for an error that is not buried under the kernel's own.

    `calls` maps a function's name to the function and the types of its arguments.
    """
    for name, (function, arguments) in calls.items():
        try:
            result = return_type(function, arguments)
        except (*COMPILE_ERRORS, TypeError) as cause:
            return f"The task's {name} does not compile. {_gist(cause)}"
        is_pair = isinstance(result, types.BaseTuple) and len(result) == 2
        if name == "step" and not (is_pair and all(isinstance(part, _SCALAR) for part in result)):
            return f"The task's step must return (reward, terminated), not {result}."
        if name == "prepare" and not isinstance(result, _SCALAR):
            return f"The task's prepare must return True or False, not {result}."
    return f"The task does not compile. {_gist(error)}"


def _gist(error: Exception) -> str:
    text = re.sub(r"\x1b\[[\d;]*m|Failed in nopython mode.*| #\w+ \w+\[[\d:]+\]", "", str(error))
    cause = re.split(r'There are \d+ candidate|During:|File "', text)[0]
    lines = [re.sub(r"of function Function.* >>>", "of", " ".join(cause.split()))]
    for file, number in re.findall(r'File "(.+)", line (\d+)', text):
        if not Path(file).resolve().is_relative_to(Path(numba.__file__).resolve().parent):
            lines.append(f"{file}, line {number}: {linecache.getline(file, int(number)).strip()}")
            break
    return "\n".join([*lines, _RULES])
