"""Envs that are unusual or broken, importable by worker processes."""

import multiprocessing
import os
import subprocess
import sys
import uuid
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from own_examples import settings_for

TINY = {
    "budget__generations": 4,
    "de__population_size": 6,
    "de__episodes": 1,
    "nes__population_size": 6,
    "nes__episodes": 1,
    "validation__episodes": 3,
    "test__episodes": 4,
    "workers": 1,
}


def tiny(env, **values):
    return settings_for(env, "linear", **TINY | values)


class Lamp(gymnasium.Env):
    """Pays 1 for each step of an episode that it ends itself, after `length` steps."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.light = 0, np.float32([self.draw(), 1])
        return self.look(), {}

    def step(self, action):
        self.age += 1
        return self.look(), self.pay(action), self.is_over(action), False, {}

    def draw(self):
        return self.np_random.random()

    def look(self):
        return self.light

    def pay(self, action):
        return 1.0

    def is_over(self, action):
        return self.age >= self.length


class Dongle(Lamp):
    """A process can hold one. It takes the dongle when it is made, or else at its first reset."""

    holder = None

    def __init__(self, when="made", render_mode=None):
        super().__init__()
        if when == "made":
            self.take()

    def take(self):
        if Dongle.holder not in (None, self):
            raise OSError("the dongle is in use")
        Dongle.holder = self

    def reset(self, *, seed=None, options=None):
        self.take()
        return super().reset(seed=seed)

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)

    def close(self):
        if Dongle.holder is self:
            Dongle.holder = None


class Parent(Lamp):
    """Has a child that lives until `close`. There is a file in `folder` for as long."""

    def __init__(self, folder, method=None, dies=False):
        super().__init__()
        self.dies, self.file = dies, Path(folder, f"{os.getpid()}-{uuid.uuid4().hex}")
        if method == "subprocess":
            self.child = subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE)
        else:
            self.pipe, far = multiprocessing.Pipe()
            self.child = multiprocessing.get_context(method).Process(target=far.recv)
            self.child.start()
        self.file.touch()

    def pay(self, action):
        if self.dies and multiprocessing.parent_process():
            os._exit(1)
        return 1.0

    def close(self):
        if isinstance(self.child, subprocess.Popen):
            self.child.communicate(b"\n")
        else:
            self.pipe.send(None)
            self.child.join()
        self.file.rename(self.file.with_suffix(".closed"))
