"""A tiny env in the user's folder, and the command line run in this process."""

import re
import sys
from dataclasses import dataclass

from evosearch.cli.main import main

WALK = '''\
import os
import signal

import gymnasium
import numpy as np

GOAL = 1.0
steps_taken = 0


class Walk(gymnasium.Env):
    """Earns more the nearer its action is to the goal. WALK_TRAP springs after 150 steps."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gymnasium.spaces.Box(-2, 2, (1,), np.float32)

    def __init__(self, bonus=0.0, note=""):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        global steps_taken
        steps_taken += 1
        if steps_taken == 150 and (trap := os.environ.get("WALK_TRAP")):
            if trap == "bug":
                raise ZeroDivisionError("a bug in the env")
            signal.raise_signal(signal.Signals[trap])
        reward = self.bonus - abs(float(action[0]) - GOAL)
        return np.zeros(2, np.float32), reward, True, False, {}
'''

SMALL = {
    "env.max_episode_steps": 1,
    "budget.steps": 300,
    "de.population_size": 6,
    "nes.population_size": 8,
    "validation.episodes": 4,
    "test.episodes": 5,
    "workers": 1,
}
TRAIN = ("env.factory=walk:Walk", *(f"{key}={value}" for key, value in SMALL.items()))


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def ref(self):
        assert self.status == 0, self.err
        return re.search(r"^REF (\w+)", self.out, re.MULTILINE)[1]


def run_cli(capture, *arguments):
    """As in a new process, the user's module is imported afresh."""
    from evosearch.envs.description import forget_descriptions

    sys.modules.pop("walk", None)
    forget_descriptions()
    status = main([str(argument) for argument in arguments])
    return Ran(status, *capture.readouterr())
