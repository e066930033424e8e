"""Where the bodies touch the ground, by Box2D's rules for an edge and a polygon."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import HULL_CENTRE, LEG_HALF_HEIGHT, LEG_HALF_WIDTH
from evosearch.dynamics.lunar_lander.terrain import Ground, Segment
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, clip, jit, least, most
from evosearch.dynamics.rigid.body import PIXEL, Body
from evosearch.dynamics.rigid.contact import FACE_MARGIN, FACE_RATIO, TOUCHING, Contact
from evosearch.dynamics.rigid.plane import (
    NOTHING,
    Point,
    along,
    dot,
    perpendicular,
    product,
    rotation,
    scale,
)

# The right half of the hull, from its centre of mass.
HULL_BOTTOM, HULL_WAIST, HULL_TOP = (
    np.complex64(corner * PIXEL - 1j * HULL_CENTRE) for corner in (17 - 10j, 17, 14 + 17j)
)
HULL_SHOULDER_NORMAL = np.complex64((17 + 3j) / abs(17 + 3j))


class Edge(NamedTuple):
    """A terrain segment in a body's frame, with its normal towards that body."""

    start: Point
    end: Point
    normal: Point


Foot = tuple[Contact, Contact]
"""A leg's contacts. The second is active only if the first is."""
APART = Contact(False, False, NOTHING, ZERO, NOTHING, ZERO)


@jit
def _edge(segment: Segment, body: Body) -> Edge:
    back, start = rotation(body.angle).conjugate(), segment.start - body.centre
    normal = segment.up if dot(segment.up, start) < ZERO else -segment.up
    return Edge(product(back, start), product(back, start + segment.span), product(back, normal))


@jit
def _beyond(edge: Edge, normal: Point, corner: Point) -> Number:
    """How far the whole edge lies outside a face through `corner`."""
    return least(dot(normal, edge.start), dot(normal, edge.end)) - dot(normal, corner)


@jit
def _nearest(a: Number, b: Number) -> Number:
    """How far the range between `a` and `b` is from zero: negative if it holds zero."""
    return most(least(a, b), -most(a, b))


@jit
def _leg_gaps(edge: Edge) -> tuple[Number, Number, Number]:
    """The gap along the ground's normal, and along the leg's two axes."""
    reach = abs(edge.normal.real) * LEG_HALF_WIDTH + abs(edge.normal.imag) * LEG_HALF_HEIGHT
    return (
        -dot(edge.normal, edge.start) - reach,
        _nearest(edge.start.real, edge.end.real) - LEG_HALF_WIDTH,
        _nearest(edge.start.imag, edge.end.imag) - LEG_HALF_HEIGHT,
    )


@jit
def leg_gap(segment: Segment, leg: Body) -> Number:
    """The widest gap along any face's normal, which is negative when they overlap."""
    ground, side, end = _leg_gaps(_edge(segment, leg))
    return most(most(ground, side), end)


@jit
def _hull_gap(edge: Edge) -> Number:
    down = complex(abs(edge.normal.real), -edge.normal.imag)
    reach = most(most(dot(down, HULL_BOTTOM), dot(down, HULL_WAIST)), dot(down, HULL_TOP))
    ground = -dot(edge.normal, edge.start) - reach
    sides = _nearest(edge.start.real, edge.end.real) - HULL_WAIST.real
    bottom = HULL_BOTTOM.imag - most(edge.start.imag, edge.end.imag)
    top = least(edge.start.imag, edge.end.imag) - HULL_TOP.imag
    right = _beyond(edge, HULL_SHOULDER_NORMAL, HULL_WAIST)
    left = _beyond(edge, -HULL_SHOULDER_NORMAL.conjugate(), -HULL_WAIST.conjugate())
    return most(most(most(ground, sides), most(bottom, top)), most(right, left))


@jit
def hull_gap(ground: Ground, hull: Body) -> Number:
    return least(_hull_gap(_edge(ground[0], hull)), _hull_gap(_edge(ground[1], hull)))


@jit
def _trim(a: Point, b: Point, axis: Point, low: Number, high: Number) -> tuple[bool, Point, Point]:
    """Whether any of the line from `a` to `b` is between two bounds, and the ends of that part."""
    at_a, at_b = dot(axis, a), dot(axis, b)
    slope = scale(b - a, ONE / (at_b - at_a))
    return (
        (most(at_a, at_b) >= low) & (least(at_a, at_b) <= high),
        along(a, slope, clip(at_a, low, high) - at_a),
        along(b, slope, clip(at_b, low, high) - at_b),
    )


@jit
def touch_segment(segment: Segment, leg: Body) -> Foot:
    """Take the face with the widest gap, and trim the line that faces it to its width."""
    edge = _edge(segment, leg)
    ground_gap, side_gap, end_gap = _leg_gaps(edge)
    if most(ground_gap, most(side_gap, end_gap)) > TOUCHING:
        return APART, APART
    on_leg_face = most(side_gap, end_gap) > FACE_RATIO * ground_gap + FACE_MARGIN
    if on_leg_face:
        a, b = edge.start, edge.end
        if side_gap > end_gap:
            normal = complex(np.copysign(ONE, (a + b).real), ZERO)
            offset, high = LEG_HALF_WIDTH, LEG_HALF_HEIGHT
        else:
            normal = complex(ZERO, np.copysign(ONE, (a + b).imag))
            offset, high = LEG_HALF_HEIGHT, LEG_HALF_WIDTH
        axis, low = perpendicular(normal), -high
    else:
        normal, axis = edge.normal, perpendicular(edge.normal)
        offset = dot(normal, edge.start)
        a = -complex(
            np.copysign(LEG_HALF_WIDTH, normal.real), np.copysign(LEG_HALF_HEIGHT, normal.imag)
        )
        b = a.conjugate() if abs(normal.real) > abs(normal.imag) else -a.conjugate()
        at_start, at_end = dot(axis, edge.start), dot(axis, edge.end)
        low, high = least(at_start, at_end), most(at_start, at_end)

    bit = np.float32(segment.bit)
    # The sum of a corner's coordinates is its own, and is too small to reach another bit.
    a_feature = -bit if on_leg_face else bit + a.real + a.imag
    b_feature = -bit - HALF if on_leg_face else bit + b.real + b.imag
    near, a, b = _trim(a, b, axis, low, high)
    if dot(normal, b) < dot(normal, a):
        a, b, a_feature, b_feature = b, a, b_feature, a_feature
    a_touches = near & (dot(normal, a) - offset <= TOUCHING)
    b_touches = near & (dot(normal, b) - offset <= TOUCHING)

    turn = rotation(leg.angle)
    if on_leg_face:
        a, b = leg.centre + product(turn, a), leg.centre + product(turn, b)
    else:
        normal = product(turn, normal)
        offset += dot(normal, leg.centre)
    return (
        Contact(a_touches, on_leg_face, normal, offset, a, a_feature),
        Contact(b_touches, on_leg_face, normal, offset, b, b_feature),
    )


@jit
def joined(earlier: Foot, foot: Foot) -> Foot:
    """A leg's contacts with two segments: if it touches both, the deepest of each."""
    if earlier[0].active & foot[0].active:
        return earlier[0], foot[0]
    return earlier if earlier[0].active else foot
