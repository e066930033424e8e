"""The decorator for task functions, and float32 maths that stays in SIMD lanes.

A call to libm is made one lane at a time. These have no branches or calls, and NaN stays NaN.
Numba widens `float32 * 0.5` to float64, which halves the speed: make constants `np.float32`.
"""

from typing import Any

import numpy as np

from evosearch.jit.functions import jit as jit
from evosearch.jit.functions import jit_with

Number = Any
"""A scalar inside a compiled function, where Numba infers the types."""


ZERO, HALF, ONE, TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
PI = np.float32(np.pi)
_PI_REMAINDER = np.float32(np.pi - float(PI))
_INVERSE_PI = np.float32(1 / np.pi)

# Minimax fits, as polynomials in x squared, highest power first.
_SIN = tuple(np.array([2.6051775e-6, -1.9809345e-4, 8.333063e-3, -0.1666666, 1], np.float32))
_COS = tuple(np.array([-2.6071297e-7, 2.4761572e-5, -1.3888398e-3, 0.04166664, -0.5], np.float32))
_TANH_TOP = tuple(np.array([1.3419683e-8, 2.0661162e-5, 3.49899e-3, 0.13383976, 1], np.float32))
_TANH_BOTTOM = tuple(np.array([7.8046725e-7, 3.2910286e-4, 0.025890183, 0.46717298, 1], np.float32))
_TANH_SATURATES = np.float32(9)


@jit_with(fastmath={"contract"})
def fma(a: Number, b: Number, c: Number) -> Number:
    """`a * b + c`, in one instruction where the processor has it."""
    return a * b + c


@jit
def clip(x: Number, low: Number, high: Number) -> Number:
    x = low if x < low else x
    return high if x > high else x


@jit
def least(a: Number, b: Number) -> Number:
    """One instruction, where `min` takes three to deal with NaN."""
    return a if a < b else b


@jit
def most(a: Number, b: Number) -> Number:
    return a if a > b else b


@jit
def _quartic(x: Number, c: tuple[Number, ...]) -> Number:
    return fma(fma(fma(fma(c[0], x, c[1]), x, c[2]), x, c[3]), x, c[4])


@jit
def sincos(angle: Number) -> tuple[Number, Number]:
    """Sine and cosine in float32, to 2e-7. A result that is not used costs nothing."""
    x = np.float32(angle)
    half_turns = np.floor(fma(x, _INVERSE_PI, HALF))
    x = fma(-half_turns, _PI_REMAINDER, fma(-half_turns, PI, x))
    is_odd = np.floor(half_turns * HALF) != half_turns * HALF
    square = x * x
    sine, cosine = x * _quartic(square, _SIN), fma(square, _quartic(square, _COS), ONE)
    return -sine if is_odd else sine, -cosine if is_odd else cosine


@jit
def wrap_angle(angle: Number) -> Number:
    """The same direction, between -pi and pi."""
    return fma(-np.floor(fma(angle, HALF * _INVERSE_PI, HALF)), TWO * PI, angle)


@jit
def tanh(value: Number) -> Number:
    """In float32, to 4e-7."""
    x = clip(np.float32(value), -_TANH_SATURATES, _TANH_SATURATES)
    square = x * x
    return x * _quartic(square, _TANH_TOP) / _quartic(square, _TANH_BOTTOM)


@jit
def uniform(draw: Number, low: Number, high: Number) -> Number:
    """Stretch a draw from [0, 1) over [low, high)."""
    return low + (high - low) * draw
