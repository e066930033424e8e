"""Looking inside an env, for its random generators and for the variables that `reset` leaves."""

import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np

from evosearch.envs.making import Env, layers

_DEPTH = 3
_MOST_ITEMS = 100
_LIBRARIES = ("gymnasium", "builtins", "typing", "abc", "evosearch")


class Variable(NamedTuple):
    name: str
    home: Literal["env", "wrapper", "process"]
    """A class's or a module's variable belongs to the process: a new env does not clear it."""
    is_count: bool = False
    """It holds an integer, or is a collection, whose length stands for it."""


Values = dict[Variable, int | bytes]


def read_values(env: Env) -> Values:
    values: Values = {}
    for variable, value in _variables(env):
        if isinstance(value, int | np.integer):
            values[variable._replace(is_count=True)] = int(value)
        elif isinstance(value, list | dict | set | deque):
            values[variable._replace(is_count=True)] = len(value)
        elif isinstance(value, float | np.number | np.ndarray):
            values[variable] = np.asarray(value).flat[:_MOST_ITEMS].tobytes()
    return values


def changed(before: Values, after: Values) -> set[Variable]:
    return {variable for variable, value in after.items() if before.get(variable) != value}


@contextmanager
def pinned_generators(env: Env | None) -> Iterator[None]:
    """Seeds the global generators and all that the env holds, and puts their states back after."""
    found: list[Any] = [random, np.random]
    if env is not None:
        for layer in layers(env):  # These generators do not exist until they are asked for.
            found += [layer.np_random, layer.observation_space.np_random]
        found += [value for _, value in _variables(env)]
    with ExitStack() as restoring:
        for generator in found:
            if generator is random or type(generator) is random.Random:
                restoring.callback(generator.setstate, generator.getstate())
                generator.seed(0)
            elif generator is np.random or isinstance(generator, np.random.RandomState):
                restoring.callback(generator.set_state, generator.get_state(legacy=False))
                generator.seed(0)
            elif isinstance(generator, np.random.Generator):
                bits = generator.bit_generator
                restoring.callback(setattr, bits, "state", bits.state)
                bits.state = type(bits)(0).state
        yield


def _variables(env: Env) -> Iterator[tuple[Variable, Any]]:
    for layer in layers(env):
        is_wrapper = isinstance(layer, gymnasium.Wrapper)
        if is_wrapper and _is_from_library(type(layer)):
            continue
        for name, value in _walk(type(layer).__name__, vars(layer), _DEPTH):
            yield Variable(name, "wrapper" if is_wrapper else "env"), value
        for kind in type(layer).__mro__:
            if _is_from_library(kind):
                continue
            module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
            for path, members in ((kind.__name__, vars(kind)), (kind.__module__, module)):
                for name, value in _walk(path, members, _DEPTH):
                    yield Variable(name, "process"), value


def _is_from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES


def _walk(path: str, members: Any, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in list(members.items()):
        if str(key).startswith("__"):
            continue
        yield (name := f"{path}.{key}"), value
        if depth == 1 or isinstance(value, type | ModuleType | gymnasium.Env):
            continue
        if isinstance(value, dict | list | tuple):
            if len(value) <= _MOST_ITEMS:
                items = value if isinstance(value, dict) else dict(enumerate(value))
                yield from _walk(name, items, depth - 1)
        elif isinstance(attributes := getattr(value, "__dict__", None), dict):
            yield from _walk(name, attributes, depth - 1)
