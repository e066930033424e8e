"""Box2D's position correction, which moves bodies out of the ground and back on their hinges."""

from evosearch.dynamics.lunar_lander.bodies import (
    HULL,
    LEFT,
    LEGS,
    PER_HULL_INERTIA,
    PER_HULL_MASS,
    PER_LEG_INERTIA,
    PER_LEG_MASS,
    RIGHT,
    hull_arm,
    leg_arm,
    load_lander,
    outwards,
)
from evosearch.dynamics.lunar_lander.motors import MAX_SPREAD, MIN_SPREAD, spread
from evosearch.dynamics.lunar_lander.workspace import CONTACT, FIRST, SECOND, SPREAD, is_active
from evosearch.dynamics.maths import ZERO, Number, clip, fma, jit
from evosearch.dynamics.rigid.body import Body, Response, load_body, store_pose
from evosearch.dynamics.rigid.contact import (
    ANGULAR_SLOP,
    LIFT_SHARE,
    MAX_PASSES,
    MAX_TURN,
    SMALLEST_GAP,
    close_hinge,
    lift,
)
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each
from evosearch.jit.records import load

HULL_SHARE = PER_HULL_INERTIA / (PER_HULL_INERTIA + PER_LEG_INERTIA)  # of a turn between the two
LEG_SHARE = 1 - HULL_SHARE
HULL_RESPONSE = Response(PER_HULL_MASS, PER_HULL_INERTIA)
LEG_RESPONSE = Response(PER_LEG_MASS, PER_LEG_INERTIA)


@jit
def _lift(state: Vector, leg: int, contact: int) -> Number:
    """Move a leg part of the way out of the ground, and say whether it was too deep."""
    body, gap = lift(load_body(state, leg), LEG_RESPONSE, load(state, contact, CONTACT), LIFT_SHARE)
    store_pose(state, leg, body)
    return gap < SMALLEST_GAP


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
def _rejoin_both(state: Vector) -> bool:
    """Says whether either was out of place."""
    hull, right, left = load_lander(state)
    hull, left, left_joined = _rejoin(hull, left, LEFT, state[LEFT + SPREAD])
    hull, right, right_joined = _rejoin(hull, right, RIGHT, state[RIGHT + SPREAD])
    store_pose(state, HULL, hull)
    store_pose(state, RIGHT, right)
    store_pose(state, LEFT, left)
    return not (left_joined & right_joined)


@jit
def correct_positions(episodes: Episodes) -> Episodes:
    """Returns those whose errors never came within tolerance."""
    for _ in range(MAX_PASSES):
        deep = episodes - episodes
        for leg in LEGS:
            for contact in (leg + FIRST, leg + SECOND):
                touching = each(episodes, is_active, contact)
                if touching:
                    deep = deep | each(touching, _lift, leg, contact)
        episodes = deep | each(episodes, _rejoin_both)
        if not episodes:
            break
    return episodes
