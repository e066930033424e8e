"""The hinged bodies as one mechanism: five speeds, and a motor and two stops on each leg.

Box2D iterates over the hinges 180 times a step. Here they are eliminated, so they hold exactly.
"""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    HULL_HINGE_INERTIA,
    HULL_INERTIA,
    HULL_MASS,
    LEG_HINGE_INERTIA,
    LEG_INERTIA,
    LEG_MASS,
    TIME_STEP,
    Body,
    Lander,
    outwards,
)
from evosearch.dynamics.lunar_lander.plane import Point, along, dot, scale, solve_symmetric
from evosearch.dynamics.maths import ONE, ZERO, Number, fma, jit

TOTAL_MASS = HULL_MASS + 2 * LEG_MASS  # kg
SPREAD_AT_ZERO = np.float32(0.05)  # rad: the spread of a leg that is parallel to the hull
MIN_SPREAD, MAX_SPREAD = np.float32(0.4), np.float32(0.9)  # rad: the stops
MOTOR_RATE = np.float32(-0.3)  # rad/s: the motors pull the legs in
MOTOR_IMPULSE = 40 * TIME_STEP  # N m s: the most that a motor gives in one step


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


class Drive(NamedTuple):
    """A hinge either holds its leg to a rate of spread, or gives way against a known impulse."""

    holds: bool
    rate: Number
    impulse: Number


class Mobility(NamedTuple):
    """The inverse of the mass matrix, in factors. A leg that is held counts as part of the hull."""

    right_held: Number
    left_held: Number
    per_inertia: tuple[Number, Number, Number]
    coupling: tuple[Point, Point, Point]
    per_mass: tuple[Point, Point]


@jit
def spread(hull: Body, body: Body, leg: int) -> Number:
    return fma(outwards(leg), body.angle - hull.angle, SPREAD_AT_ZERO)


@jit
def first_drive(spread: Number) -> Drive:
    """What a hinge does unless it is overloaded."""
    return Drive(True, ZERO if spread <= MIN_SPREAD else MOTOR_RATE, ZERO)


@jit
def next_drive(drive: Drive, spread: Number, rate: Number, impulse: Number) -> Drive:
    """The same drive if the rate and impulse that came of it are possible, or else the next to try."""
    usual = first_drive(spread)
    if not drive.holds:
        if (rate - usual.rate) * drive.impulse > ZERO:
            return usual
        return Drive(True, ZERO, ZERO) if (spread >= MAX_SPREAD) & (rate > ZERO) else drive
    if drive.rate != usual.rate:  # against the outer stop
        gives_way = impulse > -MOTOR_IMPULSE
        return Drive(False, ZERO, -MOTOR_IMPULSE) if gives_way else drive
    if impulse < -MOTOR_IMPULSE:
        return Drive(False, ZERO, -MOTOR_IMPULSE)
    gives_way = (impulse > MOTOR_IMPULSE) & (spread > MIN_SPREAD)
    return Drive(False, ZERO, MOTOR_IMPULSE) if gives_way else drive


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
def mobility(swings: Swings, right: Drive, left: Drive) -> Mobility:
    right_held, left_held = np.float32(right.holds), np.float32(left.holds)
    on_right, on_left = scale(swings.right, LEG_MASS), scale(swings.left, LEG_MASS)
    on_hull = along(along(scale(swings.hull, HULL_MASS), on_right, right_held), on_left, left_held)
    per_inertia = (
        ONE / fma(right_held + left_held, LEG_HINGE_INERTIA, HULL_HINGE_INERTIA),
        ZERO if right.holds else ONE / LEG_HINGE_INERTIA,
        ZERO if left.holds else ONE / LEG_HINGE_INERTIA,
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
    return Mobility(right_held, left_held, per_inertia, (h, r, f), per_mass)


@jit
def respond(m: Mobility, impulse: Speeds) -> Speeds:
    """The change in speeds that an impulse makes."""
    torque = fma(m.right_held, impulse.right, fma(m.left_held, impulse.left, impulse.hull))
    push = along(impulse.hinge, m.coupling[0], -torque)
    push = along(along(push, m.coupling[1], -impulse.right), m.coupling[2], -impulse.left)
    hinge = complex(dot(m.per_mass[0], push), dot(m.per_mass[1], push))
    hull = fma(torque, m.per_inertia[0], -dot(m.coupling[0], hinge))
    right = fma(impulse.right, m.per_inertia[1], -dot(m.coupling[1], hinge))
    left = fma(impulse.left, m.per_inertia[2], -dot(m.coupling[2], hinge))
    return Speeds(hinge, hull, fma(m.right_held, hull, right), fma(m.left_held, hull, left))


@jit
def free_speeds(m: Mobility, swings: Swings, momentum: Speeds, right: Drive, left: Drive) -> Speeds:
    """The speeds that keep the momentum and obey the drives, if nothing touches the ground."""
    driven = along(scale(swings.right, right.rate), swings.left, -left.rate)
    speeds = respond(
        m,
        Speeds(
            along(momentum.hinge, driven, -LEG_MASS),
            momentum.hull - right.impulse + left.impulse,
            momentum.right + right.impulse - LEG_HINGE_INERTIA * right.rate,
            momentum.left - left.impulse + LEG_HINGE_INERTIA * left.rate,
        ),
    )
    return Speeds(speeds.hinge, speeds.hull, speeds.right + right.rate, speeds.left - left.rate)


@jit
def leg_momentum(hinge: Point, spin: Number, swing: Point) -> Number:
    return fma(LEG_HINGE_INERTIA, spin, LEG_MASS * dot(swing, hinge))


@jit
def with_speed(body: Body, hinge: Point, spin: Number, swing: Point) -> Body:
    return Body(body.centre, body.angle, along(hinge, swing, spin), spin)
