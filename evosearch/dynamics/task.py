"""What a compiled task provides. Built-in tasks and users' own use this same interface."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from numpy.typing import NDArray

from evosearch.errors import UserError

Vector = NDArray[Any]
"""One episode's slice of the caller's scratch. Read and write it by integer index only."""


@dataclass(frozen=True, eq=False)
class Task:
    """One episode's dynamics, as Numba functions that allocate nothing.

    `state` holds `state_size` numbers of `dtype`, and `draws` uniform numbers in [0, 1).
    `action` is already legal: a Discrete action is `action[0]`, a Box action is within bounds.
    A driver runs `observe` and `step` across SIMD lanes, so they are fastest without loops
    of varying length or calls to libm.
    """

    observation_space: Space[Any]
    action_space: Box | Discrete | MultiDiscrete
    max_episode_steps: int
    state_size: int

    reset: Callable[[Vector, Vector, Vector], None]
    """(state, draws, parameters)"""
    observe: Callable[[Vector, Vector], None]
    """(state, observation), which it writes as `gymnasium.spaces.flatten` would"""
    step: Callable[[Vector, Vector, Vector, Vector], tuple[float, bool]]
    """(state, action, draws, parameters) -> (reward, terminated)"""

    reset_draws: int = 0
    step_draws: int = 0
    parameters: tuple[float, ...] = ()
    """Numbers that may change without recompiling, such as gravity."""
    dtype: type[np.floating[Any]] = np.float32

    # A task whose step is only sometimes irregular keeps the rest of it in SIMD lanes by
    # splitting it in three: `prepare`, then `resolve` where that returned True, then `step`.
    prepare: Callable[[Vector, Vector, Vector, Vector], bool | None] | None = None
    """(state, action, draws, parameters) -> whether this episode needs `resolve`"""
    resolve: Callable[[Vector, Vector], None] | None = None
    """(state, parameters), run one episode at a time"""
    advance: Callable[[Any], None] | None = None
    """(episodes), in place of `resolve` and for all episodes at once: see `jit/lockstep.py`.

    A reset then ends with a step on an action of zeros, as a Box2D env's does. `prepare` returns
    nothing, and it, `step` and `observe` must bear the meaningless states of idle lanes.
    """

    mask: Callable[[Vector, Vector, Vector], None] | None = None
    """(state, legal, parameters). `legal` holds a 1 for each choice, and it clears illegal ones."""
    metrics: Mapping[str, int] = field(default_factory=dict)
    """For each key of `info`, the index of its value in the state."""

    def __post_init__(self) -> None:
        least = {"max_episode_steps": 1, "state_size": 0, "reset_draws": 0, "step_draws": 0}
        for name, lowest in least.items():
            count = getattr(self, name)
            _require(
                isinstance(count, int | np.integer) and count >= lowest,
                name,
                f"an integer >= {lowest}",
            )
        flattens = isinstance(space := self.observation_space, Space) and space.is_np_flattenable
        _require(flattens, "observation_space", "a Gymnasium space that flattens to a fixed size")
        is_choice = isinstance(self.action_space, Discrete | MultiDiscrete)
        is_supported = is_choice or isinstance(self.action_space, Box)
        _require(is_supported, "action_space", "a Box, Discrete or MultiDiscrete")
        _require(self.mask is None or callable(self.mask), "mask", "a function")
        _require(self.mask is None or is_choice, "mask", "None when its actions are a Box")
        are_fields = isinstance(self.metrics, Mapping) and all(
            isinstance(index, int | np.integer) and 0 <= index < self.state_size
            for index in self.metrics.values()
        )
        _require(are_fields, "metrics", "a dict from names to indices into the state")
        _require(self.dtype in (np.float32, np.float64), "dtype", "np.float32 or np.float64")
        is_flat = np.iterable(self.parameters) and all(isinstance(x, Real) for x in self.parameters)
        _require(is_flat, "parameters", "a tuple of numbers")
        second = "advance" if self.advance else "resolve"
        split = ("prepare", second) if self.prepare or getattr(self, second) else ()
        for name in ("reset", "observe", "step", *split):
            _require(callable(getattr(self, name)), name, "a function")


def _require(holds: object, name: str, expected: str) -> None:
    if not holds:
        raise UserError(f"A Task's {name} must be {expected}.")
