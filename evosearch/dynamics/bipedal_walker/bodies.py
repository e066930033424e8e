"""The hull, two thighs and two shins: their dimensions, and where everything is in the state.

A leg here is one thigh or one shin. Its record also holds the joint at its top.
"""

from itertools import accumulate
from typing import Any

import numpy as np

from evosearch.dynamics.maths import Number, jit
from evosearch.dynamics.rigid.body import BODY_SIZE, PIXEL, Response
from evosearch.dynamics.rigid.plane import Point
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each


def _places(*sizes: int, start: int = 0) -> list[Any]:
    """Where each field starts, and where the last one ends.

    NumPy integers, because Numba compiles a function again for each Python integer it is given.
    """
    return [np.int64(place) for place in accumulate(sizes, initial=start)]


HULL_CENTRE = np.complex64(-0.020036437 - 0.0056466404j)  # m, from the hull's origin
HULL_MASS, HULL_INERTIA = 5.4222226, 1.9993951  # kg, and kg m2 about the centre
HULL_CORNERS = np.array([34 - 8j, 34 + 1j, 6 + 9j, -30 + 9j, -30 - 8j]) * PIXEL - HULL_CENTRE
HIP = np.complex64(-8j * PIXEL - HULL_CENTRE)  # m, from the centre
HALF_LENGTH = np.float32(17 * PIXEL)  # m, of any leg
THIGH_HALF_WIDTH, SHIN_HALF_WIDTH = np.float32(4 * PIXEL), np.float32(3.2 * PIXEL)  # m
START_TILT = np.float32(0.05)  # rad: the first leg starts back by this, and the second forward

VERTICES, MAX_BOXES = 200, 48  # of the terrain
BEHIND, AHEAD, MAX_NEAR_BOXES = 7, 13, 8  # what the window holds, around the hull's vertex
MAX_PAIRS, MAX_MANIFOLDS = 8, 4  # of one leg

