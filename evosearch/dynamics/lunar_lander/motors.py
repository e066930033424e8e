"""The motor and the two stops on each hinge.

A leg's spread is its angle away from the hull, and impulses on a hinge are positive outwards.

Box2D's 180 iterations do not finish solving a motor, as each one sees only the light leg. So a
motor gives the impulse of the step before, plus a share of what it needs: it acts as a damper.
"""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    LEG_HINGE_INERTIA,
    LEG_INERTIA,
    TIME_STEP,
    Body,
    outwards,
)
from evosearch.dynamics.maths import ONE, ZERO, Number, clip, fma, jit

SPREAD_AT_ZERO = np.float32(0.05)  # rad: the spread of a leg that is parallel to the hull
MIN_SPREAD, MAX_SPREAD = np.float32(0.4), np.float32(0.9)  # rad: the stops
RATE = np.float32(-0.3)  # rad/s: the motors pull the legs in
MAX_IMPULSE = 40 * TIME_STEP  # N m s in one step
GAIN = 180 * LEG_INERTIA  # N m s that a step adds for each rad/s that the leg is held back
# A load of inertia I gives way during the iterations, which makes that I (exp(GAIN / I) - 1).
DAMPING_IN_AIR, DAMPING_ON_GROUND = np.float32(16), np.float32(0.36)

# What a hinge does in a step. In the last two the motor is at its limit.
STOPPED, DRIVEN, PULLING, PUSHING = np.arange(4, dtype=np.float32)


class Hinge(NamedTuple):
    spread: Number
    motor: Number  # the impulse that the motor starts from
    damping: Number


class Drive(NamedTuple):
    """A constant impulse, and a grip that draws the leg towards a rate of spread."""

    impulse: Number
    grip: Number  # from 0 for a free leg to 1 for a locked one
    rate: Number


@jit
def spread(hull: Body, body: Body, leg: int) -> Number:
    return fma(outwards(leg), body.angle - hull.angle, SPREAD_AT_ZERO)


@jit
def drive(hinge: Hinge, mode: Number) -> Drive:
    if mode == STOPPED:
        return Drive(ZERO, ONE, ZERO)
    if mode == DRIVEN:
        return Drive(hinge.motor, hinge.damping / (hinge.damping + LEG_HINGE_INERTIA), RATE)
    return Drive(-MAX_IMPULSE if mode == PULLING else MAX_IMPULSE, ZERO, ZERO)


@jit
def likely_mode(hinge: Hinge) -> Number:
    if hinge.spread <= MIN_SPREAD:
        return STOPPED
    return PULLING if hinge.motor == -MAX_IMPULSE else DRIVEN


@jit
def better_mode(hinge: Hinge, mode: Number, rate: Number, impulse: Number) -> Number:
    """The same mode if the rate and impulse that came of it are possible, or else one to try."""
    inner, outer = hinge.spread <= MIN_SPREAD, hinge.spread >= MAX_SPREAD
    wanted = fma(hinge.damping, RATE - rate, hinge.motor)
    motor_mode = PULLING if wanted <= -MAX_IMPULSE else PUSHING if wanted > MAX_IMPULSE else DRIVEN
    if mode == STOPPED:
        from_stop = impulse - clip(wanted, -MAX_IMPULSE, MAX_IMPULSE)
        return STOPPED if (from_stop >= ZERO) == inner else motor_mode
    if (inner & (rate < ZERO)) | (outer & (rate > ZERO)):
        return STOPPED
    return motor_mode if (mode == DRIVEN) | (mode == motor_mode) else DRIVEN


@jit
def wind_up(hinge: Hinge, impulse: Number) -> Number:
    """The motor's own part of a hinge's impulse: against the inner stop it pulls ever harder."""
    if hinge.spread <= MIN_SPREAD:
        impulse = min(impulse, fma(GAIN, RATE, hinge.motor))
    return impulse
