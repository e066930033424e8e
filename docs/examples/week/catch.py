"""A ball falls down a small screen, and a paddle on the bottom row has to catch it."""

import gymnasium
import numpy as np


class Catch(gymnasium.Env):
    """Actions are left, stay and right. `gusts` is the chance that the ball drifts in a step."""

    def __init__(self, size=5, gusts=0.0):
        self.size, self.gusts = size, gusts
        self.observation_space = gymnasium.spaces.Box(0, 1, (2, size, size), np.float32)
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.ball, self.paddle = 0, self.np_random.integers(self.size), self.size // 2
        return self._screen(), {}

    def step(self, action):
        self.paddle = self._moved(self.paddle, action - 1)
        if self.np_random.random() < self.gusts:
            self.ball = self._moved(self.ball, self.np_random.choice([-1, 1]))
        self.row += 1
        landed = self.row == self.size - 1
        return self._screen(), float(landed and self.ball == self.paddle), landed, False, {}

    def _moved(self, column, step):
        return min(max(column + step, 0), self.size - 1)

    def _screen(self):
        screen = np.zeros(self.observation_space.shape, np.float32)
        screen[0, self.row, self.ball] = screen[1, -1, self.paddle] = 1
        return screen


class MoveCost(gymnasium.Wrapper):
    def __init__(self, env, cost):
        super().__init__(env)
        self.cost = cost

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - self.cost * (action != 1), *rest


gymnasium.register("Catch-v0", Catch, max_episode_steps=50)
