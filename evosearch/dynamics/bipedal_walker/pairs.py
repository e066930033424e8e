"""Box2D's broad phase: the pieces of ground that each leg is near, oldest pair first.

The order matters, since Box2D corrects positions and sets the contact flags newest pair first.
"""

import numpy as np

from evosearch.dynamics.bipedal_walker.bodies import half_size
from evosearch.dynamics.bipedal_walker.layout import (
    AXIS,
    CENTRE,
    FIRST_NEAR_BOX,
    HALF_SIZE,
    HEIGHTS,
    LEG_CREST,
    LOW,
    MAX_BOXES,
    MAX_PAIRS,
    NEAR_BOX_COUNT,
    ON_GROUND,
    PAIR_COUNT,
    PAIR_SIZE,
    PAIRS,
    PIECE,
    SWEEP,
    SWEEP_TURN,
    TOUCHED,
    TURN,
    VERTICES,
    WATCHED,
)
from evosearch.dynamics.bipedal_walker.shapes import (
    Rectangle,
    bounds,
    bounds_gap,
    box_between,
    edge_between,
    union,
)
from evosearch.dynamics.bipedal_walker.terrain import (
    SPACING,
    load_bounds,
    near_box,
    store_bounds,
    vertex_before,
)
from evosearch.dynamics.maths import ONE, TWO, ZERO, Number, jit, least, most
from evosearch.dynamics.rigid.body import ANGLE, X, load_point, store_point
from evosearch.dynamics.rigid.plane import Point, rotation, scale
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, each, in_turn

SKIN = np.float32(0.01)  # m around every shape
MARGIN = np.float32(0.1)  # m around the bounds that Box2D watches
NEAR = SKIN + MARGIN  # m between a leg's watched bounds and the ground


@jit
def pair_at(leg: int, pair: int) -> Number:
    return leg + PAIRS + pair * PAIR_SIZE


@jit
def load_piece(state: Vector, at: int) -> Rectangle:
    centre, axis = load_point(state, at + CENTRE), load_point(state, at + AXIS)
    return Rectangle(centre, axis, load_point(state, at + HALF_SIZE))


@jit
def leg_shape(state: Vector, leg: int) -> Rectangle:
    return Rectangle(load_point(state, leg + X), load_point(state, leg + TURN), half_size(leg))


@jit
def leg_shape_at_start(state: Vector, leg: int) -> Rectangle:
    centre, turn = load_point(state, leg + SWEEP + X), load_point(state, leg + SWEEP_TURN)
    return Rectangle(centre, turn, half_size(leg))


@jit
def swept_bounds(state: Vector, leg: int) -> tuple[Point, Point]:
    return union(bounds(leg_shape_at_start(state, leg)), bounds(leg_shape(state, leg)))


@jit
def widened(corners: tuple[Point, Point], margin: Number) -> tuple[Point, Point]:
    return corners[0] - complex(margin, margin), corners[1] + complex(margin, margin)


@jit
def _leaves_its_bounds(state: Vector, leg: int) -> Number:
    store_point(state, leg + TURN, rotation(state[leg + ANGLE]))
    low, high = widened(swept_bounds(state, leg), SKIN)
    watched = load_bounds(state, leg + WATCHED)
    below, above = watched[0] - low, high - watched[1]
    return most(most(below.real, below.imag), most(above.real, above.imag)) > ZERO


@jit
def _watch_ahead(state: Vector, leg: int) -> Number:
    """Box2D stretches the new bounds by two more such movements. Says if any pair could change."""
    corners = widened(swept_bounds(state, leg), NEAR)
    ahead = scale(load_point(state, leg + X) - load_point(state, leg + SWEEP + X), TWO)
    store_bounds(state, leg + WATCHED, union(corners, (corners[0] + ahead, corners[1] + ahead)))
    is_low = state[leg + WATCHED + LOW + 1] - NEAR <= state[LEG_CREST]
    return is_low | (state[leg + PAIR_COUNT] > ZERO)


@jit
def _is_new(state: Vector, leg: int, piece: Number) -> bool:
    count = int(state[leg + PAIR_COUNT])
    is_new = count < MAX_PAIRS
    for pair in range(count):
        is_new &= state[pair_at(leg, pair) + PIECE] != piece
    return is_new


@jit
def _add_pair(state: Vector, leg: int, piece: Number, shape: Rectangle) -> None:
    at = pair_at(leg, int(state[leg + PAIR_COUNT]))
    state[at + PIECE], state[at + TOUCHED] = piece, ZERO
    store_point(state, at + CENTRE, shape.centre)
    store_point(state, at + AXIS, shape.axis)
    store_point(state, at + HALF_SIZE, shape.half)
    state[leg + PAIR_COUNT] += ONE


@jit
def _renew_pairs(state: Vector, leg: int) -> None:
    watched, kept = load_bounds(state, leg + WATCHED), 0
    for pair in range(int(state[leg + PAIR_COUNT])):
        at = pair_at(leg, pair)
        if bounds_gap(bounds(load_piece(state, at)), watched) <= NEAR:
            for field in range(PAIR_SIZE if kept < pair else 0):
                state[pair_at(leg, kept) + field] = state[at + field]
            kept += 1
        elif state[at + TOUCHED]:
            state[leg + ON_GROUND] = ZERO
    state[leg + PAIR_COUNT] = kept

    # Pieces are numbered, and added, in the order in which Gymnasium makes them.
    for box in range(int(state[NEAR_BOX_COUNT])):
        corners, piece = near_box(state, box), state[FIRST_NEAR_BOX] + np.float32(box)
        if bounds_gap(corners, watched) <= NEAR and _is_new(state, leg, piece):
            _add_pair(state, leg, piece, box_between(corners[0], corners[1]))
    last = np.float32(VERTICES - 2)
    for edge in range(
        int(least(most(vertex_before(watched[0].real - NEAR), ZERO), last)),
        int(least(most(vertex_before(watched[1].real + NEAR), -ONE), last)) + 1,
    ):
        start = complex(np.float32(edge * SPACING), state[HEIGHTS + edge])
        end = complex(np.float32((edge + 1) * SPACING), state[HEIGHTS + edge + 1])
        piece = np.float32(MAX_BOXES + edge)
        is_near = bounds_gap(union((start, start), (end, end)), watched) <= NEAR
        if is_near and _is_new(state, leg, piece):
            _add_pair(state, leg, piece, edge_between(start, end))


@jit_with(forceinline=False)
def follow(episodes: Episodes, leg: int) -> None:
    """Bring a leg's rotation and its pairs up to date, after it has moved."""
    moved = each(episodes, _leaves_its_bounds, leg)
    if moved:
        in_turn(each(moved, _watch_ahead, leg), _renew_pairs, leg)
