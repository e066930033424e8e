"""Where the bodies touch the ground, by Box2D's rules for an edge and a polygon."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import HULL_CENTRE, LEG_HALF_HEIGHT, LEG_HALF_WIDTH
from evosearch.dynamics.lunar_lander.terrain import Ground, Segment
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, clip, jit
from evosearch.dynamics.rigid.body import PIXEL, Body
from evosearch.dynamics.rigid.contact import FACE_MARGIN, FACE_RATIO, TOUCHING, Contact
from evosearch.dynamics.rigid.plane import (
    NOTHING,
    Point,
    along,
    dot,
    perpendicular,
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


@jit
def _edge(segment: Segment, body: Body) -> Edge:
    back, start = rotation(body.angle).conjugate(), segment.start - body.centre
    normal = segment.up if dot(segment.up, start) < ZERO else -segment.up
    return Edge(back * start, back * (start + segment.span), back * normal)


@jit
def _beyond(edge: Edge, normal: Point, corner: Point) -> Number:
    """How far the whole edge lies outside a face through `corner`."""
    return min(dot(normal, edge.start), dot(normal, edge.end)) - dot(normal, corner)


@jit
def _nearest(a: Number, b: Number) -> Number:
    """How far the range between `a` and `b` is from zero: negative if it holds zero."""
    return max(min(a, b), -max(a, b))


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
    return max(ground, side, end)


@jit
def _hull_gap(edge: Edge) -> Number:
    down = complex(abs(edge.normal.real), -edge.normal.imag)
    reach = max(dot(down, HULL_BOTTOM), dot(down, HULL_WAIST), dot(down, HULL_TOP))
    return max(
        -dot(edge.normal, edge.start) - reach,
        _nearest(edge.start.real, edge.end.real) - HULL_WAIST.real,
        HULL_BOTTOM.imag - max(edge.start.imag, edge.end.imag),
        min(edge.start.imag, edge.end.imag) - HULL_TOP.imag,
        _beyond(edge, HULL_SHOULDER_NORMAL, HULL_WAIST),
        _beyond(edge, -HULL_SHOULDER_NORMAL.conjugate(), -HULL_WAIST.conjugate()),
    )


@jit
def hull_gap(ground: Ground, hull: Body) -> Number:
    return min(_hull_gap(_edge(ground[0], hull)), _hull_gap(_edge(ground[1], hull)))


@jit
def _trim(a: Point, b: Point, axis: Point, low: Number, high: Number) -> tuple[bool, Point, Point]:
    """Whether any of the line from `a` to `b` is between two bounds, and the ends of that part."""
    at_a, at_b = dot(axis, a), dot(axis, b)
    slope = scale(b - a, ONE / (at_b - at_a))
    return (
        (max(at_a, at_b) >= low) & (min(at_a, at_b) <= high),
        along(a, slope, clip(at_a, low, high) - at_a),
        along(b, slope, clip(at_b, low, high) - at_b),
    )


@jit
def _touch_segment(segment: Segment, leg: Body) -> Foot:
    """Take the face with the widest gap, and trim the line that faces it to its width."""
    edge = _edge(segment, leg)
    ground_gap, side_gap, end_gap = _leg_gaps(edge)
    if max(ground_gap, side_gap, end_gap) > TOUCHING:
        apart = Contact(False, False, NOTHING, ZERO, NOTHING, ZERO)
        return apart, apart
    on_leg_face = max(side_gap, end_gap) > FACE_RATIO * ground_gap + FACE_MARGIN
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
        low, high = min(at_start, at_end), max(at_start, at_end)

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
        a, b = leg.centre + turn * a, leg.centre + turn * b
    else:
        normal = turn * normal
        offset += dot(normal, leg.centre)
    return (
        Contact(a_touches, on_leg_face, normal, offset, a, a_feature),
        Contact(b_touches, on_leg_face, normal, offset, b, b_feature),
    )


@jit
def touch(ground: Ground, leg: Body) -> tuple[Foot, Number]:
    """A leg's contacts (on two segments, the deepest of each), and the set of those segments."""
    on_left, on_right = _touch_segment(ground[0], leg), _touch_segment(ground[1], leg)
    segments = np.int32(on_left[0].active * ground[0].bit + on_right[0].active * ground[1].bit)
    if on_left[0].active & on_right[0].active:
        return (on_left[0], on_right[0]), segments
    return on_left if on_left[0].active else on_right, segments
