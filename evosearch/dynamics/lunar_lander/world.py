"""One step of the physics, in Box2D's order, for many episodes in lockstep."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    CRASHED,
    HULL,
    HULL_GAP,
    LEFT,
    LEGS,
    REST_TIME,
    RIGHT,
    SENIOR,
    load_lander,
)
from evosearch.dynamics.lunar_lander.collision import hull_gap, joined, leg_gap, touch_segment
from evosearch.dynamics.lunar_lander.flags import update_flag, update_senior
from evosearch.dynamics.lunar_lander.forces import apply_weather
from evosearch.dynamics.lunar_lander.impact import hits_ground, replay_impacts
from evosearch.dynamics.lunar_lander.positions import correct_positions
from evosearch.dynamics.lunar_lander.terrain import ground_near
from evosearch.dynamics.lunar_lander.velocities import solve_velocities
from evosearch.dynamics.lunar_lander.workspace import (
    ACTIVE,
    CONTACT,
    FIRST,
    GAPS,
    GROUND,
    NEXT_SEGMENT,
    SECOND,
    START,
    TOUCHED,
)
from evosearch.dynamics.maths import ONE, ZERO, Number, jit
from evosearch.dynamics.rigid.body import TIME_STEP, Body, coast, load_body, store_pose
from evosearch.dynamics.rigid.contact import IMPACT_GAP, TOUCHING
from evosearch.dynamics.rigid.plane import dot
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each, every, in_turn
from evosearch.jit.records import load, store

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
def _survey(state: Vector, leg: int) -> Number:
    """Note the ground under a leg, and say whether it may be touching."""
    body = load_body(state, leg)
    ground = ground_near(state, body.centre)
    gaps = leg_gap(ground[0], body), leg_gap(ground[1], body)
    store(state, leg, START, body)
    store(state, leg, GROUND, ground)
    store(state, leg, GAPS, gaps)
    store(state, leg, NEXT_SEGMENT, ground[0] if gaps[0] <= TOUCHING else ground[1])
    update_senior(state, leg, ground, body)
    state[leg + TOUCHED] = state[leg + FIRST + ACTIVE] = state[leg + SECOND + ACTIVE] = ZERO
    return (gaps[0] <= TOUCHING) | (gaps[1] <= TOUCHING)


@jit
def _touch(state: Vector, leg: int) -> Number:
    """Add the contacts with one segment, and say whether the other is still to do."""
    segment, last = load(state, leg, NEXT_SEGMENT), load(state, leg, GROUND)[1]
    found = touch_segment(segment, load_body(state, leg))
    earlier = load(state, leg + FIRST, CONTACT), load(state, leg + SECOND, CONTACT)
    first, second = joined(earlier, found)
    store(state, leg + FIRST, CONTACT, first)
    store(state, leg + SECOND, CONTACT, second)
    state[leg + TOUCHED] += np.float32(segment.bit) if found[0].active else ZERO
    store(state, leg, NEXT_SEGMENT, last)
    return (segment.bit != last.bit) & (load(state, leg, GAPS)[1] <= TOUCHING)


@jit
def _report(state: Vector, leg: int) -> None:
    update_flag(state, leg, np.int32(state[leg + TOUCHED]), np.int32(state[leg + SENIOR]))


@jit
def _move(state: Vector) -> None:
    hull, right, left = load_lander(state)
    store_pose(state, HULL, coast(hull, TIME_STEP))
    store_pose(state, RIGHT, coast(right, TIME_STEP))
    store_pose(state, LEFT, coast(left, TIME_STEP))
    still, rest_time = _is_still(hull) & _is_still(right) & _is_still(left), state[REST_TIME]
    state[REST_TIME] = rest_time + TIME_STEP if still else ZERO


@jit
def _stay_awake(state: Vector) -> None:
    state[REST_TIME] = min(state[REST_TIME], ALMOST_ASLEEP)


@jit
def _notice_crash(state: Vector) -> None:
    hull = load_body(state, HULL)
    gap = hull_gap(ground_near(state, hull.centre), hull)
    # A touch is noticed when the next step starts, but an impact at once.
    state[CRASHED] = ONE if (state[HULL_GAP] <= TOUCHING) | (gap < IMPACT_GAP) else ZERO
    state[HULL_GAP] = gap


@jit
def take_step(episodes: Episodes) -> None:
    apply_weather(episodes)
    for leg in LEGS:
        near = every(episodes, _survey, leg)
        while near:
            near = each(near, _touch, leg)
        every(episodes, _report, leg)
    solve_velocities(episodes)
    every(episodes, _move)
    # Sleep waits for the positions to be right.
    each(correct_positions(episodes), _stay_awake)
    every(episodes, _notice_crash)
    for leg in LEGS:
        in_turn(each(episodes, hits_ground, leg), replay_impacts, leg)
