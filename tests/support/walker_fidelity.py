"""The compiled walkers against Gymnasium's, on the same random numbers.

`python tests/support/walker_fidelity.py` prints the table in docs/box2d-tasks.md.
"""

from functools import cached_property

import gymnasium
import numba
import numpy as np
import tested_backend

from evosearch.dynamics.draws import draw, episode_key
from evosearch.dynamics.registry import builtin_task

IDS = "BipedalWalker-v3", "BipedalWalkerHardcore-v3"


@numba.njit
def _draws(seed, count):
    key = episode_key(seed)
    return np.array([draw(key, 0, slot) for slot in range(count)])


class SameDraws:
    """Stands in for an env's generator, with the numbers that the compiled episode draws."""

    def __init__(self, seed, count):
        self._kick, *terrain = _draws(seed, count).tolist()
        self.random = iter(terrain).__next__

    def uniform(self, low, high):
        if low == 0:  # a cloud
            return 0.0
        return low + (high - low) * (self._kick if high == 5 else self.random())

    def integers(self, low, high):
        return low + int((high - low) * self.random())


class Walker:
    """One of the two tasks, on both simulators."""

    def __init__(self, env_id):
        self.id, self.task = env_id, builtin_task(env_id, {})

    @cached_property
    def env(self):
        return tested_backend.env(self.task)

    def real(self, seed):
        """A new env, since a world that is used again orders its contacts differently."""
        env = gymnasium.make(self.id, disable_env_checker=True)
        env.unwrapped.np_random = SameDraws(seed, self.task.reset_draws)
        return env, env.reset()[0]

    def errors(self, seed, steps=20):
        """The largest difference in any observation after each of some random actions."""
        real, observation = self.real(seed)
        errors = [np.abs(self.env.reset(seed=seed)[0] - observation).max()]
        for action in np.random.default_rng(seed).uniform(-1, 1, (steps, 4)).astype(np.float32):
            errors.append(np.abs(self.env.step(action)[0] - real.step(action)[0]).max())
        return np.array(errors)
