"""Whole episodes, policy and physics, in one compiled loop.

Each SIMD lane plays one episode and then takes the next that no lane or thread has taken.
"""

from collections.abc import Callable

from numba import types

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.dynamics.lanes import LIVE, STEPS, TERMINATED, Lanes
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import unchecked
from evosearch.jit.simd import LANES, any_lane, each_lane, take_ticket
from evosearch.rollout.episode import LENGTH, actor, first_moment, reporter, sensors, tally_lane
from evosearch.rollout.mlp_kernel import forward_lanes, forward_one, read_only

# Rows of `playing`.
_EPISODE, _MEMBER = range(2)


def build_kernel(lanes: Lanes) -> Callable[..., None]:
    start, advance = lanes.start, lanes.advance
    observations = len(lanes.rows["observation"])
    (normalise_lane, measure_lane), act_lane = sensors(lanes), actor(lanes)
    moments, has_metrics = first_moment(lanes.task), bool(lanes.task.metrics)
    report_lane = reporter(lanes)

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
        is_narrow, measure = len(lane_weights) > 0, results.shape[1] > moments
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
            each_lane(tally_lane, scratch, clock, tallies, max_steps)
            if any_lane(scratch, TERMINATED):
                if has_metrics:
                    each_lane(report_lane, scratch, tallies)
                live -= _retire(scratch, clock, playing, tallies, results)

    floats, integers = read_only(types.float32), read_only(types.int64)
    matrix, doubles = types.float32[:, ::1], types.float64[:, ::1]
    workspace = types.int64[:, ::1], doubles, matrix, matrix, types.float32[::1]
    network = integers, types.boolean, types.int64
    request = read_only(types.float32, 2), integers, integers, floats, floats, types.int64
    return lanes.compile(play, *workspace, *network, *request, types.int64[::1], doubles)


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
