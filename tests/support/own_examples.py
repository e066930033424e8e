"""Envs and networks such as users bring, importable by worker processes. Torch loads on demand."""

import copy
import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces

from evosearch.config.compose import Recipe


def settings_for(env, policy="mlp", **values):
    """`env` is an id or a factory; `policy` a built-in's name or a target. `a__b` means `a.b`."""
    changes = {"env.id" if isinstance(env, str) else "env.factory": env}
    builtin = policy in ("mlp", "linear", "gru")
    changes |= {"policy": policy} if builtin else {"policy": "module", "policy._target_": policy}
    return Recipe().settings(changes | {k.replace("__", "."): v for k, v in values.items()})


class Sampler(gymnasium.Env):
    """Shows random observations, refuses illegal actions, and pays for what it is given."""

    def __init__(self, observations=None, actions=None, length=None):
        self.observation_space = copy.deepcopy(observations or spaces.Box(-1, 1, (3,)))
        self.action_space = actions or spaces.Discrete(2)
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.left = self.length or self.np_random.integers(2, 9)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.left -= 1
        reward = np.sum(action, dtype=float) * self.np_random.random()
        return self.observation_space.sample(), reward, self.left == 0, False, {}


class GlobalSeeder(Sampler):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.rand(), *rest


class AwkwardError(Exception):
    def __init__(self, valve, pressure):
        super().__init__(f"valve {valve} burst at {pressure}")


class Failing(Sampler):
    """Passes the check at the start, which plays seeds 0 and 1."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, action):
        if self.np_random_seed < 2:
            return super().step(action)
        if self.how == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        errors = {"raise": KeyError("pump"), "awkward": AwkwardError(3, 9.5), "exit": SystemExit(0)}
        raise errors[self.how]
