"""Box2D's position correction, which moves bodies out of the ground and back on their hinges."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    LEFT,
    PER_HULL_INERTIA,
    PER_HULL_MASS,
    PER_LEG_INERTIA,
    PER_LEG_MASS,
    RIGHT,
    Lander,
    hull_arm,
    leg_arm,
    outwards,
)
from evosearch.dynamics.lunar_lander.collision import Foot
from evosearch.dynamics.lunar_lander.motors import MAX_SPREAD, MIN_SPREAD, spread
from evosearch.dynamics.maths import ZERO, Number, clip, fma, jit
from evosearch.dynamics.rigid.body import Body, Response
from evosearch.dynamics.rigid.contact import (
    ANGULAR_SLOP,
    LIFT_SHARE,
    MAX_PASSES,
    MAX_TURN,
    SMALLEST_GAP,
    close_hinge,
    lift,
)

HULL_SHARE = PER_HULL_INERTIA / (PER_HULL_INERTIA + PER_LEG_INERTIA)  # of a turn between the two
LEG_SHARE = 1 - HULL_SHARE
HULL_RESPONSE = Response(PER_HULL_MASS, PER_HULL_INERTIA)
LEG_RESPONSE = Response(PER_LEG_MASS, PER_LEG_INERTIA)


@jit
def lift_leg(body: Body, foot: Foot, share: Number) -> tuple[Body, Number]:
    """Move a leg part of the way out of the ground. Also gives the smallest gap it had."""
    body, first = lift(body, LEG_RESPONSE, foot[0], share)
    body, second = lift(body, LEG_RESPONSE, foot[1], share)
    return body, min(first, second)


@jit
def _rejoin(hull: Body, body: Body, leg: int, old_spread: Number) -> tuple[Body, Body, Number]:
    """Turn a leg back from the stop that it began the step at, then close its hinge."""
    now = spread(hull, body, leg)
    inside = MIN_SPREAD - now if old_spread <= MIN_SPREAD else ZERO
    outside = now - MAX_SPREAD if old_spread >= MAX_SPREAD else ZERO
    turn = outwards(leg) * (
        clip(inside - ANGULAR_SLOP, ZERO, MAX_TURN) - clip(outside - ANGULAR_SLOP, ZERO, MAX_TURN)
    )
    hull = Body(hull.centre, fma(-HULL_SHARE, turn, hull.angle), hull.velocity, hull.spin)
    body = Body(body.centre, fma(LEG_SHARE, turn, body.angle), body.velocity, body.spin)

    a, b = hull_arm(hull), leg_arm(body, leg)
    hull, body, closed = close_hinge(hull, body, a, b, HULL_RESPONSE, LEG_RESPONSE)
    return hull, body, closed & (max(inside, outside) <= ANGULAR_SLOP)


@jit
def correct_positions(
    lander: Lander, old: Lander, feet: tuple[Foot, Foot], thorough: np.bool_
) -> tuple[Lander, bool]:
    """Also says whether the errors were within tolerance. Like Box2D, it goes left, then right."""
    hull, right, left = lander
    right_spread, left_spread = spread(old.hull, old.right, RIGHT), spread(old.hull, old.left, LEFT)
    passes = 0
    while True:
        left, left_gap = lift_leg(left, feet[0], LIFT_SHARE)
        right, right_gap = lift_leg(right, feet[1], LIFT_SHARE)
        hull, left, left_joined = _rejoin(hull, left, LEFT, left_spread)
        hull, right, right_joined = _rejoin(hull, right, RIGHT, right_spread)
        solved = (min(left_gap, right_gap) >= SMALLEST_GAP) & left_joined & right_joined
        passes += 1
        if not thorough or solved or passes == MAX_PASSES:
            return Lander(hull, right, left), solved
