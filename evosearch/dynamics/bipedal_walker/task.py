"""BipedalWalker-v3: the start of an episode, its observations, actions and rewards."""

import numpy as np
from gymnasium.spaces import Box

from evosearch.dynamics.bipedal_walker.bodies import (
    HALF_LENGTH,
    HULL_CENTRE,
    HULL_MASS,
    START_TILT,
    is_shin,
    parent,
)
from evosearch.dynamics.bipedal_walker.hull import RAYS
from evosearch.dynamics.bipedal_walker.joints import joint_angle
from evosearch.dynamics.bipedal_walker.layout import (
    CRASHED,
    EFFORT,
    HULL,
    HULL_GAP,
    LEG_SIZE,
    LEGS,
    LIDAR,
    MAX_MOTOR_IMPULSE,
    MOTOR_SPEED,
    ON_GROUND,
    ORIGIN,
    POTENTIAL,
    STATE_SIZE,
    THIGH_1,
    THIGH_2,
    TURN,
    VERTICES,
    WATCHED,
)
from evosearch.dynamics.bipedal_walker.pairs import NEAR, leg_shape, widened
from evosearch.dynamics.bipedal_walker.shapes import FAR, bounds
from evosearch.dynamics.bipedal_walker.terrain import (
    LEVEL,
    SPACING,
    START_PAD,
    TERRAIN_DRAWS,
    make_terrain,
    store_bounds,
)
from evosearch.dynamics.bipedal_walker.world import advance
from evosearch.dynamics.maths import ONE, ZERO, Number, jit, uniform
from evosearch.dynamics.rigid.body import (
    ANGLE,
    PIXEL,
    SPIN,
    TIME_STEP,
    VELOCITY,
    X,
    load_body,
    store_point,
)
from evosearch.dynamics.rigid.plane import rotation
from evosearch.dynamics.task import Task, Vector
from evosearch.jit.functions import jit_with

HARDCORE = 0  # the only parameter
KICK, FIRST_TERRAIN_DRAW = np.arange(2)  # among a reset's draws
MAX_KICK = np.float32(5 * TIME_STEP / HULL_MASS)  # m/s
START = np.complex64(START_PAD / 2 * SPACING + 1j * (LEVEL + 4 * float(HALF_LENGTH)))  # m
FINISH = np.float32((VERTICES - 10) * SPACING)  # m

TORQUE = np.float32(80)  # N m
HIP_SPEED, KNEE_SPEED = np.float32(4), np.float32(6)  # rad/s
SPIN_SCALE = 2 * TIME_STEP  # s
SPEED_SCALES = np.float32(0.3 * 20 * TIME_STEP), np.float32(0.3 * 400 * PIXEL * TIME_STEP)  # s/m
PER_METRE, TILT_COST = np.float32(130 * PIXEL), np.float32(5)
ACTION_COST, FALL_REWARD = np.float32(0.00035 * TORQUE), np.float32(-100)


@jit
def _top_speed(leg: int) -> Number:
    return KNEE_SPEED if is_shin(leg) else HIP_SPEED


@jit
def _observe_joint(state: Vector, observation: Vector, at: int, leg: int) -> None:
    observation[at] = joint_angle(state, leg) + (ONE if is_shin(leg) else ZERO)
    observation[at + 1] = (state[leg + SPIN] - state[parent(leg) + SPIN]) / _top_speed(leg)


@jit
def observe(state: Vector, observation: Vector) -> None:
    hull = load_body(state, HULL)
    observation[0], observation[1] = hull.angle, hull.spin * SPIN_SCALE
    observation[2] = hull.velocity.real * SPEED_SCALES[0]
    observation[3] = hull.velocity.imag * SPEED_SCALES[1]
    for side in range(2):
        at, thigh = 4 + 5 * side, THIGH_1 + side * (THIGH_2 - THIGH_1)
        _observe_joint(state, observation, at, thigh)
        _observe_joint(state, observation, at + 2, thigh + LEG_SIZE)
        observation[at + 4] = state[thigh + LEG_SIZE + ON_GROUND]
    for ray in range(len(RAYS)):
        observation[14 + ray] = state[LIDAR + ray]


@jit
def _potential(state: Vector) -> Number:
    return PER_METRE * state[ORIGIN] - TILT_COST * abs(state[HULL + ANGLE])


@jit
def prepare(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> None:
    state[POTENTIAL], effort = _potential(state), ZERO
    for joint in range(len(LEGS)):
        leg, command = THIGH_1 + joint * LEG_SIZE, action[joint]
        state[leg + MOTOR_SPEED] = np.copysign(_top_speed(leg), command)
        state[leg + MAX_MOTOR_IMPULSE] = TIME_STEP * (TORQUE * abs(command))
        effort += abs(command)
    state[EFFORT] = effort


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[Number, bool]:
    reward = _potential(state) - state[POTENTIAL] - ACTION_COST * state[EFFORT]
    lost = (state[CRASHED] != ZERO) | (state[ORIGIN] < ZERO)
    return FALL_REWARD if lost else reward, lost | (state[ORIGIN] > FINISH)


@jit_with(forceinline=False)
def reset(state: Vector, draws: Vector, parameters: Vector) -> None:
    make_terrain(state, draws, FIRST_TERRAIN_DRAW, parameters[HARDCORE] != ZERO)
    store_point(state, HULL + X, START + HULL_CENTRE)
    state[HULL + VELOCITY] = uniform(draws[KICK], -MAX_KICK, MAX_KICK)
    state[HULL_GAP] = FAR
    # The thighs start off their hinges, and the first step snaps them on.
    for leg in LEGS:
        drop = (3 if is_shin(leg) else 1) * np.float64(HALF_LENGTH) - 8 * PIXEL
        store_point(state, leg + X, complex(START.real, START.imag - drop))
        state[leg + ANGLE] = -START_TILT if leg < THIGH_2 else START_TILT
        store_point(state, leg + TURN, rotation(state[leg + ANGLE]))
        store_bounds(state, leg + WATCHED, widened(bounds(leg_shape(state, leg)), NEAR))


def make_task(hardcore: bool = False, max_episode_steps: int = 1600) -> Task:
    """Both terrains share one compiled kernel."""
    joints = [np.pi, 5, np.pi, 5]
    high = np.array([np.pi, 5, 5, 5, *joints, 5, *joints, 5, *[1] * len(RAYS)], np.float32)
    low = -high
    low[[8, 13]] = 0
    return Task(
        observation_space=Box(low, high),
        action_space=Box(-1, 1, (len(LEGS),), np.float32),
        max_episode_steps=max_episode_steps,
        state_size=int(STATE_SIZE),
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=1 + TERRAIN_DRAWS,
        parameters=(float(hardcore),),
        prepare=prepare,
        advance=advance,
    )
