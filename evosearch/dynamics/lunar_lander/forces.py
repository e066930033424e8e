"""What pushes the lander: engines, wind and gravity."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    FALL,
    FUEL,
    HULL,
    HULL_CENTRE,
    LEFT,
    ON_GROUND,
    PER_HULL_INERTIA,
    PER_HULL_MASS,
    RIGHT,
    TURBULENCE,
    TURBULENCE_PHASE,
    WIND,
    WIND_PHASE,
)
from evosearch.dynamics.maths import ONE, TWO, ZERO, Number, jit, sincos, tanh, uniform
from evosearch.dynamics.rigid.body import ANGLE, PIXEL, SPIN, TIME_STEP, VELOCITY
from evosearch.dynamics.rigid.plane import Point, cross, scale
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each, every

# An engine's impulse is its power times the offset of its nozzle, which scatters at random.
MAIN_POWER, SIDE_POWER = np.float32(13), np.float32(0.6)  # N s/m
MAIN_OFFSET, SIDE_OFFSET = np.float32(4 * PIXEL), np.float32(12 * PIXEL)  # m
SCATTER = np.float32(PIXEL)  # m
SIDE_SCATTER_RATIO = np.float32(3)
# The side engines' height on the hull differs between the two axes, as it does in Gymnasium.
SIDE_HEIGHT_X, SIDE_HEIGHT_Y = np.float32(17 * PIXEL), np.float32(14 * PIXEL)  # m
MAIN_FUEL, SIDE_FUEL = np.float32(0.3), np.float32(0.03)  # reward per step at full throttle
SLOW_GUST, FAST_GUST = np.float32(0.02), np.float32(0.01 * np.pi)  # rad per step


@jit
def push_hull(state: Vector, impulse: Point, turning: Number) -> None:
    state[HULL + VELOCITY] += PER_HULL_MASS * impulse.real
    state[HULL + VELOCITY + 1] += PER_HULL_MASS * impulse.imag
    state[HULL + SPIN] += PER_HULL_INERTIA * turning


@jit
def fire_engines(state: Vector, main: Number, side: Number, draws: Vector) -> None:
    """`main` is a throttle from 0 to 1, and `side` one from -1 to 1."""
    sine, cosine = sincos(state[HULL + ANGLE])
    down, across = complex(sine, -cosine), complex(-cosine, -sine)
    lengthwise, sideways = (
        uniform(draws[0], -SCATTER, SCATTER),
        uniform(draws[1], -SCATTER, SCATTER),
    )
    hinge = scale(down, HULL_CENTRE)

    nozzle = scale(down, MAIN_OFFSET + TWO * lengthwise) + scale(across, sideways)
    impulse = scale(nozzle, -MAIN_POWER * main)
    push_hull(state, impulse, cross(hinge, impulse))

    offset = SIDE_SCATTER_RATIO * sideways + np.copysign(SIDE_OFFSET, side)
    nozzle = scale(down, lengthwise) + scale(across, offset)
    impulse = scale(nozzle, -SIDE_POWER * abs(side))
    mount = hinge + complex(-sine * SIDE_HEIGHT_X, cosine * SIDE_HEIGHT_Y)
    push_hull(state, impulse, cross(mount, impulse))
    state[FUEL] = MAIN_FUEL * main + SIDE_FUEL * abs(side)


@jit
def _gust(phase: Number) -> Number:
    return tanh(sincos(SLOW_GUST * phase)[0] + sincos(FAST_GUST * phase)[0])


@jit
def _blow(state: Vector) -> None:
    """The wind pauses while a leg is on the ground."""
    airborne = ONE - max(state[RIGHT + ON_GROUND], state[LEFT + ON_GROUND])
    wind = airborne * TIME_STEP * state[WIND] * _gust(state[WIND_PHASE])
    turbulence = airborne * TIME_STEP * state[TURBULENCE] * _gust(state[TURBULENCE_PHASE])
    push_hull(state, complex(wind, ZERO), turbulence)
    state[WIND_PHASE] += airborne
    state[TURBULENCE_PHASE] += airborne


@jit
def _fall(state: Vector) -> Number:
    """Also says whether there is any wind."""
    state[HULL + VELOCITY + 1] += state[FALL]
    state[RIGHT + VELOCITY + 1] += state[FALL]
    state[LEFT + VELOCITY + 1] += state[FALL]
    return (state[WIND] != ZERO) | (state[TURBULENCE] != ZERO)


@jit
def apply_weather(episodes: Episodes) -> None:
    windy = every(episodes, _fall)
    if windy:
        each(windy, _blow)
