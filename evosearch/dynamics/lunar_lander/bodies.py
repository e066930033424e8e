"""The hull and the two legs: their dimensions, and their places in the state.

Units are metres, kilograms, seconds and radians. Both legs hinge on the hull's origin.
"""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.plane import Point, along, rotation
from evosearch.dynamics.maths import ONE, Number, fma, jit
from evosearch.dynamics.task import Vector

PIXEL = 1 / 30  # m: Gymnasium gives its dimensions in pixels
WORLD_HALF_WIDTH, WORLD_HALF_HEIGHT = np.float32(300 * PIXEL), np.float32(200 * PIXEL)  # m
TIME_STEP = np.float32(1 / 50)  # s

HULL_MASS = np.float32(4.8166666)  # kg
HULL_CENTRE = np.float32(0.10130719)  # m: the centre of mass is this far above the hinge
HULL_HINGE_INERTIA = np.float32(0.8333149)  # kg m2, about the hinge
HULL_INERTIA = HULL_HINGE_INERTIA - HULL_MASS * HULL_CENTRE**2  # kg m2, about the centre of mass

LEG_HALF_WIDTH, LEG_HALF_HEIGHT = np.float32(2 * PIXEL), np.float32(8 * PIXEL)  # m
LEG_OUT, LEG_DOWN = np.float32(20 * PIXEL), np.float32(18 * PIXEL)  # m, hinge to centre of mass
LEG_MASS = 4 * LEG_HALF_WIDTH * LEG_HALF_HEIGHT  # kg
LEG_INERTIA = LEG_MASS * (LEG_HALF_WIDTH**2 + LEG_HALF_HEIGHT**2) / 3  # kg m2
LEG_HINGE_INERTIA = LEG_INERTIA + LEG_MASS * (LEG_OUT**2 + LEG_DOWN**2)  # kg m2

PER_HULL_MASS, PER_HULL_INERTIA = 1 / HULL_MASS, 1 / HULL_INERTIA
PER_LEG_MASS, PER_LEG_INERTIA = 1 / LEG_MASS, 1 / LEG_INERTIA

# Where each body starts in the state. The right leg is the first in Gymnasium's observation.
# NumPy integers, because Numba compiles a function again for each Python integer it is given.
HULL, RIGHT, LEFT = np.array([0, 6, 23])
# The fields of every body, and then of a leg alone.
X, Y, ANGLE, VELOCITY, SPIN = 0, 1, 2, 3, 5
ON_GROUND = 6  # the observed flag
SEGMENTS = 7  # one bit for each terrain segment that it touches
SENIOR = 8  # the bit of the segment that it has been near the longest
MOTOR, STOP = 9, 10  # the last angular impulses from its motor and from a stop
FEATURES = 11  # what touched at each of its two last contacts
IMPULSES = 13  # and their normal and friction impulses
# The rest of the state.
(
    REST_TIME,  # s for which every body has been still
    CRASHED,
    HULL_GAP,  # m from the hull to the ground after the last step
    FUEL,  # the cost of this step's action
    POTENTIAL,  # the shaping term after the last step
    WIND_PHASE,
    TURBULENCE_PHASE,
    HEIGHTS,  # of the terrain's vertices
) = range(40, 48)


class Body(NamedTuple):
    centre: Point
    angle: Number
    velocity: Point
    spin: Number


class Lander(NamedTuple):
    hull: Body
    right: Body
    left: Body


@jit
def outwards(leg: int) -> Number:
    """The sign of x on this leg's side, and of the turn that spreads it."""
    return ONE if leg == RIGHT else -ONE


@jit
def hull_arm(hull: Body) -> Point:
    """From the hinge to the centre of mass."""
    turn = rotation(hull.angle)
    return complex(-turn.imag * HULL_CENTRE, turn.real * HULL_CENTRE)


@jit
def leg_arm(body: Body, leg: int) -> Point:
    """From the hinge to the centre of mass."""
    return rotation(body.angle) * complex(outwards(leg) * LEG_OUT, -LEG_DOWN)


@jit
def displace(body: Body, direction: Point, distance: Number, turn: Number) -> Body:
    return Body(
        along(body.centre, direction, distance), body.angle + turn, body.velocity, body.spin
    )


@jit
def coast(body: Body, seconds: Number) -> Body:
    centre = along(body.centre, body.velocity, seconds)
    return Body(centre, fma(body.spin, seconds, body.angle), body.velocity, body.spin)


@jit
def load_point(state: Vector, at: int) -> Point:
    return complex(state[at], state[at + 1])


@jit
def store_point(state: Vector, at: int, point: Point) -> None:
    state[at], state[at + 1] = point.real, point.imag


@jit
def load_body(state: Vector, at: int) -> Body:
    centre, velocity = load_point(state, at + X), load_point(state, at + VELOCITY)
    return Body(centre, state[at + ANGLE], velocity, state[at + SPIN])


@jit
def store_body(state: Vector, at: int, body: Body) -> None:
    store_point(state, at + X, body.centre)
    store_point(state, at + VELOCITY, body.velocity)
    state[at + ANGLE], state[at + SPIN] = body.angle, body.spin
