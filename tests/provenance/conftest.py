import sys
from textwrap import dedent, indent

import pytest

from evosearch.config.compose import compose

STALL = """
import gymnasium
import numpy as np
{top}

class Stall(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, **kwargs):
{init}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        self.day += 1
{step}
        return np.zeros(1, np.float32), float(pay), self.day >= {days}, False, {{}}
"""


@pytest.fixture
def stall(folder):
    """Writes an env from its parts, and gives settings that train on it."""

    def write(top="", init="pass", step="pay = 0", days=2, overrides=()):
        parts = {"init": init, "step": step}
        parts = {name: indent(dedent(text), " " * 8) for name, text in parts.items()}
        (folder / "stall.py").write_text(STALL.format(top=dedent(top), days=days, **parts))
        return compose("env.factory=stall:Stall", "workers=1", *overrides)

    yield write
    for name in [name for name in sys.modules if name.startswith("stall")]:
        del sys.modules[name]
