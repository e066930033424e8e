"""Where a leg touches the ground: a manifold of one or two points for each piece it touches."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.bipedal_walker.counts import equals, exceeds, most_of, set_to
from evosearch.dynamics.bipedal_walker.layout import (
    FEATURE,
    FIRST,
    IMPACT_PAIR,
    IMPULSE,
    MANIFOLD_COUNT,
    MANIFOLD_SIZE,
    MANIFOLDS,
    MAX_MANIFOLDS,
    NORMAL,
    OFFSET,
    ON_GROUND,
    ON_LEG_FACE,
    PAIR_COUNT,
    PIECE,
    POINT,
    POINT_COUNT,
    SECOND,
    TOUCHED,
)
from evosearch.dynamics.bipedal_walker.pairs import leg_shape, load_piece, pair_at
from evosearch.dynamics.bipedal_walker.shapes import Rectangle, face_towards, is_edge, widest_gap
from evosearch.dynamics.maths import ONE, TWO, ZERO, Number, jit, most
from evosearch.dynamics.rigid.body import load_point, store_point
from evosearch.dynamics.rigid.contact import FACE_MARGIN, FACE_RATIO, TOUCHING, Contact
from evosearch.dynamics.rigid.plane import NOTHING, Point, along, dot, perpendicular, product, scale
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, each

NO_PAIR = np.float32(-1)
THREE, FOUR, CLIPPED, PER_PIECE = np.array([3, 4, 16, 32], np.float32)


class End(NamedTuple):
    """Of the line that faces a manifold's face."""

    point: Point
    feature: Number


@jit
def manifold_at(leg: int, slot: int) -> Number:
    return leg + MANIFOLDS + slot * MANIFOLD_SIZE


@jit
def load_contact(state: Vector, at: int, point: int) -> Contact:
    return Contact(
        (point == FIRST) | (state[at + POINT_COUNT] > ONE),
        state[at + ON_LEG_FACE] != ZERO,
        load_point(state, at + NORMAL),
        state[at + OFFSET],
        load_point(state, at + point + POINT),
        state[at + point + FEATURE],
    )


@jit
def store_face(state: Vector, at: int, on_leg_face: bool, normal: Point, offset: Number) -> None:
    state[at + ON_LEG_FACE], state[at + OFFSET] = on_leg_face, offset
    store_point(state, at + NORMAL, normal)


@jit
def _features(normal: Point, on_leg_face: bool) -> tuple[Number, Number, Number, Number]:
    """For the line's two ends and the two clipped ones, from the normal of the leg's face.

    They are alike wherever Box2D's are, even by accident, since its solver does not always
    converge and so depends on the impulses that it starts from.
    """
    is_side = abs(normal.real) > abs(normal.imag)
    corner = TWO - np.copysign(ONE, normal.real) if is_side else ONE + np.copysign(ONE, normal.imag)
    following = ZERO if corner == THREE else corner + ONE
    if on_leg_face:
        face = FOUR * corner
        return face, face, face + corner, face + following
    return corner, following, CLIPPED, CLIPPED + ONE


@jit
def _clip(a: End, b: End, side: Point, limit: Number, feature: Number) -> tuple[bool, End, End]:
    """Whether any of the line is inside a limit, and that part. A new end comes last."""
    over_a, over_b = dot(side, a.point) - limit, dot(side, b.point) - limit
    cut = End(along(a.point, b.point - a.point, over_a / (over_a - over_b)), feature)
    a_is_in, b_is_in = over_a <= ZERO, over_b <= ZERO
    return a_is_in | b_is_in, a if a_is_in else b, b if a_is_in & b_is_in else cut


