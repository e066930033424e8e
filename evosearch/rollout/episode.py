"""What every compiled driver does around the network and the task, for the episode in one lane."""

from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Box, Discrete

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.dynamics.lanes import LIVE, NO_LEGAL_ACTION, REWARD, STEPS, TERMINATED, Lanes
from evosearch.dynamics.task import Task, Vector
from evosearch.jit.functions import unchecked
from evosearch.jit.vectors import FAULT
from evosearch.policies.actions import box_ranges
from evosearch.policies.masks import LOWEST_SCORE, choice_groups
from evosearch.policies.mlp import Mlp
from evosearch.policies.normaliser import Moments
from evosearch.rollout.mlp_kernel import box_action
from evosearch.rollout.request import Outcome, Request

# The rows of `tallies` and columns of `results`. After the task's metrics come the moments: all the
# sums, then all the squares.
RETURN, LENGTH, METRICS = range(3)


def first_moment(task: Task) -> int:
    return METRICS + len(task.metrics)


def check_shapes(request: Request, mlp: Mlp) -> None:
    """The kernels do not check their indices, so a wrong shape would read other memory."""
    members, normaliser = request.members, request.normaliser
    if (
        request.weights.shape[1:] != (mlp.size,)
        or members.shape != request.seeds.shape
        or not normaliser.mean.shape == normaliser.scale.shape == (mlp.sizes[0],)
    ):
        raise ValueError("The request's arrays do not fit the network or each other.")


def outcome_of(request: Request, results: Doubles, task: Task) -> Outcome:
    lengths, moments = results[:, LENGTH].astype(np.int64), None
    if request.measure:  # The sum is in the episodes' order, whichever thread played them.
        total, squares = results[:, first_moment(task) :].sum(axis=0).reshape(2, -1)
        moments = Moments(float(lengths.sum()), total, squares)
    names = list(task.metrics)
    metrics = {name: results[:, METRICS + names.index(name)].copy() for name in request.metrics}
    return Outcome(results[:, RETURN].copy(), lengths, moments, metrics)


def sensors(lanes: Lanes) -> tuple[Callable[..., None], Callable[..., None]]:
    """Compiled functions that give observation `i` to the network, and add it to the moments."""
    first, observations = lanes.rows["observation"].start, len(lanes.rows["observation"])
    moments = first_moment(lanes.task)

    @unchecked
    def normalise_lane(
        lane: int, scratch: Vector, neurons: Floats, i: int, mean: float, scale: float
    ) -> None:
        neurons[i, lane] = (np.float32(scratch[first + i, lane]) - mean) * scale

    @unchecked
    def measure_lane(lane: int, scratch: Vector, tallies: Doubles, i: int) -> None:
        x = np.float64(scratch[first + i, lane])
        tallies[moments + i, lane] += x
        tallies[moments + observations + i, lane] += x * x

    return normalise_lane, measure_lane


def reporter(lanes: Lanes) -> Callable[..., None]:
    """A compiled function that copies the task's metrics from a lane's state to its tallies."""
    rows = np.array([lanes.rows["state"][i] for i in lanes.task.metrics.values()], np.int64)
    count = len(rows)

    @unchecked
    def report_lane(lane: int, scratch: Vector, tallies: Doubles) -> None:
        for i in range(count):
            tallies[METRICS + i, lane] = scratch[rows[i], lane]

    return report_lane


def actor(lanes: Lanes) -> Callable[..., None]:
    """A compiled function that turns a lane's outputs into a legal action, as `Decoder` does."""
    space, first = lanes.task.action_space, lanes.rows["action"].start
    if isinstance(space, Discrete) and not lanes.task.mask:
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
    if not isinstance(space, Box):
        return _chooser(lanes)

    middle, half_range, low, high = box_ranges(space)
    count, is_integer = len(low), space.low.dtype.kind != "f"

    @unchecked
    def stretch(lane: int, scratch: Vector, neurons: Floats) -> None:
        for i in range(count):
            output = neurons[np.uintp(len(neurons) - count + i), lane]
            action = box_action(output, middle[i], half_range[i], low[i], high[i])
            scratch[first + i, lane] = np.rint(action) if is_integer else action

    return stretch


def _chooser(lanes: Lanes) -> Callable[..., None]:
    """For several choices, or under a mask."""
    groups = np.array(choice_groups(lanes.task.action_space), np.int64)
    first, legal = lanes.rows["action"].start, lanes.rows["mask"].start
    count, scores, is_masked = len(groups), int(groups[-1, 1]), lanes.task.mask is not None

    @unchecked
    def choose(lane: int, scratch: Vector, neurons: Floats) -> None:
        outputs = np.uintp(len(neurons) - scores)
        for group in range(count):
            start, lowest = groups[group, 0], groups[group, 2]
            best, highest = np.float32(lowest), np.float32(-np.inf)
            for i in range(start, groups[group, 1]):
                output = neurons[outputs + np.uintp(i), lane]
                output = output if output > LOWEST_SCORE else LOWEST_SCORE
                if is_masked:
                    output = output if scratch[np.uintp(legal + i), lane] else np.float32(-np.inf)
                if output > highest:
                    best, highest = np.float32(lowest + i - start), output
            scratch[first + group, lane] = best
            if (highest < LOWEST_SCORE) & (scratch[LIVE, lane] != 0):
                scratch[FAULT, lane] = NO_LEGAL_ACTION

    return choose


@unchecked
def tally_lane(
    lane: int, scratch: Vector, clock: Integers, tallies: Doubles, max_steps: int
) -> None:
    tallies[RETURN, lane] += scratch[REWARD, lane]
    ended = (scratch[TERMINATED, lane] != 0) | (clock[STEPS, lane] >= max_steps)
    scratch[TERMINATED, lane] = ended & (scratch[LIVE, lane] != 0)
