"""An env and a recipe on which a whole search takes a second or two."""

import ctypes
import errno
import multiprocessing
import os
import signal
import sys
import time
import traceback
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

TINY = (
    *("env.factory=tiny_studies:Dial", "policy=linear", "budget.steps=400", "workers=1"),
    *("de.population_size=6", "de.episodes=1", "nes.population_size=8"),
    *("validation.episodes=4", "test.episodes=4"),
)
SMALL_ENDING = ("search.final_repeats=5",)


def _raise():
    raise RuntimeError("the dial came off")


def _hang_holding_the_gil():
    Path("hanging").write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(600)


def _wait_at_the_gate():
    """Until the test removes the file."""
    (gate := Path("at-the-gate")).touch()
    while gate.exists():
        time.sleep(0.05)


def _fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


FAULTS = {
    "disk": _fill_the_disk,
    "gate": _wait_at_the_gate,
    "raise": _raise,
    "exit": lambda: sys.exit(3),
    "vanish": lambda: os._exit(4),
    "segfault": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(600),
    "freeze": _hang_holding_the_gil,
}


def plant(*faults):
    """In workers, each of the next episodes suffers one of these."""
    for index, fault in enumerate(faults):
        Path(f"{index:02}-{fault}.fault").touch()


class Dial(gymnasium.Env):
    """One step: turn the dial to what is shown."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, broken=False, delay=0):
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        is_child = multiprocessing.current_process().name != "MainProcess"
        self.in_worker = is_child and "require_unchanged" not in callers
        self.broken, self.delay = broken, delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.in_worker:
            if self.broken:
                _raise()
            if planted := sorted(name for name in os.listdir() if name.endswith(".fault")):  # noqa: PTH208
                try:
                    Path(planted[0]).unlink()
                except FileNotFoundError:  # another worker took it
                    return self.reset(seed=seed)
                FAULTS[planted[0][3:-6]]()
        self.shown = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        return self.shown, -abs(float(action[0] - self.shown[0])), True, False, {}
