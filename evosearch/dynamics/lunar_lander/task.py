"""LunarLander-v3: the start of an episode, its observations, actions and rewards."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from evosearch.dynamics.lunar_lander.bodies import (
    CRASHED,
    FALL,
    FUEL,
    HULL,
    HULL_CENTRE,
    HULL_GAP,
    IS_NEW,
    LEFT,
    LEG_DOWN,
    LEG_MASS,
    LEG_OUT,
    MOTOR,
    ON_GROUND,
    POTENTIAL,
    REST_TIME,
    RIGHT,
    STATE_SIZE,
    STOP,
    TURBULENCE,
    TURBULENCE_PHASE,
    WIND,
    WIND_PHASE,
    WORLD_HALF_HEIGHT,
    WORLD_HALF_WIDTH,
    hull_arm,
    leg_arm,
    outwards,
)
from evosearch.dynamics.lunar_lander.forces import fire_engines, push_hull
from evosearch.dynamics.lunar_lander.motors import MAX_IMPULSE, SPREAD_AT_ZERO
from evosearch.dynamics.lunar_lander.terrain import HEIGHT_DRAWS, PAD_HEIGHT, make_terrain
from evosearch.dynamics.lunar_lander.world import TIME_TO_SLEEP, take_step
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, jit, uniform
from evosearch.dynamics.rigid.body import ANGLE, TIME_STEP, X, load_body, store_point
from evosearch.dynamics.rigid.plane import cross, length, scale
from evosearch.dynamics.task import Task, Vector
from evosearch.errors import UserError
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, each

GRAVITY, WIND_POWER, TURBULENCE_POWER = range(3)  # the task's parameters: m/s2, N, N m
START_HEIGHT = 2 * WORLD_HALF_HEIGHT  # m
MAX_KICK = 1000 * TIME_STEP  # N s
PHASE_RANGE = np.float32(9999)  # steps
SPIN_SCALE = 20 * TIME_STEP  # s
# A reset's draws after the terrain's, in Gymnasium's order.
KICK_X, KICK_Y, WIND_DRAW, TURBULENCE_DRAW, RESET_DRAWS = range(HEIGHT_DRAWS, HEIGHT_DRAWS + 5)

FIRE_LEFT, FIRE_MAIN, FIRE_RIGHT = np.float32(1), np.float32(2), np.float32(3)
ERROR_COST, LEG_BONUS, FINAL_REWARD = np.float32(100), np.float32(10), np.float32(100)


@jit
def _sense(state: Vector) -> tuple[Number, ...]:
    hull = load_body(state, HULL)
    hinge = hull.centre - hull_arm(hull)
    return (
        (hinge.real - WORLD_HALF_WIDTH) / WORLD_HALF_WIDTH,
        (hinge.imag - (PAD_HEIGHT + LEG_DOWN)) / WORLD_HALF_HEIGHT,
        hull.velocity.real * (WORLD_HALF_WIDTH * TIME_STEP),
        hull.velocity.imag * (WORLD_HALF_HEIGHT * TIME_STEP),
        hull.angle,
        hull.spin * SPIN_SCALE,
        state[RIGHT + ON_GROUND],
        state[LEFT + ON_GROUND],
    )


@jit
def observe(state: Vector, observation: Vector) -> None:
    sensed = _sense(state)
    for index in range(len(sensed)):
        observation[index] = sensed[index]


@jit
def prepare_discrete(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> None:
    side = np.float32(action[0] == FIRE_RIGHT) - np.float32(action[0] == FIRE_LEFT)
    fire_engines(state, np.float32(action[0] == FIRE_MAIN), side, draws)


@jit
def prepare_continuous(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> None:
    # Neither engine runs below half throttle.
    main = HALF * (action[0] + ONE) if action[0] > ZERO else ZERO
    fire_engines(state, main, action[1] if abs(action[1]) > HALF else ZERO, draws)


@jit
def _score(state: Vector) -> tuple[Number, Number]:
    x, y, speed_x, speed_y, angle, _, right, left = _sense(state)
    error = length(complex(x, y)) + length(complex(speed_x, speed_y)) + abs(angle)
    potential = LEG_BONUS * (right + left) - ERROR_COST * error
    reward = potential - state[POTENTIAL] - state[FUEL]
    state[POTENTIAL] = potential
    lost = (state[CRASHED] != ZERO) | (abs(x) >= ONE)
    landed = state[REST_TIME] >= TIME_TO_SLEEP
    return FINAL_REWARD if landed else -FINAL_REWARD if lost else reward, landed | lost


@jit
def step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> tuple[float, bool]:
    return _score(state)


@jit
def _phase(draw: Number) -> Number:
    return np.floor(uniform(draw, -PHASE_RANGE, PHASE_RANGE))


@jit_with(forceinline=False)
def reset(state: Vector, draws: Vector, parameters: Vector) -> None:
    make_terrain(state, draws)
    store_point(state, HULL + X, complex(WORLD_HALF_WIDTH, START_HEIGHT + HULL_CENTRE))
    state[HULL_GAP] = WORLD_HALF_HEIGHT
    # The legs start off their hinges, and the first step snaps them on.
    for leg in (RIGHT, LEFT):
        store_point(
            state, leg + X, complex(WORLD_HALF_WIDTH + outwards(leg) * LEG_OUT, START_HEIGHT)
        )
        state[leg + ANGLE], state[leg + MOTOR] = -outwards(leg) * SPREAD_AT_ZERO, -MAX_IMPULSE
    kick_x = uniform(draws[KICK_X], -MAX_KICK, MAX_KICK)
    push_hull(state, complex(kick_x, uniform(draws[KICK_Y], -MAX_KICK, MAX_KICK)), ZERO)
    state[WIND_PHASE] = _phase(draws[WIND_DRAW])
    state[TURBULENCE_PHASE] = _phase(draws[TURBULENCE_DRAW])
    state[FALL], state[IS_NEW] = TIME_STEP * parameters[GRAVITY], ONE
    state[WIND], state[TURBULENCE] = parameters[WIND_POWER], parameters[TURBULENCE_POWER]


@jit
def _is_new(state: Vector) -> Number:
    return state[IS_NEW] != ZERO


@jit
def _finish_reset(state: Vector) -> None:
    """The motors start by undoing the jolt that brought the legs up to the hull's speed."""
    for leg in (RIGHT, LEFT):
        body = load_body(state, leg)
        jolt = scale(body.velocity - complex(ZERO, state[FALL]), LEG_MASS)
        state[leg + MOTOR] = outwards(leg) * cross(leg_arm(body, leg), jolt)
        state[leg + STOP] = ZERO
    state[IS_NEW] = ZERO


@jit_with(forceinline=False)
def advance(episodes: Episodes) -> None:
    take_step(episodes)
    new = each(episodes, _is_new)
    if new:
        each(new, _finish_reset)


def make_task(
    continuous: bool = False,
    gravity: float = -10.0,
    enable_wind: bool = False,
    wind_power: float = 15.0,
    turbulence_power: float = 1.5,
) -> Task:
    """Takes Gymnasium's arguments. Only `continuous` changes what is compiled."""
    if not -12 < gravity < 0:
        raise UserError(f"gravity is {gravity}: use a number between -12 and 0.")
    high = np.array([2.5, 2.5, 10, 10, 2 * np.pi, 10, 1, 1], np.float32)
    low = np.array([*-high[:6], 0, 0], np.float32)
    return Task(
        observation_space=Box(low, high),
        action_space=Box(-1, 1, (2,), np.float32) if continuous else Discrete(4),
        max_episode_steps=1000,
        state_size=STATE_SIZE,
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=RESET_DRAWS,
        step_draws=2,
        parameters=(gravity, wind_power, turbulence_power) if enable_wind else (gravity, 0.0, 0.0),
        prepare=prepare_continuous if continuous else prepare_discrete,
        advance=advance,
    )
