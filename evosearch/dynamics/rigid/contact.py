"""A point of contact with the ground, and how Box2D corrects positions and finds impacts."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.maths import HALF, ZERO, Number, clip, fma, jit
from evosearch.dynamics.rigid.body import Body, Response, displace
from evosearch.dynamics.rigid.plane import Point, cross, dot, product, rotation, solve_symmetric

TOUCHING = np.float32(0.02)  # m: shapes this close are in contact
# A leg's face must beat the ground's by this much to give a contact its normal.
FACE_RATIO, FACE_MARGIN = np.float32(0.98), np.float32(0.001)

SLOP = np.float32(0.005)  # m: an error that is left alone
RESTING_GAP = TOUCHING - SLOP  # m
SMALLEST_GAP = TOUCHING - 3 * SLOP  # m: correction goes on while a leg is closer than this
MAX_LIFT = np.float32(0.2)  # m in one pass
LIFT_SHARE = np.float32(0.2)  # of the error, in one pass
ANGULAR_SLOP, MAX_TURN = np.float32(np.radians(2)), np.float32(np.radians(8))
MAX_PASSES = 60

# An impact is the moment at which the gap falls to SMALLEST_GAP.
TOLERANCE = SLOP / 4  # m
ARRIVED_GAP, IMPACT_GAP = SMALLEST_GAP + TOLERANCE, SMALLEST_GAP - TOLERANCE  # m
IMPACT_LIFT_SHARE = np.float32(0.75)
LIFTED_GAP = TOUCHING - np.float32(1.5) * SLOP  # m
MAX_IMPACTS, MAX_ROOT_STEPS, MAX_IMPACT_LIFTS = 9, 12, 20


class Contact(NamedTuple):
    """A point, `dot(normal, point) - offset` away from a face.

    One of the two belongs to the leg and is held in its frame, the other to the ground.
    """

    active: bool
    on_leg_face: bool
    normal: Point
    offset: Number
    point: Point
    feature: Number  # names the ground and the corner, to know the contact in the next step


@jit
def locate(contact: Contact, leg: Body) -> tuple[Point, Point, Number]:
    """The direction that frees the leg, the point from the leg's centre, and the gap."""
    turn = rotation(leg.angle)
    if contact.on_leg_face:
        normal, point = -product(turn, contact.normal), contact.point - leg.centre
        return normal, point, -dot(normal, point) - contact.offset
    point = product(turn, contact.point)
    return contact.normal, point, dot(contact.normal, leg.centre + point) - contact.offset


@jit
def lift(leg: Body, response: Response, contact: Contact, share: Number) -> tuple[Body, Number]:
    """Move a leg part of the way out of the ground. Also gives the gap that it had."""
    if not contact.active:
        return leg, TOUCHING
    per_mass, per_inertia = response
    normal, point, gap = locate(contact, leg)
    lever = cross(point, normal)
    distance = clip(share * (RESTING_GAP - gap), ZERO, MAX_LIFT)
    impulse = distance / fma(per_inertia * lever, lever, per_mass)
    return displace(leg, normal, per_mass * impulse, per_inertia * lever * impulse), gap


@jit
def hinge_response(
    a: Point, b: Point, of_a: Response, of_b: Response
) -> tuple[Number, Number, Number]:
    """The symmetric matrix from an impulse at a hinge to its opening, for these two arms."""
    per_mass, per_a, per_b = of_a.per_mass + of_b.per_mass, of_a.per_inertia, of_b.per_inertia
    return (
        fma(per_a * a.imag, a.imag, fma(per_b * b.imag, b.imag, per_mass)),
        -fma(per_a * a.real, a.imag, per_b * b.real * b.imag),
        fma(per_a * a.real, a.real, fma(per_b * b.real, b.real, per_mass)),
    )


@jit
def close_hinge(
    a: Body, b: Body, a_arm: Point, b_arm: Point, of_a: Response, of_b: Response
) -> tuple[Body, Body, bool]:
    """The arms run from the hinge to each centre. Also says whether it was as good as closed."""
    error = b.centre - a.centre + (a_arm - b_arm)
    xx, xy, yy = hinge_response(a_arm, b_arm, of_a, of_b)
    impulse = solve_symmetric(xx, xy, yy, error)
    return (
        displace(a, impulse, of_a.per_mass, -of_a.per_inertia * cross(a_arm, impulse)),
        displace(b, impulse, -of_b.per_mass, of_b.per_inertia * cross(b_arm, impulse)),
        dot(error, error) <= SLOP * SLOP,
    )


@jit
def next_guess(
    attempt: int, early: Number, early_gap: Number, late: Number, late_gap: Number
) -> Number:
    """Bisection and the secant rule take turns, so that the root is the one Box2D accepts."""
    share = (SMALLEST_GAP - early_gap) / (late_gap - early_gap) if attempt % 2 else HALF
    return early + (late - early) * share
