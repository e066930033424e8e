"""CartPole-v1: push a cart left or right to keep a pole upright."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from evosearch.dynamics.maths import ONE, jit, sincos, uniform
from evosearch.dynamics.task import Task, Vector

POSITION, VELOCITY, ANGLE, SPIN, STATE_SIZE = range(5)
STEP_REWARD, FINAL_REWARD = range(2)

GRAVITY = np.float32(9.8)  # m/s^2
PUSH = np.float32(10 / 1.1)  # m/s^2: 10 N on the 1.1 kg of cart and pole
POLE_SHARE = np.float32(0.1 / 1.1)  # of that mass
HALF_POLE = np.float32(0.5)  # m
ROD_INERTIA = np.float32(4 / 3)  # about its end, in units of mass * HALF_POLE^2
TIME_STEP = np.float32(0.02)  # s
TRACK_END = np.float32(2.4)  # m
FALLEN = np.float32(np.radians(12))
START_SPREAD = np.float32(0.05)


@jit
def reset(state: Vector, draws: Vector, parameters: Vector) -> None:
    for field in range(STATE_SIZE):
        state[field] = uniform(draws[field], -START_SPREAD, START_SPREAD)


@jit
def observe(state: Vector, observation: Vector) -> None:
    for field in range(STATE_SIZE):
        observation[field] = state[field]


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[float, bool]:
    sine, cosine = sincos(state[ANGLE])
    lever = POLE_SHARE * HALF_POLE
    drive = (PUSH if action[0] == ONE else -PUSH) + lever * state[SPIN] * state[SPIN] * sine
    inertia = HALF_POLE * (ROD_INERTIA - POLE_SHARE * cosine * cosine)
    tipping = (GRAVITY * sine - cosine * drive) / inertia

    state[POSITION] += TIME_STEP * state[VELOCITY]
    state[VELOCITY] += TIME_STEP * (drive - lever * tipping * cosine)
    state[ANGLE] += TIME_STEP * state[SPIN]
    state[SPIN] += TIME_STEP * tipping
    failed = (abs(state[POSITION]) > TRACK_END) | (abs(state[ANGLE]) > FALLEN)
    return parameters[FINAL_REWARD] if failed else parameters[STEP_REWARD], failed


def make_task(sutton_barto_reward: bool = False) -> Task:
    high = np.array([2 * TRACK_END, np.inf, 2 * FALLEN, np.inf], np.float32)
    return Task(
        observation_space=Box(-high, high),
        action_space=Discrete(2),
        max_episode_steps=500,
        state_size=STATE_SIZE,
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=STATE_SIZE,
        parameters=(0, -1) if sutton_barto_reward else (1, 1),
    )
