"""An MLP's forward pass, for any sizes without recompiling.

`neurons` holds every layer's values, one layer after another, the inputs first.
"""

from typing import Any

import numpy as np
from numba import types

from evosearch.core.arrays import Floats, Integers
from evosearch.dynamics.maths import ZERO, Number, clip, tanh
from evosearch.jit.functions import jit_with, unchecked
from evosearch.jit.simd import each_lane, fma_rows, load_row, store_row
from evosearch.policies.actions import box_rule


def read_only(dtype: Any, dimensions: int = 1) -> Any:
    """The Numba type of a contiguous array that is only read. A writable one passes too."""
    return types.Array(dtype, dimensions, "C", readonly=True)


@unchecked
def _where(condition: bool, x: Number, y: Number) -> Number:
    return x if condition else y


box_action = unchecked(box_rule(_where, clip))


@unchecked
def _relu(x: Number) -> Number:
    return ZERO if x < ZERO else x


@jit_with(inline="always")  # Numba's inlining gives the CPU shorter code than LLVM's does.
def activate(x: Number, relu: bool) -> Number:
    return _relu(x) if relu else tanh(x)


@unchecked
def _activate_lane(lane: int, neurons: Floats, row: int, relu: bool) -> None:
    x = neurons[np.uintp(row), lane]
    neurons[np.uintp(row), lane] = activate(x, relu)


@unchecked
def forward_lanes(weights: Floats, sizes: Integers, relu: bool, neurons: Floats) -> None:
    """One network in each lane: both arrays are (rows, LANES)."""
    weight, source = 0, 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        bias, target = weight + inputs * outputs, source + inputs
        in_fours = outputs & ~3
        # Four sums at once share each load of an input, and hide the latency of an addition.
        for out in range(0, in_fours, 4):
            a, b = load_row(weights, bias + out), load_row(weights, bias + out + 1)
            c, d = load_row(weights, bias + out + 2), load_row(weights, bias + out + 3)
            for i in range(inputs):
                x, row = load_row(neurons, source + i), weight + out * inputs + i
                a = fma_rows(load_row(weights, row), x, a)
                b = fma_rows(load_row(weights, row + inputs), x, b)
                c = fma_rows(load_row(weights, row + 2 * inputs), x, c)
                d = fma_rows(load_row(weights, row + 3 * inputs), x, d)
            store_row(neurons, target + out, a)
            store_row(neurons, target + out + 1, b)
            store_row(neurons, target + out + 2, c)
            store_row(neurons, target + out + 3, d)
        for out in range(in_fours, outputs):
            a = load_row(weights, bias + out)
            for i in range(inputs):
                x = load_row(neurons, source + i)
                a = fma_rows(load_row(weights, weight + out * inputs + i), x, a)
            store_row(neurons, target + out, a)
        if layer < len(sizes) - 1:
            for row in range(target, target + outputs):
                each_lane(_activate_lane, neurons, row, relu)
        weight, source = bias + outputs, target


@jit_with(fastmath={"reassoc", "contract"}, boundscheck=False)
def _dot(a: Floats, a_start: int, b: Floats, b_start: int, length: int) -> Number:
    total = ZERO
    for i in range(length):  # An unsigned index needs no test for counting from the end.
        total += a[np.uintp(a_start + i)] * b[np.uintp(b_start + i)]
    return total


@unchecked
def forward_one(weights: Floats, sizes: Integers, relu: bool, neurons: Floats) -> None:
    """One network, vectorised along each neuron's inputs: both arrays are flat."""
    weight, source = 0, 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        bias, target = weight + inputs * outputs, source + inputs
        for out in range(outputs):
            total = _dot(weights, weight + out * inputs, neurons, source, inputs)
            neurons[target + out] = weights[bias + out] + total
        if layer < len(sizes) - 1:
            for out in range(outputs):
                x = neurons[np.uintp(target + out)]
                neurons[np.uintp(target + out)] = activate(x, relu)
        weight, source = bias + outputs, target
