"""A task's functions, joined into a reset of one lane and a step of all of them."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numba
import numpy as np
from gymnasium.spaces import Box, flatdim
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from evosearch.arrays import Integers
from evosearch.dynamics.cache import compile_cached, fingerprint
from evosearch.dynamics.draws import draw, episode_key
from evosearch.dynamics.maths import jit
from evosearch.dynamics.simd import LANES, each_lane, lane_array
from evosearch.dynamics.task import Task, Vector
from evosearch.dynamics.vectors import FAULT, SPILL, vector_of
from evosearch.errors import UserError

# Rows of the scratch array, before the task's vectors.
LIVE, IRREGULAR, TERMINATED, REWARD, _FIRST_VECTOR = range(SPILL + 1, SPILL + 6)
# Rows of the clock array.
KEY, STEPS = range(2)
_WRITABLE = "state", "observation"


class Lanes:
    """`start(scratch, clock, lane, seed)` and `advance(scratch, clock)`, for kernels to inline.

    The caller fills the action's rows before `advance`, and reads the observation's after either.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        space = task.action_space
        sizes = {
            "state": task.state_size,
            "observation": flatdim(task.observation_space),
            "action": flatdim(space) if isinstance(space, Box) else 1,
            "reset's draws": task.reset_draws,
            "step's draws": task.step_draws,
            "parameters": len(task.parameters),
        }
        edges = pairwise(accumulate(sizes.values(), initial=_FIRST_VECTOR))
        self.rows = {name: range(*edge) for name, edge in zip(sizes, edges, strict=True)}
        self.start, self.advance = _join(task, self.rows)

    def new_arrays(self) -> tuple[Vector, Integers]:
        """The scratch and the clock."""
        parameters = self.rows["parameters"]
        scratch = lane_array(parameters.stop, self.task.dtype)
        scratch[parameters] = np.reshape(self.task.parameters, (-1, 1))
        return scratch, lane_array(2, np.int64)

    def compile(self, kernel: Callable[..., Any], *argument_types: Any) -> Callable[..., Any]:
        """Compile a kernel whose arguments are the scratch, the clock and these."""
        arrays = map(numba.typeof, self.new_arrays())
        try:
            return compile_cached(kernel, *arrays, *argument_types)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise UserError(f"The task does not compile. Numba says:\n{_gist(error)}") from error

    def check_indices(self, scratch: Vector) -> None:
        if not (fault := scratch[FAULT].max()):
            return
        name, rows = list(self.rows.items())[int(fault) - 1]
        scratch[FAULT] = 0
        raise UserError(f"The task indexed {name} out of range: its length is {len(rows)}.")


def _gist(error: Exception) -> str:
    """The innermost cause and its line, without the calls that led there."""
    return str(error)


def _join(task: Task, rows: dict[str, range]) -> tuple[Callable[..., None], Callable[..., None]]:
    is_split = task.prepare is not None
    reset, observe, step, prepare, resolve = (
        function if is_jitted(function) else jit(function or _nothing)
        for function in (task.reset, task.observe, task.step, task.prepare, task.resolve)
    )
    # A type's name goes into the symbols of the functions that take it. This keeps two tasks'
    # functions of one name apart when both are loaded from disk.
    owner = fingerprint(reset, observe, step, prepare, resolve)[:8]
    state, observation, action, reset_draws, step_draws, parameters = (
        vector_of(f"{name} of task {owner}", span, code, writable=name in _WRITABLE)
        for code, (name, span) in enumerate(rows.items(), 1)
    )
    cleared = rows["state"].start, rows["observation"].stop
    reset_row, reset_count = rows["reset's draws"].start, task.reset_draws
    step_row, step_count = rows["step's draws"].start, task.step_draws

    @jit
    def start(scratch: Vector, clock: Integers, lane: int, seed: int) -> None:
        clock[KEY, lane], clock[STEPS, lane] = episode_key(seed), 0
        scratch[LIVE, lane] = 1
        for row in range(cleared[0], cleared[1]):  # Nothing may leak in from the last episode.
            scratch[row, lane] = 0
        for slot in range(reset_count):
            scratch[reset_row + slot, lane] = draw(clock[KEY, lane], 0, slot)
        reset(state(scratch, lane), reset_draws(scratch, lane), parameters(scratch, lane))
        observe(state(scratch, lane), observation(scratch, lane))

    @jit
    def inputs(scratch: Vector, lane: int) -> tuple[Vector, Vector, Vector, Vector]:
        return (
            state(scratch, lane),
            action(scratch, lane),
            step_draws(scratch, lane),
            parameters(scratch, lane),
        )

    @jit
    def step_lane(lane: int, scratch: Vector) -> None:
        if scratch[LIVE, lane]:
            scratch[REWARD, lane], scratch[TERMINATED, lane] = step(*inputs(scratch, lane))
            observe(state(scratch, lane), observation(scratch, lane))

    @jit
    def prepare_lane(lane: int, scratch: Vector) -> None:
        if scratch[LIVE, lane]:
            scratch[IRREGULAR, lane] = prepare(*inputs(scratch, lane))

    @jit
    def advance(scratch: Vector, clock: Integers) -> None:
        each_lane(_tick, clock)
        for slot in range(step_count):
            each_lane(_draw_lane, scratch, clock, step_row + slot, slot)
        if is_split:
            each_lane(prepare_lane, scratch)
            for lane in range(LANES):
                if scratch[LIVE, lane] and scratch[IRREGULAR, lane]:
                    resolve(state(scratch, lane), parameters(scratch, lane))
        each_lane(step_lane, scratch)

    return start, advance


def _nothing(*_: Vector) -> bool:
    return False


@jit
def _tick(lane: int, clock: Integers) -> None:
    clock[STEPS, lane] += 1


@jit
def _draw_lane(lane: int, scratch: Vector, clock: Integers, row: int, slot: int) -> None:
    scratch[row, lane] = draw(clock[KEY, lane], clock[STEPS, lane], slot)
