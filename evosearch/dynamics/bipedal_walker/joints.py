"""Hips and knees: hinges with a motor and two stops."""

import numpy as np

from evosearch.dynamics.bipedal_walker.bodies import (
    HALF_LENGTH,
    HIP,
    START_TILT,
    is_shin,
    parent,
    response,
)
from evosearch.dynamics.bipedal_walker.layout import (
    ARM,
    HINGE_IMPULSE,
    HINGE_MASS,
    MAX_MOTOR_IMPULSE,
    MOTOR_IMPULSE,
    MOTOR_SPEED,
    PARENT_ARM,
    STOP_COUPLING,
    STOP_IMPULSE,
    STOP_MASS,
    STOP_SIDE,
    THIGH_1,
)
from evosearch.dynamics.bipedal_walker.shapes import FAR
from evosearch.dynamics.maths import ONE, ZERO, Number, fma, jit, least, most
from evosearch.dynamics.rigid.body import (
    ANGLE,
    SPIN,
    VELOCITY,
    Body,
    load_body,
    load_point,
    store_point,
)
from evosearch.dynamics.rigid.contact import hinge_response
from evosearch.dynamics.rigid.plane import (
    Point,
    along,
    dot,
    perpendicular,
    product,
    rotation,
    scale,
)
from evosearch.dynamics.task import Vector

HIP_LIMITS = np.float32(-0.8), np.float32(1.1)  # rad
KNEE_LIMITS = np.float32(-1.6), np.float32(-0.1)  # rad


@jit
def joint_angle(state: Vector, leg: int) -> Number:
    """Zero at the start."""
    at_start = ZERO if is_shin(leg) else -START_TILT if leg == THIGH_1 else START_TILT
    return state[leg + ANGLE] - state[parent(leg) + ANGLE] - at_start


@jit
def limits(leg: int) -> tuple[Number, Number]:
    return KNEE_LIMITS if is_shin(leg) else HIP_LIMITS


@jit
def arms(above: Body, below: Body, leg: int) -> tuple[Point, Point]:
    """From each body's centre to the hinge."""
    turn = rotation(above.angle)
    arm = scale(perpendicular(turn), -HALF_LENGTH) if is_shin(leg) else product(turn, HIP)
    return arm, scale(perpendicular(rotation(below.angle)), HALF_LENGTH)


@jit
def motor_mass(leg: int) -> Number:
    return ONE / (response(parent(leg)).per_inertia + response(leg).per_inertia)


@jit
def _pull(
    state: Vector, body: int, arm: Point, impulse: Point, twist: Number, sign: Number
) -> None:
    per_mass, per_inertia = response(body)
    velocity = along(load_point(state, body + VELOCITY), impulse, sign * per_mass)
    store_point(state, body + VELOCITY, velocity)
    turning = fma(arm.real, impulse.imag, fma(-arm.imag, impulse.real, twist))
    state[body + SPIN] = fma(sign * per_inertia, turning, state[body + SPIN])


@jit
def _apply(state: Vector, leg: int, impulse: Point, twist: Number) -> None:
    _pull(state, parent(leg), load_point(state, leg + PARENT_ARM), impulse, twist, -ONE)
    _pull(state, leg, load_point(state, leg + ARM), impulse, twist, ONE)


@jit
def _hinge_impulse(state: Vector, leg: int, error: Point) -> Point:
    xx, xy, yy = state[leg + HINGE_MASS], state[leg + HINGE_MASS + 1], state[leg + HINGE_MASS + 2]
    return along(scale(complex(xx, xy), error.real), complex(xy, yy), error.imag)


@jit
def prepare_joint(state: Vector, leg: int) -> None:
    """Work out its masses for this step, and start from the last step's impulses."""
    a, b = arms(load_body(state, parent(leg)), load_body(state, leg), leg)
    store_point(state, leg + PARENT_ARM, a)
    store_point(state, leg + ARM, b)
    xx, xy, yy = hinge_response(a, b, response(parent(leg)), response(leg))
    per_determinant = ONE / (xx * yy - xy * xy)
    state[leg + HINGE_MASS] = yy * per_determinant
    state[leg + HINGE_MASS + 1] = -xy * per_determinant
    state[leg + HINGE_MASS + 2] = xx * per_determinant

    # Box2D solves the hinge and its stop together. Eliminating the hinge leaves one equation.
    per_a, per_b = response(parent(leg)).per_inertia, response(leg).per_inertia
    opening = perpendicular(along(scale(a, per_a), b, per_b))
    coupling = _hinge_impulse(state, leg, opening)
    store_point(state, leg + STOP_COUPLING, coupling)
    state[leg + STOP_MASS] = ONE / (per_a + per_b - dot(opening, coupling))

    angle, (lowest, highest) = joint_angle(state, leg), limits(leg)
    side = np.float32(angle <= lowest) - np.float32(angle >= highest)
    stop = state[leg + STOP_IMPULSE] if side == state[leg + STOP_SIDE] else ZERO
    state[leg + STOP_SIDE], state[leg + STOP_IMPULSE] = side, stop
    twist = state[leg + MOTOR_IMPULSE] + stop
    _apply(state, leg, load_point(state, leg + HINGE_IMPULSE), twist)


@jit
def relax_joint(state: Vector, leg: int) -> None:
    """One iteration of the motor, and then of the stop and the hinge together.

    The motor and the stop both only twist, so all three can start from the same velocities. That
    shortens the chain of operations that wait for each other, which is what a step's time goes on.
    """
    a, b = load_body(state, parent(leg)), load_body(state, leg)
    motor, strength = state[leg + MOTOR_IMPULSE], state[leg + MAX_MOTOR_IMPULSE]
    lag = state[leg + MOTOR_SPEED] + (a.spin - b.spin)
    drive = most(least(lag * motor_mass(leg), strength - motor), -strength - motor)

    a_arm, b_arm = load_point(state, leg + PARENT_ARM), load_point(state, leg + ARM)
    error = along(a.velocity - b.velocity, perpendicular(a_arm), a.spin)
    error = along(error, perpendicular(b_arm), -b.spin)
    coupling = load_point(state, leg + STOP_COUPLING)
    turning = fma(-coupling.real, error.real, fma(-coupling.imag, error.imag, a.spin - b.spin))
    stop, side = state[leg + STOP_IMPULSE], state[leg + STOP_SIDE]
    slack = drive - stop  # the twist at which the stop would carry nothing
    twist = most(turning * state[leg + STOP_MASS], slack if side >= ZERO else -FAR)
    twist = least(twist, slack if side <= ZERO else FAR)

    impulse = along(_hinge_impulse(state, leg, error), coupling, -twist)
    state[leg + MOTOR_IMPULSE], state[leg + STOP_IMPULSE] = motor + drive, twist - slack
    store_point(state, leg + HINGE_IMPULSE, load_point(state, leg + HINGE_IMPULSE) + impulse)
    _apply(state, leg, impulse, twist)
