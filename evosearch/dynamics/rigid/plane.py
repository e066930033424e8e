"""Geometry in the plane. Points, directions and rotations are complex64 numbers."""

import numpy as np

from evosearch.dynamics.maths import ONE, Number, fma, jit, sincos
from evosearch.jit.functions import jit_with
from evosearch.jit.simd import square_root

Point = Number
NOTHING = np.complex64(0)


@jit
def scale(v: Point, factor: Number) -> Point:
    """`v * factor`, which Numba would compute as a full complex product."""
    return complex(v.real * factor, v.imag * factor)


@jit_with(forceinline=False)  # LLVM inlines it later, when it can no longer undo an `fma` nearby.
def product(a: Point, b: Point) -> Point:
    """`a * b`. Numba's own branches to rescue infinities, which keeps it out of SIMD lanes."""
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@jit
def along(start: Point, direction: Point, distance: Number) -> Point:
    return complex(
        fma(direction.real, distance, start.real), fma(direction.imag, distance, start.imag)
    )


@jit
def dot(a: Point, b: Point) -> Number:
    return fma(a.real, b.real, a.imag * b.imag)


@jit
def cross(a: Point, b: Point) -> Number:
    return fma(a.real, b.imag, -a.imag * b.real)


@jit
def perpendicular(v: Point) -> Point:
    """A quarter turn anticlockwise."""
    return complex(-v.imag, v.real)


@jit
def length(v: Point) -> Number:
    return square_root(dot(v, v))


@jit
def rotation(angle: Number) -> Point:
    """The `product` with this rotates, and that with its conjugate rotates back."""
    sine, cosine = sincos(angle)
    return complex(cosine, sine)


@jit
def solve_symmetric(xx: Number, xy: Number, yy: Number, v: Point) -> Point:
    """`v` divided by the matrix [[xx, xy], [xy, yy]]."""
    adjugate = complex(yy * v.real - xy * v.imag, xx * v.imag - xy * v.real)
    return scale(adjugate, ONE / (xx * yy - xy * xy))
