"""MountainCar-v0: rock a weak car out of a valley."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from evosearch.dynamics.maths import ONE, ZERO, Number, clip, jit, sincos, uniform
from evosearch.dynamics.task import Task, Vector

POSITION, VELOCITY, STATE_SIZE = range(3)
GOAL_VELOCITY = 0

# Time is measured in steps.
LEFT_WALL, RIGHT_WALL = np.float32(-1.2), np.float32(0.6)
START_LOW, START_HIGH = np.float32(-0.6), np.float32(-0.4)
GOAL = np.float32(0.5)
MAX_SPEED = np.float32(0.07)
ENGINE = np.float32(0.001)
GRAVITY = np.float32(0.0025)
HILL_FREQUENCY = np.float32(3)


@jit
def reset(state: Vector, draws: Vector, parameters: Vector) -> None:
    state[POSITION], state[VELOCITY] = uniform(draws[0], START_LOW, START_HIGH), ZERO


@jit
def observe(state: Vector, observation: Vector) -> None:
    observation[POSITION], observation[VELOCITY] = state[POSITION], state[VELOCITY]


@jit
def drive(state: Vector, acceleration: Number, goal: Number, parameters: Vector) -> Number:
    """Move the car, and say whether it has arrived."""
    _, slope = sincos(HILL_FREQUENCY * state[POSITION])
    velocity = clip(state[VELOCITY] + (acceleration - GRAVITY * slope), -MAX_SPEED, MAX_SPEED)
    position = clip(state[POSITION] + velocity, LEFT_WALL, RIGHT_WALL)
    if (position == LEFT_WALL) & (velocity < ZERO):
        velocity = ZERO
    state[POSITION], state[VELOCITY] = position, velocity
    return (position >= goal) & (velocity >= parameters[GOAL_VELOCITY])


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[Number, bool]:
    return -ONE, drive(state, (action[0] - ONE) * ENGINE, GOAL, parameters)


def make_task(goal_velocity: float = 0) -> Task:
    return Task(
        observation_space=Box(np.array([LEFT_WALL, -MAX_SPEED]), np.array([RIGHT_WALL, MAX_SPEED])),
        action_space=Discrete(3),
        max_episode_steps=200,
        state_size=STATE_SIZE,
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=1,
        parameters=(goal_velocity,),
    )
