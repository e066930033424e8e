"""Box2D's time-of-impact pass: a leg that hit the ground goes back to the moment it did."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import LEG_INERTIA, MOTOR, outwards
from evosearch.dynamics.lunar_lander.collision import APART, Foot, joined, leg_gap, touch_segment
from evosearch.dynamics.lunar_lander.contacts import stop_loose_leg
from evosearch.dynamics.lunar_lander.flags import update_flag
from evosearch.dynamics.lunar_lander.positions import LEG_RESPONSE
from evosearch.dynamics.lunar_lander.terrain import Ground, Segment
from evosearch.dynamics.lunar_lander.workspace import GAPS, GROUND, START
from evosearch.dynamics.maths import ONE, ZERO, Number, jit
from evosearch.dynamics.rigid.body import (
    SPIN,
    TIME_STEP,
    Body,
    between,
    coast,
    load_body,
    store_body,
)
from evosearch.dynamics.rigid.contact import (
    ARRIVED_GAP,
    IMPACT_GAP,
    IMPACT_LIFT_SHARE,
    LIFTED_GAP,
    MAX_IMPACT_LIFTS,
    MAX_IMPACTS,
    MAX_ROOT_STEPS,
    SMALLEST_GAP,
    TOLERANCE,
    lift,
    next_guess,
)
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.records import load


@jit
def _hits(start_gap: Number, end_gap: Number) -> Number:
    return (start_gap > ZERO) & ((start_gap < ARRIVED_GAP) | (end_gap < IMPACT_GAP))


@jit
def hits_ground(state: Vector, leg: int) -> Number:
    ground, gaps, end = load(state, leg, GROUND), load(state, leg, GAPS), load_body(state, leg)
    return _hits(gaps[0], leg_gap(ground[0], end)) | _hits(gaps[1], leg_gap(ground[1], end))


@jit
def _touch(ground: Ground, leg: Body) -> tuple[Foot, Number]:
    """A leg's contacts, and the set of the segments that they are on."""
    foot, segments = (APART, APART), np.int32(0)
    for segment in ground:
        found = touch_segment(segment, leg)
        foot, segments = joined(foot, found), np.int32(segments + found[0].active * segment.bit)
    return foot, segments


@jit
def _moment_of_impact(segment: Segment, start: Body, end: Body) -> Number:
    """As a share of the way from `start` to `end`: one if there is none."""
    early, early_gap = ZERO, leg_gap(segment, start)
    late, late_gap = ONE, leg_gap(segment, end)
    if not _hits(early_gap, late_gap):
        return ONE
    if early_gap < ARRIVED_GAP:
        return ZERO
    for attempt in range(MAX_ROOT_STEPS):
        moment = next_guess(attempt, early, early_gap, late, late_gap)
        gap = leg_gap(segment, between(start, end, moment))
        if abs(gap - SMALLEST_GAP) < TOLERANCE:
            return moment
        if gap > SMALLEST_GAP:
            early, early_gap = moment, gap
        else:
            late, late_gap = moment, gap
    return early


@jit_with(forceinline=False)
def replay_impacts(state: Vector, leg: int) -> None:
    """Stop the leg, alone, wherever it met the ground during the step."""
    start, end, seconds = load(state, leg, START), load_body(state, leg), TIME_STEP
    ground = load(state, leg, GROUND)
    for _ in range(MAX_IMPACTS):
        moment = ONE
        for segment in ground:
            moment = min(moment, _moment_of_impact(segment, start, end))
        if moment == ONE:
            break
        start = between(start, end, moment)
        foot, segments = _touch(ground, start)
        if not segments:
            break
        update_flag(state, leg, segments, np.int32(0))
        for _ in range(MAX_IMPACT_LIFTS):
            start, first = lift(start, LEG_RESPONSE, foot[0], IMPACT_LIFT_SHARE)
            start, second = lift(start, LEG_RESPONSE, foot[1], IMPACT_LIFT_SHARE)
            if min(first, second) >= LIFTED_GAP:
                break
        start = stop_loose_leg(start, foot)
        seconds *= ONE - moment
        end = coast(start, seconds)
    # The motor's next iteration cancels the spin that the impacts gave.
    state[leg + MOTOR] -= outwards(leg) * LEG_INERTIA * (end.spin - state[leg + SPIN])
    store_body(state, leg, end)
