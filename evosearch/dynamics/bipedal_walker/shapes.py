"""Rectangles, which is what legs and boxes are. An edge of the terrain is one with no height."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, clip, fma, jit, least, most
from evosearch.dynamics.rigid.plane import (
    Point,
    along,
    cross,
    dot,
    length,
    perpendicular,
    product,
    scale,
)

FAR = np.float32(1e9)  # m


class Rectangle(NamedTuple):
    centre: Point
    axis: Point  # its rotation
    half: Point  # of its width and its height


class Face(NamedTuple):
    centre: Point
    normal: Point
    half_length: Number


@jit
def is_edge(shape: Rectangle) -> Number:
    return shape.half.imag == ZERO


@jit
def edge_between(start: Point, end: Point) -> Rectangle:
    half = scale(end - start, HALF)
    size = length(half)
    return Rectangle(start + half, scale(half, ONE / size), complex(size, ZERO))


@jit
def box_between(low: Point, high: Point) -> Rectangle:
    return Rectangle(scale(low + high, HALF), complex(ONE, ZERO), scale(high - low, HALF))


@jit
def reach(shape: Rectangle, direction: Point) -> Number:
    """How far it extends from its centre."""
    across, up = dot(shape.axis, direction), cross(shape.axis, direction)
    return fma(abs(across), shape.half.real, abs(up) * shape.half.imag)


@jit
def bounds(shape: Rectangle) -> tuple[Point, Point]:
    across, up = abs(shape.axis.real), abs(shape.axis.imag)
    half = complex(
        fma(across, shape.half.real, up * shape.half.imag),
        fma(up, shape.half.real, across * shape.half.imag),
    )
    return shape.centre - half, shape.centre + half


@jit
def union(a: tuple[Point, Point], b: tuple[Point, Point]) -> tuple[Point, Point]:
    return (
        complex(least(a[0].real, b[0].real), least(a[0].imag, b[0].imag)),
        complex(most(a[1].real, b[1].real), most(a[1].imag, b[1].imag)),
    )


@jit
def bounds_gap(a: tuple[Point, Point], b: tuple[Point, Point]) -> Number:
    before, after = b[0] - a[1], a[0] - b[1]
    return most(most(before.real, before.imag), most(after.real, after.imag))


@jit
def corner_towards(shape: Rectangle, direction: Point) -> Point:
    """In its own frame."""
    return complex(
        np.copysign(shape.half.real, dot(shape.axis, direction)),
        np.copysign(shape.half.imag, cross(shape.axis, direction)),
    )


@jit
def face_towards(shape: Rectangle, direction: Point) -> Face:
    across, up = dot(shape.axis, direction), cross(shape.axis, direction)
    if (abs(across) > abs(up)) & (not is_edge(shape)):
        normal, depth, half = (
            scale(shape.axis, np.copysign(ONE, across)),
            shape.half.real,
            shape.half.imag,
        )
    else:
        normal = scale(perpendicular(shape.axis), np.copysign(ONE, up))
        depth, half = shape.half.imag, shape.half.real
    return Face(along(shape.centre, normal, depth), normal, half)


@jit
def widest_gap(shape: Rectangle, other: Rectangle) -> tuple[Number, Point]:
    """Between one of its faces and the other shape, and that face's normal."""
    offset, up_axis = other.centre - shape.centre, perpendicular(shape.axis)
    across, up = dot(shape.axis, offset), dot(up_axis, offset)
    side_gap = abs(across) - shape.half.real - reach(other, shape.axis)
    top_gap = abs(up) - shape.half.imag - reach(other, up_axis)
    if (side_gap > top_gap) & (not is_edge(shape)):
        return side_gap, scale(shape.axis, np.copysign(ONE, across))
    return top_gap, scale(up_axis, np.copysign(ONE, up))


@jit
def _outside(shape: Rectangle, point: Point) -> Point:
    """From the shape's nearest point to this one, in the shape's frame."""
    x, y = point.real, point.imag
    width, height = shape.half.real, shape.half.imag
    return complex(x - clip(x, -width, width), y - clip(y, -height, height))


@jit
def _shorter(a: Point, b: Point) -> Point:
    return b if dot(b, b) < dot(a, a) else a


@jit
def to_nearest_corner(shape: Rectangle, other: Rectangle) -> Point:
    """The shortest way from the shape to a corner of the other, in the shape's frame."""
    back = shape.axis.conjugate()
    centre, axis = product(back, other.centre - shape.centre), product(back, other.axis)
    rising, falling = product(axis, other.half), product(axis, other.half.conjugate())
    return _shorter(
        _shorter(_outside(shape, centre + rising), _outside(shape, centre - rising)),
        _shorter(_outside(shape, centre + falling), _outside(shape, centre - falling)),
    )
