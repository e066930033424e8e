"""What both sides of a comparison share. It is imported in the peers' environment too."""

import json
import os
import sys
import time
from dataclasses import asdict, dataclass

import gymnasium
import numpy as np
import psutil

HIDDEN = 16
POPULATION = 128
SIGMA, LEARNING_RATE = 0.2, 0.08
TRIVIAL = "speed_common:Trivial-v0"


@dataclass(frozen=True)
class Timing:
    """Seconds spent on `work` steps. `setup` is the wall time before that: imports, compiling."""

    cpu: float
    wall: float
    work: float = 1
    setup: float = 0

    def __add__(self, later):
        """One job, timed in two parts."""
        return Timing(self.cpu + later.cpu, self.wall + later.wall, self.work, self.setup)


class Stopwatch:
    """Counts the CPU time of this process and its descendants, living or ended."""

    def __init__(self):
        self._made = time.perf_counter()
        self.start()

    def start(self):
        """End the set-up."""
        self._others = _cpu_of_descendants()
        self._own, self._wall = time.process_time(), time.perf_counter()

    def elapsed(self):
        return time.perf_counter() - self._wall

    def read(self, work=1):
        cpu, wall = time.process_time() - self._own, self.elapsed()
        others = _cpu_of_descendants() - self._others
        return Timing(cpu + others, wall, float(work), self._wall - self._made)

    def repeat(self, play, seconds):
        """Time `play`, which returns its steps, after a first call that may compile."""
        play()
        self.start()
        steps = 0
        while not steps or self.elapsed() < seconds:
            steps += play()
        return self.read(steps)


def _cpu_of_descendants():
    process = psutil.Process()
    living = sum(sum(child.cpu_times()[:4]) for child in process.children(recursive=True))
    return living + sum(process.cpu_times()[2:4])


def one_and_all():
    """Counts of threads or workers to try: one is the thriftiest, all should be the quickest."""
    return sorted({1, os.cpu_count()})


def answer(functions):
    """Serve `python SIDE.py FUNCTION KWARGS_JSON`: the last line printed is what it yielded."""
    name, kwargs = sys.argv[1:]
    print(json.dumps(list(functions[name](**json.loads(kwargs))), default=asdict))


class Trivial(gymnasium.Env):
    """Costs almost nothing, so that what is timed is the library around it."""

    observation_space = gymnasium.spaces.Box(-1, 1, (8,))
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._observation = self.np_random.uniform(-1, 1, 8).astype(np.float32)
        return self._observation, {}

    def step(self, action):
        return self._observation.copy(), float(action == 1), False, False, {}


gymnasium.register("Trivial-v0", Trivial, max_episode_steps=100)
