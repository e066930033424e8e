"""Box2D's position correction, which moves legs out of the ground and back on their hinges."""

from evosearch.dynamics.bipedal_walker.bodies import parent, response
from evosearch.dynamics.bipedal_walker.collision import load_contact, manifold_at
from evosearch.dynamics.bipedal_walker.counts import exceeds, set_to
from evosearch.dynamics.bipedal_walker.joints import arms, joint_angle, limits, motor_mass
from evosearch.dynamics.bipedal_walker.layout import (
    FIRST,
    MANIFOLD_COUNT,
    MAX_MANIFOLDS,
    POINT_COUNT,
    SECOND,
    SHIN_1,
    SHIN_2,
    STOP_SIDE,
    THIGH_1,
    THIGH_2,
    WORST_GAP,
)
from evosearch.dynamics.bipedal_walker.shapes import FAR
from evosearch.dynamics.maths import ZERO, Number, fma, jit, least, most
from evosearch.dynamics.rigid.body import Body, load_body, store_pose
from evosearch.dynamics.rigid.contact import (
    ANGULAR_SLOP,
    LIFT_SHARE,
    MAX_PASSES,
    MAX_TURN,
    SMALLEST_GAP,
    TOUCHING,
    close_hinge,
    lift,
)
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, each


@jit
def _lift(state: Vector, leg: int, at: int, point: int, share: Number) -> None:
    body, gap = lift(load_body(state, leg), response(leg), load_contact(state, at, point), share)
    store_pose(state, leg, body)
    state[WORST_GAP] = least(state[WORST_GAP], gap)


@jit
def lift_leg(episodes: Episodes, leg: int, share: Number) -> None:
    """Move it part of the way out of the ground, and lower WORST_GAP to the smallest gap it had."""
    for slot in range(MAX_MANIFOLDS):
        episodes, at = each(episodes, exceeds, leg + MANIFOLD_COUNT, slot), manifold_at(leg, slot)
        if not episodes:
            break
        each(episodes, _lift, leg, at, FIRST, share)
        second = each(episodes, exceeds, at + POINT_COUNT, 1)
        if second:
            each(second, _lift, leg, at, SECOND, share)


@jit
def _rejoin(state: Vector, leg: int) -> None:
    """Turn a leg back from the stop that it began the step at, then close its hinge."""
    above, side, (lowest, highest) = parent(leg), state[leg + STOP_SIDE], limits(leg)
    overshoot = side * ((lowest if side > ZERO else highest) - joint_angle(state, leg))
    twist = side * motor_mass(leg) * most(least(overshoot - ANGULAR_SLOP, MAX_TURN), ZERO)
    of_a, of_b = response(above), response(leg)
    a, b = load_body(state, above), load_body(state, leg)
    a = Body(a.centre, fma(-of_a.per_inertia, twist, a.angle), a.velocity, a.spin)
    b = Body(b.centre, fma(of_b.per_inertia, twist, b.angle), b.velocity, b.spin)
    a_arm, b_arm = arms(a, b, leg)
    a, b, closed = close_hinge(a, b, -a_arm, -b_arm, of_a, of_b)
    store_pose(state, above, a)
    store_pose(state, leg, b)
    state[WORST_GAP] = state[WORST_GAP] if closed & (overshoot <= ANGULAR_SLOP) else -FAR


@jit
def _is_out_of_place(state: Vector) -> Number:
    worst, state[WORST_GAP] = state[WORST_GAP], TOUCHING
    return worst < SMALLEST_GAP


@jit_with(forceinline=False)
def correct_positions(episodes: Episodes) -> None:
    """Box2D lifts every leg before any joint. Here the first shin is lifted while others wait."""
    each(episodes, set_to, WORST_GAP, TOUCHING)
    for _ in range(MAX_PASSES):
        lift_leg(episodes, SHIN_2, LIFT_SHARE)
        lift_leg(episodes, THIGH_2, LIFT_SHARE)
        lift_leg(episodes, THIGH_1, LIFT_SHARE)
        each(episodes, _rejoin, SHIN_2)
        each(episodes, _rejoin, THIGH_2)
        lift_leg(episodes, SHIN_1, LIFT_SHARE)
        each(episodes, _rejoin, THIGH_1)
        each(episodes, _rejoin, SHIN_1)
        episodes = each(episodes, _is_out_of_place)
        if not episodes:
            break
