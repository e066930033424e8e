"""The ground: a chain of straight segments."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import HEIGHTS, VERTICES, WORLD_HALF_HEIGHT
from evosearch.dynamics.maths import ONE, Number, jit
from evosearch.dynamics.rigid.plane import Point, length, perpendicular, scale
from evosearch.dynamics.task import Vector

SEGMENT_WIDTH = np.float32(2)  # m
PAD_HEIGHT = WORLD_HALF_HEIGHT / 2  # m
PAD_FIRST, PAD_LAST = 3, 7  # the vertices that are level before smoothing
SMOOTHING = np.float32(0.33)  # the weight of each of three neighbouring heights
HEIGHT_DRAWS = VERTICES + 1


class Segment(NamedTuple):
    start: Point
    span: Point
    up: Point
    bit: Number  # which stands for it in a set of segments


Ground = tuple[Segment, Segment]
"""The segments on each side of a body's nearest vertex: all that it can reach in one step."""


@jit
def _rough_height(draws: Vector, vertex: int) -> Number:
    return PAD_HEIGHT if PAD_FIRST <= vertex <= PAD_LAST else WORLD_HALF_HEIGHT * draws[vertex]


@jit
def make_terrain(state: Vector, draws: Vector) -> None:
    for vertex in range(VERTICES):
        before = _rough_height(draws, (vertex - 1) % HEIGHT_DRAWS)
        total = before + _rough_height(draws, vertex) + _rough_height(draws, vertex + 1)
        state[HEIGHTS + vertex] = SMOOTHING * total


@jit
def _segment(x: Number, height: Number, next_height: Number, bit: Number) -> Segment:
    span = complex(SEGMENT_WIDTH, next_height - height)
    return Segment(complex(x, height), span, scale(perpendicular(span), ONE / length(span)), bit)


@jit
def ground_near(state: Vector, centre: Point) -> Ground:
    x, bit = SEGMENT_WIDTH, np.int32(1)
    before, here, after = state[HEIGHTS], state[HEIGHTS + 1], state[HEIGHTS + 2]
    # In SIMD lanes, this walk is several times faster than a computed index.
    for vertex in range(2, VERTICES - 1):
        following = state[HEIGHTS + vertex + 1]
        if centre.real > np.float32(vertex - 0.5) * SEGMENT_WIDTH:
            x, bit = np.float32(vertex) * SEGMENT_WIDTH, np.int32(1 << (vertex - 1))
            before, here, after = here, after, following
    left = _segment(x - SEGMENT_WIDTH, before, here, bit)
    return left, _segment(x, here, after, np.int32(2 * bit))