# Bounds: the lower left corner and the upper right.
LOW, HIGH, BOUNDS_SIZE = _places(2, 2)
# A pair: a piece of ground that a leg is near.
PIECE, TOUCHED, CENTRE, AXIS, HALF_SIZE, PAIR_SIZE = _places(1, 1, 2, 2, 2)
# One point of a manifold. RELIEF is the load that a unit impulse at the other point takes off it.
# The last three fields have a normal part and a tangent part.
POINT, FEATURE, RELIEF, IMPULSE, LEVER, MASS, POINT_SIZE = _places(2, 1, 1, 2, 2, 2)
# A manifold: where a leg touches one piece of ground.
(
    POINT_COUNT,
    ON_LEG_FACE,
    NORMAL,
    OFFSET,
    DIRECTION,  # the normal in the world's frame
    GAIN,  # of solving for two points together, and zero for one point
    FIRST,
    SECOND,
    MANIFOLD_SIZE,
) = _places(1, 1, 2, 1, 2, 1, POINT_SIZE, POINT_SIZE)
# What is remembered of a point: its feature and its impulse.
MEMORY_SIZE = 3
# A leg.
(
    MOTOR_SPEED,
    MAX_MOTOR_IMPULSE,
    MOTOR_IMPULSE,
    HINGE_IMPULSE,
    STOP_IMPULSE,
    STOP_SIDE,  # 1 at the joint's lower limit, -1 at its upper, and otherwise 0
    STOP_MASS,
    STOP_COUPLING,
    HINGE_MASS,
    PARENT_ARM,
    ARM,
    ON_GROUND,  # the observed flag
    SWEEP,  # the body as it was when its present movement began
    SWEEP_TURN,  # and its rotation then
    TURN,  # and now
    WATCHED,  # the bounds within which its pairs are known
    PAIR_COUNT,
    MANIFOLD_COUNT,
    MANIFOLDS,
    PAIRS,
    MEMORIES,
    LEG_SIZE,
) = _places(
    *(1, 1, 1, 2, 1, 1, 1, 2, 3, 2, 2),
    *(1, BODY_SIZE, 2, 2, BOUNDS_SIZE, 1, 1),
    *(MAX_MANIFOLDS * MANIFOLD_SIZE, MAX_PAIRS * PAIR_SIZE, 2 * MAX_MANIFOLDS * MEMORY_SIZE),
    start=BODY_SIZE,
)
# The state.
(
    HULL,
    THIGH_1,
    SHIN_1,
    THIGH_2,
    SHIN_2,
    CRASHED,
    HULL_GAP,  # m from the hull to the ground after the last step
    ORIGIN,  # what Gymnasium calls the hull's position
    POTENTIAL,  # the shaping term before this step
    EFFORT,  # of this step's action
    LIDAR,
    WORST_GAP,  # m, in the present pass of position correction
    # The search for an impact: shares of a leg's sweep, and the gaps there.
    SECONDS_LEFT,
    IMPACT,
    IMPACT_PAIR,
    SAFE,
    BRACKET,
    PROBE,
    # The terrain near the hull, at places that are the same in every lane.
    HULL_VERTEX,
    CREST,  # the height of the highest ground that the hull could touch
    LEG_CREST,  # and that a leg could
    NEAR_HEIGHTS,
    NEAR_BOX_COUNT,
    FIRST_NEAR_BOX,
    NEAR_BOXES,
    # All of the terrain.
    HEIGHTS,
    BOX_COUNT,
    BOXES,
    STATE_SIZE,
) = _places(
    *(BODY_SIZE, LEG_SIZE, LEG_SIZE, LEG_SIZE, LEG_SIZE, 1, 1, 2, 1, 1, 10, 1),
    *(1, 1, 1, 1, 5, MANIFOLD_SIZE),
    *(1, 1, 1, BEHIND + 1 + AHEAD, 1, 1, MAX_NEAR_BOXES * BOUNDS_SIZE),
    *(VERTICES, 1, MAX_BOXES * BOUNDS_SIZE),
)
LEGS = THIGH_1, SHIN_1, THIGH_2, SHIN_2
BODIES = HULL, *LEGS
JOINTS = SHIN_2, THIGH_2, THIGH_1, SHIN_1
"""In the order in which Box2D solves them."""


def _response(mass: float, inertia: float) -> Response:
    return Response(np.float32(1 / mass), np.float32(1 / inertia))


def _leg_response(half_width: float) -> Response:
    mass = 4 * half_width * float(HALF_LENGTH)
    return _response(mass, mass * (half_width**2 + float(HALF_LENGTH) ** 2) / 3)


_HULL = _response(HULL_MASS, HULL_INERTIA)
_THIGH, _SHIN = _leg_response(float(THIGH_HALF_WIDTH)), _leg_response(float(SHIN_HALF_WIDTH))


@jit
def is_shin(body: int) -> Number:
    return (body == SHIN_1) | (body == SHIN_2)


@jit
def parent(leg: int) -> Number:
    """The body that it hangs from."""
    return leg - LEG_SIZE if is_shin(leg) else HULL


@jit
def response(body: int) -> Response:
    return _HULL if body == HULL else _SHIN if is_shin(body) else _THIGH


@jit
def half_size(leg: int) -> Point:
    return complex(SHIN_HALF_WIDTH if is_shin(leg) else THIGH_HALF_WIDTH, HALF_LENGTH)


@jit
def exceeds(state: Vector, at: int, count: int) -> Number:
    return state[at] > np.float32(count)


@jit
def equals(state: Vector, at: int, count: int) -> Number:
    return state[at] == np.float32(count)


@jit
def set_to(state: Vector, at: int, value: Number) -> None:
    state[at] = value


@jit
def most_of(episodes: Episodes, at: int) -> int:
    """The largest count that any of them has there."""
    count = 0
    while each(episodes, exceeds, at, count):
        count += 1
    return count
