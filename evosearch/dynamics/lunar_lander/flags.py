"""The legs' contact flags, which Gymnasium sets and clears from Box2D's callbacks.

A flag is set when its leg starts to touch any segment, and cleared when it leaves any, even if it
still touches another. A foot that skids over a vertex does both in one step. Box2D then reports
last on the segment that the leg came near first, so that one decides.
"""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    LEG_HALF_HEIGHT,
    LEG_HALF_WIDTH,
    ON_GROUND,
    SEGMENTS,
    SENIOR,
)
from evosearch.dynamics.lunar_lander.terrain import Ground, Segment
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, jit, most
from evosearch.dynamics.rigid.body import Body
from evosearch.dynamics.rigid.plane import rotation
from evosearch.dynamics.task import Vector

NEAR = np.float32(0.22)  # m between bounding boxes, at which Box2D typically starts to watch a pair


@jit
def _is_near(segment: Segment, body: Body) -> Number:
    turn = rotation(body.angle)
    cosine, sine = abs(turn.real), abs(turn.imag)
    across = cosine * LEG_HALF_WIDTH + sine * LEG_HALF_HEIGHT + HALF * segment.span.real
    up = sine * LEG_HALF_WIDTH + cosine * LEG_HALF_HEIGHT + HALF * abs(segment.span.imag)
    offset = body.centre - segment.start
    x, y = offset.real - HALF * segment.span.real, offset.imag - HALF * segment.span.imag
    return most(abs(x) - across, abs(y) - up) < NEAR


@jit
def update_flag(state: Vector, leg: int, segments: Number, last_reported: Number) -> None:
    """`segments` is the set that the leg touches now, and `last_reported` one bit or none."""
    before = np.int32(state[leg + SEGMENTS])
    left, met = before & ~segments, segments & ~before
    flag, was = ONE if not left or met & last_reported else ZERO, state[leg + ON_GROUND]
    state[leg + ON_GROUND] = was if segments == before else flag
    state[leg + SEGMENTS] = segments


@jit
def update_senior(state: Vector, leg: int, ground: Ground, body: Body) -> None:
    """Note the segment that the leg has been near the longest: in a tie, the left one."""
    left = np.int32(_is_near(ground[0], body) * ground[0].bit)
    right = np.int32(_is_near(ground[1], body) * ground[1].bit)
    state[leg + SENIOR] = right if not left or right & np.int32(state[leg + SENIOR]) else left
