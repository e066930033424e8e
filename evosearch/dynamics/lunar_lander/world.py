"""One step of the physics, in Box2D's order."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    CRASHED,
    FEATURES,
    HULL,
    HULL_GAP,
    IMPULSES,
    LEFT,
    MOTOR,
    REST_TIME,
    RIGHT,
    STOP,
    Lander,
)
from evosearch.dynamics.lunar_lander.collision import Foot, hull_gap, touch
from evosearch.dynamics.lunar_lander.flags import senior_segment, update_flag
from evosearch.dynamics.lunar_lander.impact import hits_ground, replay_impacts
from evosearch.dynamics.lunar_lander.motors import MAX_IMPULSE, MIN_SPREAD, spread
from evosearch.dynamics.lunar_lander.positions import correct_positions
from evosearch.dynamics.lunar_lander.terrain import ground_near
from evosearch.dynamics.lunar_lander.velocities import Load, solve_velocities
from evosearch.dynamics.maths import ONE, ZERO, Number, clip, jit
from evosearch.dynamics.rigid.body import (
    TIME_STEP,
    Body,
    coast,
    load_body,
    load_point,
    store_body,
    store_point,
)
from evosearch.dynamics.rigid.contact import IMPACT_GAP, TOUCHING, Contact
from evosearch.dynamics.rigid.plane import NOTHING, Point, dot
from evosearch.dynamics.task import Vector

STILL_SPEED = np.float32(0.01)  # m/s
STILL_SPIN = np.float32(np.radians(2))  # rad/s
TIME_TO_SLEEP = np.float32(0.5)  # s
ALMOST_ASLEEP = TIME_TO_SLEEP - TIME_STEP / 2  # s


@jit
def _is_still(body: Body) -> Number:
    return (dot(body.velocity, body.velocity) <= STILL_SPEED * STILL_SPEED) & (
        abs(body.spin) <= STILL_SPIN
    )


@jit
def _on_one_point(foot: Foot) -> Foot:
    """Known at compile time to have no second contact, so no code is generated for one."""
    first = foot[0]
    return first, Contact(False, first.on_leg_face, first.normal, first.offset, first.point, ZERO)


@jit
def _last_impulse(state: Vector, leg: int, contact: Contact) -> Point:
    first, second = load_point(state, leg + IMPULSES), load_point(state, leg + IMPULSES + 2)
    if contact.feature == state[leg + FEATURES]:
        return first
    return second if contact.feature == state[leg + FEATURES + 1] else NOTHING


@jit
def _last_load(state: Vector, leg: int, foot: Foot, angle: Number) -> Load:
    motor, stop = state[leg + MOTOR], state[leg + STOP]
    if angle > MIN_SPREAD:  # The motor at once takes over what the inner stop gave.
        motor = clip(motor + stop, -MAX_IMPULSE, MAX_IMPULSE)
    ground = _last_impulse(state, leg, foot[0]), _last_impulse(state, leg, foot[1])
    return Load(ground, motor, stop)


@jit
def _store_leg(state: Vector, leg: int, body: Body, foot: Foot, load: Load) -> None:
    store_body(state, leg, body)
    store_point(state, leg + IMPULSES, load.ground[0])
    store_point(state, leg + IMPULSES + 2, load.ground[1])
    state[leg + MOTOR], state[leg + STOP] = load.motor, load.stop
    state[leg + FEATURES], state[leg + FEATURES + 1] = foot[0].feature, foot[1].feature


@jit
def advance(state: Vector, thorough: np.bool_) -> Number:
    """Take a step, and say whether it was taken.

    Unless `thorough`, every solver has one go, which leaves no loop and so runs in SIMD lanes.
    That is enough for flight and for standing or sliding on one corner of each leg.
    When it is not enough the state is left as it was.
    """
    old = Lander(load_body(state, HULL), load_body(state, RIGHT), load_body(state, LEFT))
    left_ground = ground_near(state, old.left.centre)
    right_ground = ground_near(state, old.right.centre)
    left_foot, left_segments = touch(left_ground, old.left)
    right_foot, right_segments = touch(right_ground, old.right)
    simple = not (left_foot[1].active | right_foot[1].active)
    if not thorough:
        left_foot, right_foot = _on_one_point(left_foot), _on_one_point(right_foot)
    feet = left_foot, right_foot

    loads = (
        _last_load(state, LEFT, left_foot, spread(old.hull, old.left, LEFT)),
        _last_load(state, RIGHT, right_foot, spread(old.hull, old.right, RIGHT)),
    )
    (hull, right, left), loads, settled = solve_velocities(old, feet, loads, thorough)
    moved = Lander(coast(hull, TIME_STEP), coast(right, TIME_STEP), coast(left, TIME_STEP))
    (hull, right, left), corrected = correct_positions(moved, old, feet, thorough)
    left_hits = hits_ground(left_ground, old.left, left)
    right_hits = hits_ground(right_ground, old.right, right)
    gap = hull_gap(ground_near(state, hull.centre), hull)
    if not (thorough or (simple and settled and corrected and not (left_hits or right_hits))):
        return False

    store_body(state, HULL, hull)
    _store_leg(state, RIGHT, right, right_foot, loads[1])
    _store_leg(state, LEFT, left, left_foot, loads[0])
    update_flag(state, RIGHT, right_segments, senior_segment(state, RIGHT, right_ground, old.right))
    update_flag(state, LEFT, left_segments, senior_segment(state, LEFT, left_ground, old.left))
    # A touch is noticed when the next step starts, but an impact at once.
    state[CRASHED] = ONE if (state[HULL_GAP] <= TOUCHING) | (gap < IMPACT_GAP) else ZERO
    state[HULL_GAP] = gap
    still = _is_still(hull) & _is_still(right) & _is_still(left)
    rest_time = state[REST_TIME] + TIME_STEP if still else ZERO
    # Sleep waits for the positions to be right.
    state[REST_TIME] = rest_time if corrected else min(rest_time, ALMOST_ASLEEP)
    if thorough & left_hits:
        replay_impacts(state, LEFT, old.left)
    if thorough & right_hits:
        replay_impacts(state, RIGHT, old.right)
    return True
