"""Acrobot-v1: swing a two-link chain above a line, with a motor at the elbow alone."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from evosearch.dynamics.maths import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Number,
    clip,
    fma,
    jit,
    sincos,
    uniform,
    wrap_angle,
)
from evosearch.dynamics.task import Task, Vector

# The observation comes first. Joint 1 is the shoulder, joint 2 the elbow.
COS_1, SIN_1, COS_2, SIN_2, SPIN_1, SPIN_2, ANGLE_1, ANGLE_2, STATE_SIZE = range(9)
OBSERVATION_SIZE = SPIN_2 + 1

# Each link is 1 m long and weighs 1 kg, with 1 kg m^2 of inertia about its middle.
LINK_INERTIA = np.float32(1.25)  # kg m^2, about its own joint
BENT_INERTIA = np.float32(3.5)  # kg m^2, of both about the shoulder with the elbow square
COUPLING = np.float32(0.5)  # kg m^2
UPPER_WEIGHT, LOWER_WEIGHT = np.float32(1.5 * 9.8), np.float32(0.5 * 9.8)  # N m when level
MAX_SPIN_1, MAX_SPIN_2 = np.float32(4 * np.pi), np.float32(9 * np.pi)  # rad/s
TIME_STEP = np.float32(0.2)  # s
SIXTH = np.float32(1 / 6)
GOAL_HEIGHT = np.float32(1)  # m
START_SPREAD = np.float32(0.1)

Four = tuple[Number, Number, Number, Number]
"""Both angles and both spins, or their rates of change."""


@jit
def _rates(motion: Four, joint_1: Number, joint_2: Number, torque: Number) -> Four:
    """The equations of motion, given each joint's sine and cosine."""
    _, _, spin_1, spin_2 = motion
    (sin_1, cos_1), (sin_2, cos_2) = joint_1, joint_2
    whole, cross = fma(TWO * COUPLING, cos_2, BENT_INERTIA), fma(COUPLING, cos_2, LINK_INERTIA)
    lower_pull = LOWER_WEIGHT * fma(sin_1, cos_2, cos_1 * sin_2)
    whirl_1, whirl_2 = COUPLING * spin_2 * fma(TWO, spin_1, spin_2), COUPLING * spin_1 * spin_1
    at_shoulder = fma(whirl_1, sin_2, -UPPER_WEIGHT * sin_1) - lower_pull
    at_elbow = fma(-whirl_2, sin_2, torque) - lower_pull
    inverse = ONE / fma(whole, LINK_INERTIA, -cross * cross)
    return (
        spin_1,
        spin_2,
        fma(LINK_INERTIA, at_shoulder, -cross * at_elbow) * inverse,
        fma(whole, at_elbow, -cross * at_shoulder) * inverse,
    )


@jit
def _add(base: Four, factor: Number, rates: Four) -> Four:
    return (
        fma(factor, rates[0], base[0]),
        fma(factor, rates[1], base[1]),
        fma(factor, rates[2], base[2]),
        fma(factor, rates[3], base[3]),
    )


@jit
def _rates_at(motion: Four, torque: Number) -> Four:
    return _rates(motion, sincos(motion[0]), sincos(motion[1]), torque)


@jit
def _place(state: Vector, motion: Four) -> None:
    state[ANGLE_1], state[ANGLE_2] = wrap_angle(motion[0]), wrap_angle(motion[1])
    state[SIN_1], state[COS_1] = sincos(motion[0])
    state[SIN_2], state[COS_2] = sincos(motion[1])
    state[SPIN_1] = clip(motion[2], -MAX_SPIN_1, MAX_SPIN_1)
    state[SPIN_2] = clip(motion[3], -MAX_SPIN_2, MAX_SPIN_2)


@jit
def reset(state: Vector, draws: Vector, parameters: Vector) -> None:
    low, high = -START_SPREAD, START_SPREAD
    angles = uniform(draws[0], low, high), uniform(draws[1], low, high)
    _place(state, (*angles, uniform(draws[2], low, high), uniform(draws[3], low, high)))


@jit
def observe(state: Vector, observation: Vector) -> None:
    for field in range(OBSERVATION_SIZE):
        observation[field] = state[field]


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[Number, bool]:
    """One step of the classical Runge-Kutta method."""
    torque = action[0] - ONE
    now = state[ANGLE_1], state[ANGLE_2], state[SPIN_1], state[SPIN_2]
    k1 = _rates(now, (state[SIN_1], state[COS_1]), (state[SIN_2], state[COS_2]), torque)
    k2 = _rates_at(_add(now, HALF * TIME_STEP, k1), torque)
    k3 = _rates_at(_add(now, HALF * TIME_STEP, k2), torque)
    k4 = _rates_at(_add(now, TIME_STEP, k3), torque)
    _place(state, _add(now, SIXTH * TIME_STEP, _add(_add(_add(k1, TWO, k2), TWO, k3), ONE, k4)))

    tip_height = state[SIN_1] * state[SIN_2] - state[COS_1] * state[COS_2] - state[COS_1]
    arrived = tip_height > GOAL_HEIGHT
    return ZERO if arrived else -ONE, arrived


def make_task() -> Task:
    high = np.array([1, 1, 1, 1, MAX_SPIN_1, MAX_SPIN_2], np.float32)
    return Task(
        observation_space=Box(-high, high),
        action_space=Discrete(3),
        max_episode_steps=500,
        state_size=STATE_SIZE,
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=4,
    )
