"""One whole episode, policy and physics, for one GPU thread.

Unlike the CPU's kernel it is compiled for one shape of network, which then fits in registers.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from evosearch.core.arrays import Doubles, Floats
from evosearch.dynamics.lanes import STEPS, TERMINATED, Lanes
from evosearch.dynamics.maths import fma
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import unchecked
from evosearch.jit.vectors import FAULT
from evosearch.rollout.cuda.intrinsics import column_maker, loops, row_reader
from evosearch.rollout.episode import (
    LENGTH,
    METRICS,
    RETURN,
    actor,
    first_moment,
    reporter,
    sensors,
    tally_lane,
)
from evosearch.rollout.mlp_kernel import activate

RAISED = 0
"""The length that an exception leaves. A negative one is minus the code of a fault."""
_WEIGHTS_ON_STACK = 512
_OTHER_BYTES_ON_STACK = 4096
"""CUDA reserves a stack for every thread that the GPU could hold: a gigabyte for this much."""


def build_kernel(
    lanes: Lanes, sizes: tuple[int, ...], relu: bool
) -> tuple[Callable[..., None], int]:
    """The plain function that plays an episode, and the bytes of `spare` that each one needs."""
    start, advance, act = lanes.start, lanes.advance, actor(lanes)
    observations, dtype = sizes[0], lanes.task.dtype
    weight_count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    moments, has_metrics, report = (
        first_moment(lanes.task),
        bool(lanes.task.metrics),
        reporter(lanes),
    )
    tally_count = moments + 2 * observations
    first_parameter, scratch_rows = lanes.rows["parameters"].start, lanes.rows["parameters"].stop
    is_narrow = weight_count <= _WEIGHTS_ON_STACK

    (new_scratch, new_neurons, new_tallies), spare_bytes = _private_memory(
        (dtype, scratch_rows), (np.float32, sum(sizes)), (np.float64, tally_count)
    )
    new_clock, new_weights = column_maker(np.int64, 2), column_maker(np.float32, weight_count)
    if not is_narrow:
        new_weights = column_maker(np.float32, weight_count, offset=0)
    weight_bytes = weight_count * np.float32().itemsize
    integer, double = row_reader(np.int64, 1), row_reader(np.float64, 1)
    weights_of, inputs_of = (row_reader(np.float32, n) for n in (weight_count, observations))
    parameters_of = row_reader(dtype, 1)

    normalise_lane, measure_lane = sensors(lanes)

    @unchecked
    def normalise(i: int, scratch: Vector, neurons: Floats, mean: Floats, scale: Floats) -> None:
        normalise_lane(0, scratch, neurons, i, mean[i], scale[i])

    @unchecked
    def measure(i: int, scratch: Vector, tallies: Doubles) -> None:
        measure_lane(0, scratch, tallies, i)

    load_weights = loops([(_load, weight_count if is_narrow else 0)], is_narrow)
    normalise_all = loops([(normalise, observations)], is_narrow)
    measure_all = loops([(measure, observations)], is_narrow)
    forward = loops(_layers(sizes, relu), is_narrow)

    def play(
        episode: int,
        # Addresses: of the task's parameters and all requests' weights,
        parameters: int,
        all_weights: int,
        # of a row for each episode,
        members: int,
        seeds: int,
        requests: int,
        # of a row for each request,
        means: int,
        scales: int,
        step_limits: int,
        measured: int,
        # and of what it writes.
        results: int,
        spare: int,
        columns: int,
    ) -> None:
        result = episode * columns
        double(results, result + LENGTH)[0] = RAISED
        request, member = integer(requests, episode)[0], integer(members, episode)[0]
        mean, scale = inputs_of(means, request), inputs_of(scales, request)
        max_steps, is_measured = integer(step_limits, request)[0], integer(measured, request)[0]

        own = spare + episode * spare_bytes
        scratch, neurons, tallies = new_scratch(own), new_neurons(own), new_tallies(own)
        clock, weights = new_clock(own), new_weights(all_weights + member * weight_bytes)
        load_weights(weights, weights_of(all_weights, member))
        for row in range(first_parameter):
            scratch[row, 0] = 0
        for row in range(first_parameter, scratch_rows):
            scratch[row, 0] = parameters_of(parameters, row - first_parameter)[0]
        for row in range(tally_count):
            tallies[row, 0] = 0

        start(scratch, clock, 0, integer(seeds, episode)[0])
        while not scratch[TERMINATED, 0]:
            normalise_all(scratch, neurons, mean, scale)
            if is_measured:
                measure_all(scratch, tallies)
            forward(weights, neurons)
            act(0, scratch, neurons)
            advance(scratch, clock, True)
            tally_lane(0, scratch, clock, tallies, max_steps)

        fault = scratch[FAULT, 0]
        double(results, result + RETURN)[0] = tallies[RETURN, 0]
        double(results, result + LENGTH)[0] = -fault if fault else clock[STEPS, 0]
        if has_metrics:
            report(0, scratch, tallies)
            for row in range(METRICS, moments):
                double(results, result + row)[0] = tallies[row, 0]
        if is_measured:
            for row in range(moments, tally_count):
                double(results, result + row)[0] = tallies[row, 0]

    return play, spare_bytes


def _private_memory(*columns: tuple[Any, int]) -> tuple[list[Callable[..., Any]], int]:
    """Makers of these (dtype, rows), and the bytes they take where the stack has no room."""
    offsets = np.cumsum([0, *(-(-dtype().itemsize * rows // 8) * 8 for dtype, rows in columns)])
    if offsets[-1] <= _OTHER_BYTES_ON_STACK:
        return [column_maker(*column) for column in columns], 0
    makers = [column_maker(*column, int(at)) for column, at in zip(columns, offsets, strict=False)]
    return makers, int(offsets[-1])


@unchecked
def _load(i: int, weights: Floats, source: Floats) -> None:
    weights[i, 0] = source[i]


def _layers(sizes: tuple[int, ...], relu: bool) -> list[tuple[Callable[..., None], int]]:
    """For each layer, a compiled function that computes one of its neurons, and their number."""

    def layer(weight: int, source: int, inputs: int, outputs: int, is_hidden: bool) -> Any:
        @unchecked
        def neuron(out: int, weights: Floats, neurons: Floats) -> None:
            total = weights[np.uintp(weight + inputs * outputs + out), 0]
            for i in range(inputs):  # In the order of the CPU's lanes, for the same rounding.
                factor = weights[np.uintp(weight + out * inputs + i), 0]
                total = fma(factor, neurons[source + i, 0], total)
            target = np.uintp(source + inputs + out)
            neurons[target, 0] = activate(total, relu) if is_hidden else total

        return neuron, outputs

    layers, weight, source = [], 0, 0
    for depth, (inputs, outputs) in enumerate(pairwise(sizes), 2):
        layers.append(layer(weight, source, inputs, outputs, depth < len(sizes)))
        weight, source = weight + (inputs + 1) * outputs, source + inputs
    return layers
