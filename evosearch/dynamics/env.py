"""A compiled task as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from numba import types

from evosearch.core.arrays import Integers
from evosearch.dynamics.lanes import REWARD, STEPS, TERMINATED, Lanes
from evosearch.dynamics.task import Task, Vector

_NO_RESET = -1
_SEEDS = 1 << 63


class TaskEnv(gymnasium.Env[Any, Any]):
    """`reset(seed=s)` starts the very episode that the compiled back end plays for seed `s`."""

    def __init__(self, task: Task, max_steps: int | None = None) -> None:
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self._max_steps = max_steps or task.max_episode_steps
        self._lanes = Lanes(task)
        start, advance = self._lanes.start, self._lanes.advance

        def reset_or_step(scratch: Vector, clock: Integers, seed: int) -> None:
            if seed == _NO_RESET:
                advance(scratch, clock, False)
            else:
                start(scratch, clock, 0, seed)

        self._kernel = self._lanes.compile(reset_or_step, types.int64)
        self._scratch, self._clock = self._lanes.new_arrays()
        self._action, self._observation = (
            self._scratch[rows.start : rows.stop, 0]
            for rows in (self._lanes.rows["action"], self._lanes.rows["observation"])
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._run(self.np_random.integers(_SEEDS) if seed is None else seed % _SEEDS), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._action[:] = np.ravel(action)
        observation = self._run(_NO_RESET)
        reward, terminated = float(self._scratch[REWARD, 0]), bool(self._scratch[TERMINATED, 0])
        return observation, reward, terminated, bool(self._clock[STEPS, 0] >= self._max_steps), {}

    def _run(self, seed: Any) -> Any:
        self._kernel(self._scratch, self._clock, seed)
        space = self._lanes.task.observation_space
        return self._observation.astype(space.dtype).reshape(space.shape)
