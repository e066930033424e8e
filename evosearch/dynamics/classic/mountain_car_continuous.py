"""MountainCarContinuous-v0: the same valley, with a throttle and a price on fuel."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from evosearch.dynamics.classic import mountain_car
from evosearch.dynamics.maths import ZERO, jit
from evosearch.dynamics.task import Task, Vector

GOAL = np.float32(0.45)
ENGINE = np.float32(0.0015)
FUEL_PRICE = np.float32(0.1)
PRIZE = np.float32(100)


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[float, bool]:
    throttle = action[0]
    arrived = mountain_car.drive(state, throttle * ENGINE, GOAL, parameters)
    return (PRIZE if arrived else ZERO) - FUEL_PRICE * throttle * throttle, arrived


def make_task(goal_velocity: float = 0) -> Task:
    valley = mountain_car.make_task(goal_velocity)
    return replace(valley, action_space=Box(-1, 1, (1,)), max_episode_steps=999, step=step)
