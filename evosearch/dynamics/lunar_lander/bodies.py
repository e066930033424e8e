"""The hull and the two legs: their dimensions, and their places in the state.

Units are metres, kilograms, seconds and radians. Both legs hinge on the hull's origin.
"""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.maths import ONE, Number, jit
from evosearch.dynamics.rigid.body import PIXEL, Body, load_body
from evosearch.dynamics.rigid.plane import Point, product, rotation
from evosearch.dynamics.task import Vector

WORLD_HALF_WIDTH, WORLD_HALF_HEIGHT = np.float32(300 * PIXEL), np.float32(200 * PIXEL)  # m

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
LEG_SIZE = 126  # with room for workspace.py, which checks that it fits
HULL, RIGHT, LEFT = np.array([0, 61, 61 + LEG_SIZE])
LEGS = LEFT, RIGHT  # in Box2D's order
STATE_SIZE = int(LEFT + LEG_SIZE)
# The fields that a leg has after those of every body.
ON_GROUND = 6  # the observed flag
SEGMENTS = 7  # one bit for each terrain segment that it touches
SENIOR = 8  # the bit of the segment that it has been near the longest
MOTOR, STOP = 9, 10  # the last angular impulses from its motor and from a stop
FEATURES = 11  # what touched at each of its two last contacts
LEG_WORK = 13
# The fields after the hull's, for the whole lander.
(
    REST_TIME,  # s for which every body has been still
    CRASHED,
    HULL_GAP,  # m from the hull to the ground after the last step
    FUEL,  # the cost of this step's action
    POTENTIAL,  # the shaping term after the last step
    IS_NEW,  # until the step that ends a reset
    FALL,  # m/s gained in a step
    WIND,  # N
    TURBULENCE,  # N m
    WIND_PHASE,
    TURBULENCE_PHASE,
    HEIGHTS,  # of the terrain's vertices
) = range(6, 18)
VERTICES = 11
HULL_WORK = HEIGHTS + VERTICES


class Lander(NamedTuple):
    hull: Body
    right: Body
    left: Body


@jit
def load_lander(state: Vector) -> Lander:
    return Lander(load_body(state, HULL), load_body(state, RIGHT), load_body(state, LEFT))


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
    return product(rotation(body.angle), complex(outwards(leg) * LEG_OUT, -LEG_DOWN))
