"""The motor and the two stops on each hinge.

A leg's spread is its angle away from the hull, and impulses on a hinge are positive outwards.
"""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import LEG_INERTIA, outwards
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, clip, fma, jit
from evosearch.dynamics.rigid.body import TIME_STEP, Body

SPREAD_AT_ZERO = np.float32(0.05)  # rad: the spread of a leg that is parallel to the hull
MIN_SPREAD, MAX_SPREAD = np.float32(0.4), np.float32(0.9)  # rad: the stops
RATE = np.float32(-0.3)  # rad/s: the motors pull the legs in
MAX_IMPULSE = 40 * TIME_STEP  # N m s in one step
FREE_RESPONSE = np.float32(17.6)  # rad/s of spread for 1 N m s on a leg in the air
TWELFTH = np.float32(1 / 12)


@jit
def spread(hull: Body, body: Body, leg: int) -> Number:
    return fma(outwards(leg), body.angle - hull.angle, SPREAD_AT_ZERO)


@jit
def run_motor(impulse: Number, rate: Number, held: bool, iterations: Number) -> Number:
    """The impulse after some of Box2D's iterations, each of which would just turn the leg alone.

    Unless something holds it, the leg gives way meanwhile, and its error decays as exp(-x).
    """
    gain = LEG_INERTIA * iterations
    x = FREE_RESPONSE * gain
    gain = gain if held else gain / fma(x, fma(x, TWELFTH, HALF), ONE)
    return clip(fma(gain, RATE - rate, impulse), -MAX_IMPULSE, MAX_IMPULSE)


@jit
def likely_stopped(spread: Number, from_stop: Number) -> Number:
    return (spread <= MIN_SPREAD) | ((spread >= MAX_SPREAD) & (from_stop < ZERO))


@jit
def should_stop(spread: Number, stopped: bool, rate: Number, from_stop: Number) -> Number:
    """A stop takes hold of a leg that moves into it, and lets go rather than pull."""
    pressing = -from_stop if stopped else rate
    inner, outer = spread <= MIN_SPREAD, spread >= MAX_SPREAD
    return (inner & (pressing < ZERO)) | (outer & (pressing > ZERO))
