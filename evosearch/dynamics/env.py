"""A compiled task as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, flatdim, unflatten
from numba import types

from evosearch.core.arrays import Integers
from evosearch.dynamics.lanes import REWARD, STEPS, TERMINATED, Lanes
from evosearch.dynamics.task import Task, Vector
from evosearch.errors import UserError

_NO_RESET = -1
_SEEDS = 1 << 63


class TaskEnv(gymnasium.Env[Any, Any]):
    """`reset(seed=s)` starts the very episode that the compiled back end plays for seed `s`."""

    def __init__(self, task: Task, max_steps: int | None = None, *, flat: bool = False) -> None:
        """A `flat` one gives its observations as the task wrote them."""
        self.observation_space, self.action_space = task.observation_space, task.action_space
        if flat:
            self.observation_space = Box(-np.inf, np.inf, (flatdim(task.observation_space),))
        self._max_steps = max_steps or task.max_episode_steps
        self._lanes = Lanes(task)
        start, advance = self._lanes.start, self._lanes.advance

        def reset_or_step(scratch: Vector, clock: Integers, seed: int) -> None:
            if seed != _NO_RESET:
                start(scratch, clock, 0, seed)
            if seed == _NO_RESET or clock[STEPS, 0] < 0:
                advance(scratch, clock, False)

        self._kernel = self._lanes.compile(reset_or_step, types.int64)
        self._scratch, self._clock = self._lanes.new_arrays()
        views = {name: self._scratch[r.start : r.stop, 0] for name, r in self._lanes.rows.items()}
        self._action, self._state, self._mask = views["action"], views["state"], views["mask"]
        self._observation = views["observation"]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation = self._run(self.np_random.integers(_SEEDS) if seed is None else seed % _SEEDS)
        return observation, self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._action[:] = np.ravel(action)
        observation = self._run(_NO_RESET)
        reward, terminated = float(self._scratch[REWARD, 0]), bool(self._scratch[TERMINATED, 0])
        truncated = bool(self._clock[STEPS, 0] >= self._max_steps)
        return observation, reward, terminated, truncated, self._info()

    def _info(self) -> dict[str, Any]:
        metrics = self._lanes.task.metrics
        info: dict[str, Any] = {name: float(self._state[i]) for name, i in metrics.items()}
        if len(self._mask):
            info["action_mask"] = (self._mask != 0).view(np.int8)
        return info

    def _run(self, seed: Any) -> Any:
        self._kernel(self._scratch, self._clock, seed)
        space = self.observation_space
        if isinstance(space, Box):
            return self._observation.astype(space.dtype).reshape(space.shape)
        try:
            return unflatten(space, self._observation.copy())
        except ValueError:
            raise UserError(
                f"The task's observe wrote {self._observation}, which is no flattened {space}. "
                "Write each discrete part one-hot."
            ) from None
