"""Whole episodes, policy and physics, in one compiled loop.

Each SIMD lane plays one episode and then takes the next that no lane or thread has taken.
"""

from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import types

from evosearch.arrays import Doubles, Floats, Integers
from evosearch.dynamics.lanes import LIVE, REWARD, STEPS, TERMINATED, Lanes
from evosearch.dynamics.maths import ZERO, clip, unchecked
from evosearch.dynamics.simd import LANES, any_lane, each_lane, take_ticket
from evosearch.dynamics.task import Vector
from evosearch.policies.actions import box_ranges
from evosearch.rollout.mlp_kernel import forward_lanes, forward_one, read_only

# Rows of `playing`.
_EPISODE, _MEMBER = range(2)
# Rows of `tallies`, and columns of `results`: then the observations' sums, then their squares'.
RETURN, LENGTH, MOMENTS = range(3)


def build_kernel(lanes: Lanes) -> Callable[..., None]:
    start, advance = lanes.start, lanes.advance
    first, observations = lanes.rows["observation"].start, len(lanes.rows["observation"])
    act_lane = _actor(lanes.task.action_space, lanes.rows["action"].start)

    @unchecked
    def normalise_lane(
        lane: int, scratch: Vector, neurons: Floats, i: int, mean: float, scale: float
    ) -> None:
        neurons[i, lane] = (np.float32(scratch[first + i, lane]) - mean) * scale

    @unchecked
    def measure_lane(lane: int, scratch: Vector, tallies: Doubles, i: int) -> None:
        x = np.float64(scratch[first + i, lane])
        tallies[MOMENTS + i, lane] += x
        tallies[MOMENTS + observations + i, lane] += x * x

    def play(
        scratch: Vector,
        clock: Integers,
        playing: Integers,
        tallies: Doubles,
        neurons: Floats,
        lane_weights: Floats,
        one_lane: Floats,
        sizes: Integers,
        relu: bool,
        lane_count: int,
        weights: Floats,
        members: Integers,
        seeds: Integers,
        mean: Floats,
        scale: Floats,
        max_steps: int,
        tickets: Integers,
        results: Doubles,
    ) -> None:
        is_narrow, measure = lane_count == LANES, results.shape[1] > MOMENTS
        for lane in range(LANES):
            scratch[LIVE, lane], playing[_MEMBER, lane] = 0, -1
        live, more = 0, True
        while True:
            for lane in range(lane_count if more and live < lane_count else 0):
                if scratch[LIVE, lane]:
                    continue
                episode = take_ticket(tickets)
                more = episode < len(seeds)
                if not more:
                    break
                member = members[episode]
                if not 0 <= member < len(weights):
                    raise ValueError("The request's members do not fit its weights.")
                if is_narrow and member != playing[_MEMBER, lane]:
                    for i in range(len(lane_weights)):
                        lane_weights[i, lane] = weights[member, i]
                playing[_EPISODE, lane], playing[_MEMBER, lane] = episode, member
                for i in range(results.shape[1]):
                    tallies[i, lane] = 0
                start(scratch, clock, lane, seeds[episode])
                live += 1
            if not live:
                return

            for i in range(observations):
                each_lane(normalise_lane, scratch, neurons, i, mean[i], scale[i])
                if measure:
                    each_lane(measure_lane, scratch, tallies, i)
            if is_narrow:
                forward_lanes(lane_weights, sizes, relu, neurons)
            else:
                _forward_in_turn(scratch, playing, weights, sizes, relu, neurons, one_lane)
            each_lane(act_lane, scratch, neurons)
            advance(scratch, clock, live == LANES)
            each_lane(_tally_lane, scratch, clock, tallies, max_steps)
            if any_lane(scratch, TERMINATED):
                live -= _retire(scratch, clock, playing, tallies, results)

    floats, integers = read_only(types.float32), read_only(types.int64)
    matrix, doubles = types.float32[:, ::1], types.float64[:, ::1]
    workspace = types.int64[:, ::1], doubles, matrix, matrix, types.float32[::1]
    network = integers, types.boolean, types.int64
    request = read_only(types.float32, 2), integers, integers, floats, floats, types.int64
    return lanes.compile(play, *workspace, *network, *request, types.int64[::1], doubles)


def _actor(space: Box | Discrete, first: int) -> Callable[..., None]:
    """A compiled function that turns a lane's outputs into a legal action, as `Decoder` does."""
    if isinstance(space, Discrete):
        choices, lowest = int(space.n), int(space.start)

        @unchecked
        def choose(lane: int, scratch: Vector, neurons: Floats) -> None:
            outputs = np.uintp(len(neurons) - choices)
            best, highest = np.float32(lowest), neurons[outputs, lane]
            for choice in range(1, choices):
                output = neurons[outputs + np.uintp(choice), lane]
                if output > highest:
                    best, highest = np.float32(lowest + choice), output
            scratch[first, lane] = best

        return choose

    middle, half_range, low, high = box_ranges(space)
    count, is_integer = len(low), space.low.dtype.kind != "f"

    @unchecked
    def stretch(lane: int, scratch: Vector, neurons: Floats) -> None:
        for i in range(count):
            output = neurons[np.uintp(len(neurons) - count + i), lane]
            output = ZERO if np.isnan(output) else output
            action = clip(middle[i] + half_range[i] * output, low[i], high[i])
            scratch[first + i, lane] = np.rint(action) if is_integer else action

    return stretch


@unchecked
def _forward_in_turn(
    scratch: Vector,
    playing: Integers,
    weights: Floats,
    sizes: Integers,
    relu: bool,
    neurons: Floats,
    one_lane: Floats,
) -> None:
    for lane in range(LANES):
        if scratch[LIVE, lane]:
            for i in range(sizes[0]):
                one_lane[i] = neurons[i, lane]
            forward_one(weights[playing[_MEMBER, lane]], sizes, relu, one_lane)
            for i in range(len(neurons) - sizes[-1], len(neurons)):
                neurons[i, lane] = one_lane[i]


@unchecked
def _tally_lane(
    lane: int, scratch: Vector, clock: Integers, tallies: Doubles, max_steps: int
) -> None:
    tallies[RETURN, lane] += scratch[REWARD, lane]
    ended = (scratch[TERMINATED, lane] != 0) | (clock[STEPS, lane] >= max_steps)
    scratch[TERMINATED, lane] = ended & (scratch[LIVE, lane] != 0)


@unchecked
def _retire(
    scratch: Vector, clock: Integers, playing: Integers, tallies: Doubles, results: Doubles
) -> int:
    """Free the lanes whose episodes have ended, and return their number."""
    ended = 0
    for lane in range(LANES):
        if scratch[TERMINATED, lane]:
            scratch[LIVE, lane], tallies[LENGTH, lane] = 0, clock[STEPS, lane]
            for i in range(results.shape[1]):
                results[playing[_EPISODE, lane], i] = tallies[i, lane]
            ended += 1
    return ended
