"""Questions about the counts in a state, whose answers sort episodes into groups."""

import numpy as np

from evosearch.dynamics.maths import Number, jit
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each


@jit
def exceeds(state: Vector, at: int, count: int) -> Number:
    return state[at] > np.float32(count)


@jit
def equals(state: Vector, at: int, count: int) -> Number:
    return state[at] == np.float32(count)


@jit
def set_to(state: Vector, at: int, value: Number) -> None:
    state[at] = value


@jit
def most_of(episodes: Episodes, at: int) -> int:
    """The largest count that any of them has there."""
    count = 0
    while each(episodes, exceeds, at, count):
        count += 1
    return count
