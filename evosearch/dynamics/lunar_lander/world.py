"""One step of the physics, in Box2D's order."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    CRASHED,
    HULL,
    HULL_GAP,
    IMPULSES,
    LEFT,
    MOTOR,
    REST_TIME,
    RIGHT,
    TIME_STEP,
    TURNING,
    Body,
    Lander,
    coast,
    load_body,
    load_point,
    store_body,
    store_point,
)
from evosearch.dynamics.lunar_lander.collision import TOUCHING, Contact, Foot, hull_gap, touch
from evosearch.dynamics.lunar_lander.impact import (
    IMPACT_GAP,
    hits_ground,
    replay_impacts,
    update_flag,
)
from evosearch.dynamics.lunar_lander.motors import (
    DAMPING_IN_AIR,
    DAMPING_ON_GROUND,
    Hinge,
    MIN_SPREAD,
    MAX_IMPULSE,
    wind_up,
    spread,
)
from evosearch.dynamics.lunar_lander.plane import dot
from evosearch.dynamics.lunar_lander.positions import correct_positions
from evosearch.dynamics.lunar_lander.velocities import Impulses, solve_velocities
from evosearch.dynamics.maths import ONE, ZERO, Number, clip, jit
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
    return first, Contact(False, first.on_leg_face, first.normal, first.offset, first.point)


@jit
def _hinge(state: Vector, leg: int, hull: Body, body: Body, foot: Foot) -> Hinge:
    damping = DAMPING_ON_GROUND if foot[0].active else DAMPING_IN_AIR
    angle = spread(hull, body, leg)
    # Off the stop, the motor at once takes over what the stop gave.
    motor = state[leg + MOTOR] if angle <= MIN_SPREAD else state[leg + TURNING]
    return Hinge(angle, clip(motor, -MAX_IMPULSE, MAX_IMPULSE), damping)


@jit
def _load_impulses(state: Vector, leg: int) -> Impulses:
    return load_point(state, leg + IMPULSES), load_point(state, leg + IMPULSES + 2)


@jit
def _store_leg(state: Vector, leg: int, body: Body, impulses: Impulses, segments: int) -> None:
    store_body(state, leg, body)
    store_point(state, leg + IMPULSES, impulses[0])
    store_point(state, leg + IMPULSES + 2, impulses[1])
    update_flag(state, leg, segments)


@jit
def advance(state: Vector, thorough: bool) -> Number:
    """Take a step, and say whether it was taken.

    Unless `thorough`, every solver has one go, which leaves no loop and so runs in SIMD lanes.
    That is enough for flight and for standing or sliding on one corner of each leg.
    When it is not enough the state is left as it was.
    """
    old = Lander(load_body(state, HULL), load_body(state, RIGHT), load_body(state, LEFT))
    left_foot, left_segments = touch(state, old.left)
    right_foot, right_segments = touch(state, old.right)
    simple = not (left_foot[1].active | right_foot[1].active)
    if not thorough:
        left_foot, right_foot = _on_one_point(left_foot), _on_one_point(right_foot)
    feet = left_foot, right_foot

    impulses = _load_impulses(state, LEFT), _load_impulses(state, RIGHT)
    hinges = (
        _hinge(state, LEFT, old.hull, old.left, left_foot),
        _hinge(state, RIGHT, old.hull, old.right, right_foot),
    )
    (hull, right, left), impulses, turning, settled = solve_velocities(
        old, hinges, feet, impulses, thorough
    )
    moved = Lander(coast(hull, TIME_STEP), coast(right, TIME_STEP), coast(left, TIME_STEP))
    (hull, right, left), corrected = correct_positions(moved, old, feet, thorough)
    left_hits, right_hits = hits_ground(state, old.left, left), hits_ground(state, old.right, right)
    gap = hull_gap(state, hull)
    if not (thorough | (simple & settled & corrected & ~left_hits & ~right_hits)):
        return False

    store_body(state, HULL, hull)
    _store_leg(state, RIGHT, right, impulses[1], right_segments)
    _store_leg(state, LEFT, left, impulses[0], left_segments)
    state[LEFT + TURNING], state[LEFT + MOTOR] = turning[0], wind_up(hinges[0], turning[0])
    state[RIGHT + TURNING], state[RIGHT + MOTOR] = turning[1], wind_up(hinges[1], turning[1])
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
