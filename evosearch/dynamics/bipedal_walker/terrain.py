"""The ground: a chain of edges, and on hardcore terrain boxes for stumps, stairs and pits.

Lanes are at different places on their terrains, and SIMD code is slow to read a different row in
each. So the part near the hull is copied into a window, which moves when the hull passes a vertex.
"""

import numpy as np

from evosearch.dynamics.bipedal_walker.layout import (
    AHEAD,
    BEHIND,
    BOUNDS_SIZE,
    BOX_COUNT,
    BOXES,
    CREST,
    FIRST_NEAR_BOX,
    HEIGHTS,
    HIGH,
    HULL,
    HULL_VERTEX,
    LEG_CREST,
    LOW,
    MAX_NEAR_BOXES,
    NEAR_BOX_COUNT,
    NEAR_BOXES,
    NEAR_HEIGHTS,
    VERTICES,
)
from evosearch.dynamics.bipedal_walker.shapes import FAR
from evosearch.dynamics.maths import HALF, ONE, Number, clip, jit, most, uniform
from evosearch.dynamics.rigid.body import PIXEL, X, load_point, store_point
from evosearch.dynamics.rigid.plane import Point
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each, in_turn

SPACING = 14 * PIXEL  # m between vertices
EDGE_WIDTH = np.float32(SPACING)
LEVEL = 100 * PIXEL  # m: the height at the start
START_PAD = 20  # level vertices
GRASS, STUMP, STAIRS, PIT = range(4)
STAIR_WIDTH, PIT_DEPTH = 4, 4  # in spacings
TERRAIN_DRAWS = 320  # more than the longest terrain takes
HULL_REACH = 3  # edges on each side of the hull's own


@jit
def _integer(draws: Vector, used: int, low: int, high: int) -> tuple[int, int]:
    return low + int(np.float64(draws[used]) * (high - low)), used + 1


@jit
def _add_box(state: Vector, left: float, bottom: float, width: int, height: int) -> None:
    at = BOXES + int(state[BOX_COUNT]) * BOUNDS_SIZE
    store_point(state, at + LOW, complex(left, bottom))
    store_point(state, at + HIGH, complex(left + width * SPACING, bottom + height * SPACING))
    state[BOX_COUNT] += ONE


@jit
def make_terrain(state: Vector, draws: Vector, used: Number, hardcore: bool) -> None:
    """Takes the draws from `used` on, in Gymnasium's order. It works in float64, as that does."""
    kind, remaining, is_new = GRASS, START_PAD, False
    y, base, slope, rise, span = LEVEL, LEVEL, 0.0, 0, 0
    for vertex in range(VERTICES):
        x = vertex * SPACING
        if is_new:
            base = y
            if kind == PIT:
                width, used = _integer(draws, used, 3, 5)
                for wall in range(2):
                    _add_box(
                        state, x + wall * width * SPACING, y - PIT_DEPTH * SPACING, 1, PIT_DEPTH
                    )
                remaining = width + 2
            elif kind == STUMP:
                remaining, used = _integer(draws, used, 1, 3)
                _add_box(state, x, y, remaining, remaining)
            elif kind == STAIRS:
                rise = 1 if draws[used] > HALF else -1
                stairs, used = _integer(draws, used + 2, 3, 5)  # One draw picks the only width.
                for stair in range(stairs):
                    bottom = y + (stair * rise - 1) * SPACING
                    _add_box(state, x + stair * STAIR_WIDTH * SPACING, bottom, STAIR_WIDTH, 1)
                remaining = span = stairs * STAIR_WIDTH
        elif kind == GRASS:
            slope = 0.8 * slope + 0.01 * np.sign(LEVEL - y)
            if vertex > START_PAD:
                slope, used = slope + uniform(np.float64(draws[used]), -1.0, 1.0) * PIXEL, used + 1
            y += slope
        elif kind == PIT:
            y = base - PIT_DEPTH * SPACING if remaining > 1 else base
        elif kind == STAIRS:
            y = base + (span - remaining - rise) / STAIR_WIDTH * rise * SPACING
        state[HEIGHTS + vertex] = y

        remaining -= 1
        is_new = remaining == 0
        if is_new:
            remaining, used = _integer(draws, used, 5, 10)
            if hardcore and kind == GRASS:
                kind, used = _integer(draws, used, STUMP, PIT + 1)
            else:
                kind = GRASS


@jit
def vertex_before(x: Number) -> Number:
    return np.floor(x * (ONE / EDGE_WIDTH))


@jit
def load_bounds(state: Vector, at: int) -> tuple[Point, Point]:
    return load_point(state, at + LOW), load_point(state, at + HIGH)


@jit
def store_bounds(state: Vector, at: int, corners: tuple[Point, Point]) -> None:
    store_point(state, at + LOW, corners[0])
    store_point(state, at + HIGH, corners[1])


@jit
def near_vertex(state: Vector, ahead: int) -> Point:
    x = (state[HULL_VERTEX] + np.float32(ahead)) * EDGE_WIDTH
    return complex(x, state[NEAR_HEIGHTS + BEHIND + ahead])


@jit
def near_box(state: Vector, box: int) -> tuple[Point, Point]:
    return load_bounds(state, NEAR_BOXES + box * BOUNDS_SIZE)


@jit
def _passes_a_vertex(state: Vector) -> Number:
    # The hull's centre is within centimetres of its origin, and the window has more to spare.
    vertex, old = vertex_before(state[HULL + X]), state[HULL_VERTEX]
    state[HULL_VERTEX] = vertex
    return vertex != old


@jit
def _fill_window(state: Vector) -> None:
    here, crest, leg_crest = int(state[HULL_VERTEX]), -FAR, -FAR
    for ahead in range(-BEHIND, AHEAD + 1):
        vertex = here + ahead
        height = state[HEIGHTS + clip(vertex, 0, VERTICES - 1)]
        state[NEAR_HEIGHTS + BEHIND + ahead] = height
        if -HULL_REACH <= ahead <= HULL_REACH + 1:
            crest = most(crest, height)
        if ahead <= BEHIND:
            leg_crest = most(leg_crest, height)

    left, right = near_vertex(state, -BEHIND).real, near_vertex(state, AHEAD).real
    first, count = 0, 0
    for box in range(int(state[BOX_COUNT])):
        low, high = load_bounds(state, BOXES + box * BOUNDS_SIZE)
        if low.real > right or count == MAX_NEAR_BOXES:
            break
        if high.real < left:
            first += 1
            continue
        store_bounds(state, NEAR_BOXES + count * BOUNDS_SIZE, (low, high))
        count += 1
        if low.real < near_vertex(state, HULL_REACH + 1).real:
            crest = most(crest, high.imag)
        if low.real < near_vertex(state, BEHIND).real:
            leg_crest = most(leg_crest, high.imag)
    state[FIRST_NEAR_BOX], state[NEAR_BOX_COUNT] = first, count
    state[CREST], state[LEG_CREST] = crest, leg_crest


@jit
def move_window(episodes: Episodes) -> None:
    in_turn(each(episodes, _passes_a_vertex), _fill_window)
