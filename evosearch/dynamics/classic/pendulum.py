"""Pendulum-v1: swing a rod up with a weak motor, and hold it there."""

import numpy as np
from gymnasium.spaces import Box

from evosearch.dynamics.maths import ONE, PI, Number, clip, jit, sincos, uniform, wrap_angle
from evosearch.dynamics.task import Task, Vector

ANGLE, SPIN, SINE, COSINE, STATE_SIZE = range(5)  # The angle is from upright.
GRAVITY = 0

# The rod is 1 m long and weighs 1 kg.
INVERSE_INERTIA = np.float32(3)  # 1/(kg m^2)
GRAVITY_ARM = np.float32(0.5)  # m
MAX_SPIN = np.float32(8)  # rad/s
MAX_TORQUE = 2.0  # N m
TIME_STEP = np.float32(0.05)  # s
SPIN_COST, TORQUE_COST = np.float32(0.1), np.float32(0.001)


@jit
def _place(state: Vector, angle: Number, spin: Number) -> None:
    state[ANGLE], state[SPIN] = wrap_angle(angle), spin
    state[SINE], state[COSINE] = sincos(angle)


@jit
def reset(state: Vector, draws: Vector, parameters: Vector) -> None:
    _place(state, uniform(draws[0], -PI, PI), uniform(draws[1], -ONE, ONE))


@jit
def observe(state: Vector, observation: Vector) -> None:
    observation[0], observation[1], observation[2] = state[COSINE], state[SINE], state[SPIN]


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[float, bool]:
    angle, spin, motor = state[ANGLE], state[SPIN], action[0]
    cost = angle * angle + SPIN_COST * spin * spin + TORQUE_COST * motor * motor
    torque = parameters[GRAVITY] * GRAVITY_ARM * state[SINE] + motor
    spin = clip(spin + TIME_STEP * INVERSE_INERTIA * torque, -MAX_SPIN, MAX_SPIN)
    _place(state, angle + TIME_STEP * spin, spin)
    return -cost, False


def make_task(g: float = 10) -> Task:
    high = np.array([1, 1, MAX_SPIN], np.float32)
    return Task(
        observation_space=Box(-high, high),
        action_space=Box(-MAX_TORQUE, MAX_TORQUE, (1,)),
        max_episode_steps=200,
        state_size=STATE_SIZE,
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=2,
        parameters=(g,),
    )
