"""The hull, two thighs and two shins: their dimensions and masses."""

import numpy as np

from evosearch.dynamics.bipedal_walker.layout import HULL, LEG_SIZE, SHIN_1, SHIN_2
from evosearch.dynamics.maths import Number, jit
from evosearch.dynamics.rigid.body import PIXEL, Response
from evosearch.dynamics.rigid.plane import Point

HULL_CENTRE = np.complex64(-0.020036437 - 0.0056466404j)  # m, from the hull's origin
HULL_MASS, HULL_INERTIA = 5.4222226, 1.9993951  # kg, and kg m2 about the centre
HULL_CORNERS = np.array([34 - 8j, 34 + 1j, 6 + 9j, -30 + 9j, -30 - 8j]) * PIXEL - HULL_CENTRE
HIP = np.complex64(-8j * PIXEL - HULL_CENTRE)  # m, from the centre
HALF_LENGTH = np.float32(17 * PIXEL)  # m, of any leg
THIGH_HALF_WIDTH, SHIN_HALF_WIDTH = np.float32(4 * PIXEL), np.float32(3.2 * PIXEL)  # m
START_TILT = np.float32(0.05)  # rad: the first leg starts back by this, and the second forward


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