@jit
def collide(state: Vector, at: int, leg: Rectangle, piece: Rectangle, name: Number) -> Number:
    """Write the manifold, and say whether it has any point.

    Take the face with the widest gap, and clip the line that faces it to the face's width.
    """
    ground = Rectangle(piece.centre - leg.centre, piece.axis, piece.half)
    body = Rectangle(NOTHING, leg.axis, leg.half)
    ground_gap, ground_normal = widest_gap(ground, body)
    leg_gap, leg_normal = widest_gap(body, ground)
    on_leg_face = leg_gap > FACE_RATIO * ground_gap + FACE_MARGIN
    owner, other = (body, ground) if on_leg_face else (ground, body)
    face = face_towards(owner, leg_normal if on_leg_face else ground_normal)
    facing = face_towards(other, -face.normal)
    run = scale(other.axis if is_edge(other) else perpendicular(facing.normal), facing.half_length)
    back = leg.axis.conjugate()
    features = _features(product(back, face.normal if on_leg_face else facing.normal), on_leg_face)
    a, b = End(facing.centre - run, features[0]), End(facing.centre + run, features[1])

    side = perpendicular(face.normal)
    middle, half = (
        dot(side, face.centre),
        face.half_length + (ZERO if is_edge(ground) else TOUCHING),
    )
    past_start, a, b = _clip(a, b, -side, half - middle, features[2])
    before_end, a, b = _clip(a, b, side, half + middle, features[3])
    offset = dot(face.normal, face.centre)
    faces = (most(ground_gap, leg_gap) <= TOUCHING) & past_start & before_end
    a_touches = faces & (dot(face.normal, a.point) - offset <= TOUCHING)
    b_touches = faces & (dot(face.normal, b.point) - offset <= TOUCHING)

    normal = product(back, face.normal) if on_leg_face else face.normal
    store_face(
        state, at, on_leg_face, normal, offset + (ZERO if on_leg_face else dot(normal, leg.centre))
    )
    state[at + POINT_COUNT] = np.float32(a_touches) + np.float32(b_touches)
    base = (name + ONE) * PER_PIECE
    _store_end(state, at + FIRST, a if a_touches else b, leg, on_leg_face, base)
    _store_end(state, at + SECOND, b, leg, on_leg_face, base)
    return a_touches | b_touches


@jit
def _store_end(
    state: Vector, at: int, end: End, leg: Rectangle, on_leg_face: bool, base: Number
) -> None:
    point = end.point + leg.centre if on_leg_face else product(leg.axis.conjugate(), end.point)
    store_point(state, at + POINT, point)
    store_point(state, at + IMPULSE, NOTHING)
    state[at + FEATURE] = base + end.feature


@jit
def _may_change(state: Vector, leg: int, pair: int, is_first_round: bool) -> Number:
    at = pair_at(leg, pair)
    shape, piece = leg_shape(state, leg), load_piece(state, at)
    gap = most(widest_gap(piece, shape)[0], widest_gap(shape, piece)[0])
    is_due = equals(state, IMPACT_PAIR, pair) == is_first_round
    return is_due & ((gap <= TOUCHING) | (state[at + TOUCHED] != ZERO))


@jit
def _update(state: Vector, leg: int, pair: int, slot: int) -> None:
    at = pair_at(leg, pair)
    shape, piece = leg_shape(state, leg), load_piece(state, at)
    touches = np.float32(collide(state, manifold_at(leg, slot), shape, piece, state[at + PIECE]))
    # Gymnasium's flag follows the last contact that began or ended, whatever the others do.
    state[leg + ON_GROUND] = state[leg + ON_GROUND] if touches == state[at + TOUCHED] else touches
    state[at + TOUCHED] = touches
    state[leg + MANIFOLD_COUNT] += touches


@jit_with(forceinline=False)
def find_contacts(episodes: Episodes, leg: int, after_impact: np.bool_) -> None:
    """Newest pair first, except that the pair of an impact comes before them all."""
    each(episodes, set_to, leg + MANIFOLD_COUNT, ZERO)
    if not after_impact:
        each(episodes, set_to, IMPACT_PAIR, NO_PAIR)
    count = most_of(episodes, leg + PAIR_COUNT)
    for turn in range(not after_impact, 2):
        for pair in range(count - 1, -1, -1):
            paired = each(episodes, exceeds, leg + PAIR_COUNT, pair)
            waiting = each(paired, _may_change, leg, pair, turn == 0)
            for slot in range(MAX_MANIFOLDS):
                if not waiting:
                    break
                group = each(waiting, equals, leg + MANIFOLD_COUNT, slot)
                if group:
                    waiting = waiting - each(group, _update, leg, pair, slot)
