"""The three bodies as one mechanism with five speeds, so that the hinges hold exactly."""

from typing import NamedTuple

from evosearch.dynamics.lunar_lander.bodies import (
    HULL_HINGE_INERTIA,
    HULL_INERTIA,
    HULL_MASS,
    LEG_HINGE_INERTIA,
    LEG_INERTIA,
    LEG_MASS,
    RIGHT,
    Lander,
)
from evosearch.dynamics.maths import ONE, ZERO, Number, fma, jit
from evosearch.dynamics.rigid.body import Body
from evosearch.dynamics.rigid.plane import Point, along, dot, scale, solve_symmetric

TOTAL_MASS = HULL_MASS + 2 * LEG_MASS  # kg


class Speeds(NamedTuple):
    """The hinge's velocity and each body's spin; or the momenta or impulses that match them."""

    hinge: Point
    hull: Number
    right: Number
    left: Number


class Swings(NamedTuple):
    """The velocity of each centre of mass for a unit spin about the hinge."""

    hull: Point
    right: Point
    left: Point


class Mobility(NamedTuple):
    """The inverse of the mass matrix, in factors. A locked leg counts as part of the hull."""

    right_lock: Number
    left_lock: Number
    per_inertia: tuple[Number, Number, Number]
    coupling: tuple[Point, Point, Point]
    per_mass: tuple[Point, Point]


@jit
def momenta(lander: Lander, swings: Swings) -> Speeds:
    hull, right, left = lander
    return Speeds(
        along(scale(hull.velocity, HULL_MASS), right.velocity + left.velocity, LEG_MASS),
        fma(HULL_INERTIA, hull.spin, HULL_MASS * dot(swings.hull, hull.velocity)),
        fma(LEG_INERTIA, right.spin, LEG_MASS * dot(swings.right, right.velocity)),
        fma(LEG_INERTIA, left.spin, LEG_MASS * dot(swings.left, left.velocity)),
    )


@jit
def mobility(swings: Swings, right_lock: Number, left_lock: Number) -> Mobility:
    """A lock is one for a leg that is held on a stop, and otherwise zero."""
    on_right, on_left = scale(swings.right, LEG_MASS), scale(swings.left, LEG_MASS)
    on_hull = along(along(scale(swings.hull, HULL_MASS), on_right, right_lock), on_left, left_lock)
    per_inertia = (
        ONE / fma(right_lock + left_lock, LEG_HINGE_INERTIA, HULL_HINGE_INERTIA),
        (ONE - right_lock) * (ONE / LEG_HINGE_INERTIA),
        (ONE - left_lock) * (ONE / LEG_HINGE_INERTIA),
    )
    h = scale(on_hull, per_inertia[0])
    r = scale(on_right, per_inertia[1])
    f = scale(on_left, per_inertia[2])
    # The mass that a push on the hinge meets, with every body free to spin.
    xx = TOTAL_MASS - h.real * on_hull.real - r.real * on_right.real - f.real * on_left.real
    yy = TOTAL_MASS - h.imag * on_hull.imag - r.imag * on_right.imag - f.imag * on_left.imag
    xy = -h.real * on_hull.imag - r.real * on_right.imag - f.real * on_left.imag
    per_mass = (
        solve_symmetric(xx, xy, yy, complex(ONE, ZERO)),
        solve_symmetric(xx, xy, yy, complex(ZERO, ONE)),
    )
    return Mobility(right_lock, left_lock, per_inertia, (h, r, f), per_mass)


@jit
def respond(m: Mobility, impulse: Speeds) -> Speeds:
    """The change in speeds that an impulse makes."""
    torque = fma(m.right_lock, impulse.right, fma(m.left_lock, impulse.left, impulse.hull))
    push = along(impulse.hinge, m.coupling[0], -torque)
    push = along(along(push, m.coupling[1], -impulse.right), m.coupling[2], -impulse.left)
    hinge = complex(dot(m.per_mass[0], push), dot(m.per_mass[1], push))
    hull = fma(torque, m.per_inertia[0], -dot(m.coupling[0], hinge))
    right = fma(impulse.right, m.per_inertia[1], -dot(m.coupling[1], hinge))
    left = fma(impulse.left, m.per_inertia[2], -dot(m.coupling[2], hinge))
    return Speeds(hinge, hull, fma(m.right_lock, hull, right), fma(m.left_lock, hull, left))


@jit
def accumulate(speeds: Speeds, response: Speeds, impulse: Number) -> Speeds:
    return Speeds(
        along(speeds.hinge, response.hinge, impulse),
        fma(response.hull, impulse, speeds.hull),
        fma(response.right, impulse, speeds.right),
        fma(response.left, impulse, speeds.left),
    )


@jit
def leg_spin(speeds: Speeds, leg: int) -> Number:
    return speeds.right if leg == RIGHT else speeds.left


@jit
def respond_at(m: Mobility, leg: int, push: Point, on_hull: Number, on_leg: Number) -> Speeds:
    right, left = (on_leg, ZERO) if leg == RIGHT else (ZERO, on_leg)
    return respond(m, Speeds(push, on_hull, right, left))


@jit
def leg_momentum(hinge: Point, spin: Number, swing: Point) -> Number:
    return fma(LEG_HINGE_INERTIA, spin, LEG_MASS * dot(swing, hinge))


@jit
def with_speed(body: Body, hinge: Point, spin: Number, swing: Point) -> Body:
    return Body(body.centre, body.angle, along(hinge, swing, spin), spin)
