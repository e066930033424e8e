"""A task's functions, joined into a reset of one lane and a step of all of them."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numba
import numpy as np
from gymnasium.spaces import Box, flatdim
from numba.extending import is_jitted

from evosearch.core.arrays import Integers
from evosearch.dynamics.diagnosis import COMPILE_ERRORS, diagnose
from evosearch.dynamics.draws import draw, episode_key
from evosearch.dynamics.task import Task, Vector
from evosearch.errors import UserError
from evosearch.jit.cache import compile_cached, fingerprint
from evosearch.jit.functions import Jitted, jit, jit_with, unchecked
from evosearch.jit.lockstep import episodes_of
from evosearch.jit.simd import LANES, each_lane, kept_if, lane_array
from evosearch.jit.vectors import FAULT, SPILL, VectorType, view_of

# Rows of the scratch array, before the task's vectors.
LIVE, IRREGULAR, TERMINATED, REWARD, _FIRST_VECTOR = range(SPILL + 1, SPILL + 6)
# Rows of the clock array.
KEY, STEPS = range(2)
NO_LEGAL_ACTION = 100
"""A code in the FAULT row, beyond those of the vectors."""
_WRITABLE = "state", "observation", "mask"
_ARGUMENTS = {
    "reset": ("state", "reset's draws", "parameters"),
    "observe": ("state", "observation"),
    "step": ("state", "action", "step's draws", "parameters"),
    "prepare": ("state", "action", "step's draws", "parameters"),
    "resolve": ("state", "parameters"),
    "mask": ("state", "mask", "parameters"),
}
# Inlined by Numba, since LLVM optimises the whole task again for each function around it.
_pasted = jit_with(inline="always", boundscheck=False)


class Lanes:
    """For kernels: `start(scratch, clock, lane, seed)` and `advance(scratch, clock, all_live)`.

    The caller fills the action's rows before `advance`, and reads the observation's and the
    mask's after either. If `start` leaves STEPS at -1, the reset ends with the next `advance`,
    which the other lanes share. Until then the observation is zero, and so is that step's reward.
    A GPU thread has `one_lane`: its arrays have a single column.
    """

    def __init__(self, task: Task, *, one_lane: bool = False) -> None:
        self.task, self._count = task, 1 if one_lane else LANES
        space = task.action_space
        sizes = {
            "state": task.state_size,
            "observation": flatdim(task.observation_space),
            "mask": flatdim(space) if task.mask else 0,
            "action": math.prod(space.shape or ()),
            "reset's draws": task.reset_draws,
            "step's draws": task.step_draws,
            "parameters": len(task.parameters),
        }
        edges = pairwise(accumulate(sizes.values(), initial=_FIRST_VECTOR))
        self.rows = {name: range(*edge) for name, edge in zip(sizes, edges, strict=True)}
        self._functions = {name: _jitted(getattr(task, name) or _nothing) for name in _ARGUMENTS}
        # A type's name goes into the symbols of the functions that take it. The hash keeps two
        # tasks' functions of one name apart when both are loaded from disk.
        owner, dtype = fingerprint(*self._functions.values())[:8], numba.from_dtype(task.dtype)
        self._vectors = {
            name: VectorType(f"{name} #{owner}", dtype, rows, self._count, code, name in _WRITABLE)
            for code, (name, rows) in enumerate(self.rows.items(), 1)
        }
        self.start, self.advance = self._join()

    def new_arrays(self) -> tuple[Vector, Integers]:
        """The scratch and the clock."""
        parameters = self.rows["parameters"]
        scratch = lane_array(parameters.stop, self.task.dtype)
        scratch[parameters] = np.reshape(self.task.parameters, (-1, 1))
        return scratch, lane_array(2, np.int64)

    def compile(self, kernel: Callable[..., Any], *argument_types: Any) -> Callable[..., Any]:
        """Compile a kernel whose arguments are the scratch, the clock and these."""
        arrays = map(numba.typeof, self.new_arrays())
        with self.explaining():
            return partial(self._run, compile_cached(kernel, *arrays, *argument_types))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns a kernel's failure to compile into an error about the task's own functions."""
        try:
            yield
        except COMPILE_ERRORS as error:
            calls = {
                name: (self._functions[name], tuple(self._vectors[vector] for vector in vectors))
                for name, vectors in _ARGUMENTS.items()
            }
            raise UserError(diagnose(error, calls)) from error

    def fault(self, code: int) -> UserError:
        """The error that a code in the FAULT row stands for."""
        if code == NO_LEGAL_ACTION:
            return UserError(
                "The task's mask leaves no legal action. End the episode there, or allow an action "
                "that does nothing."
            )
        name, rows = list(self.rows.items())[code - 1]
        return UserError(f"The task indexed {name} out of range: its length is {len(rows)}.")

    def _run(self, kernel: Callable[..., None], scratch: Vector, *arguments: Any) -> None:
        try:
            kernel(scratch, *arguments)
        except IndexError as error:
            raise UserError("The task indexed an array of its own out of range.") from error
        if np.count_nonzero(scratch[FAULT]):
            code = int(scratch[FAULT].max())
            scratch[FAULT] = 0
            raise self.fault(code)

    def _join(self) -> tuple[Callable[..., None], Callable[..., None]]:
        task, rows, is_split = self.task, self.rows, self.task.prepare is not None
        reset, observe, step, prepare, resolve, mask = self._functions.values()
        state, observation, legal, action, reset_draws, step_draws, parameters = map(
            view_of, self._vectors.values()
        )
        cleared = rows["state"].start, rows["observation"].stop
        reset_row, reset_count = rows["reset's draws"].start, task.reset_draws
        step_row, step_count = rows["step's draws"].start, task.step_draws
        together, in_lockstep = _jitted(task.advance or _nothing), task.advance is not None
        episodes = episodes_of(self._vectors["state"])
        acting = rows["action"].start, rows["action"].stop
        count, across = self._count, each_lane if self._count == LANES else _only_lane
        is_masked, masked = task.mask is not None, (rows["mask"].start, rows["mask"].stop)
        if not isinstance(task.observation_space, Box):
            observe = _on_zeros(observe)

        @unchecked
        def mask_lane(lane: int, scratch: Vector) -> None:
            for row in range(masked[0], masked[1]):
                scratch[row, lane] = 1
            mask(state(scratch, lane), legal(scratch, lane), parameters(scratch, lane))

        @_pasted
        def start(scratch: Vector, clock: Integers, lane: int, seed: int) -> None:
            clock[KEY, lane], clock[STEPS, lane] = episode_key(seed), -1 if in_lockstep else 0
            scratch[LIVE, lane] = 1
            for row in range(cleared[0], cleared[1]):  # Nothing may leak in from the last episode.
                scratch[row, lane] = 0
            for slot in range(reset_count):
                scratch[reset_row + slot, lane] = draw(clock[KEY, lane], 0, slot)
            reset(state(scratch, lane), reset_draws(scratch, lane), parameters(scratch, lane))
            if not in_lockstep:
                observe(state(scratch, lane), observation(scratch, lane))
            if is_masked:
                mask_lane(lane, scratch)

        @unchecked
        def inputs(scratch: Vector, lane: int) -> tuple[Vector, Vector, Vector, Vector]:
            return (
                state(scratch, lane),
                action(scratch, lane),
                step_draws(scratch, lane),
                parameters(scratch, lane),
            )

        @unchecked
        def step_lane(lane: int, scratch: Vector, all_live: bool) -> None:
            if all_live or scratch[LIVE, lane]:
                scratch[REWARD, lane], scratch[TERMINATED, lane] = step(*inputs(scratch, lane))
                observe(state(scratch, lane), observation(scratch, lane))
                if is_masked:
                    mask_lane(lane, scratch)

        @unchecked
        def prepare_lane(lane: int, scratch: Vector) -> None:
            if scratch[LIVE, lane]:
                scratch[IRREGULAR, lane] = prepare(*inputs(scratch, lane))

        @unchecked
        def begin_step(lane: int, scratch: Vector, clock: Integers) -> None:
            for row in range(acting[0], acting[1]):
                scratch[row, lane] = kept_if(clock[STEPS, lane] > 0, scratch[row, lane])
            prepare(*inputs(scratch, lane))

        @_pasted
        def move_together(scratch: Vector, clock: Integers, all_live: bool) -> None:
            across(begin_step, scratch, clock)
            live = 0
            for lane in range(count):
                live |= (scratch[LIVE, lane] != 0) << lane
            together(episodes(scratch, live))
            across(step_lane, scratch, np.True_)
            across(_end_step, scratch, clock)

        @_pasted
        def move_apart(scratch: Vector, clock: Integers, all_live: bool) -> None:
            if is_split:
                across(prepare_lane, scratch)
                for lane in range(count):
                    if scratch[LIVE, lane] and scratch[IRREGULAR, lane]:
                        resolve(state(scratch, lane), parameters(scratch, lane))
            # Two copies of the loop, since what a masked store wrote is slow to read back.
            if all_live:
                across(step_lane, scratch, np.True_)
            else:
                across(step_lane, scratch, np.False_)

        move = move_together if in_lockstep else move_apart

        @_pasted
        def advance(scratch: Vector, clock: Integers, all_live: bool) -> None:
            across(_tick, clock)
            for slot in range(step_count):
                across(_draw_lane, scratch, clock, step_row + slot, slot)
            move(scratch, clock, all_live)

        return start, advance


def _jitted(function: Any) -> Any:
    return function if isinstance(function, Jitted) or is_jitted(function) else jit(function)


def _on_zeros(observe: Callable[..., None]) -> Callable[..., None]:
    """A one-hot part then takes one write."""

    @unchecked
    def clear_and_observe(state: Vector, observation: Vector) -> None:
        for i in range(len(observation)):
            observation[i] = 0
        observe(state, observation)

    return clear_and_observe


def _nothing(*_: Vector) -> bool:
    return False


@unchecked
def _only_lane(body: Callable[..., None], *arguments: Any) -> None:
    body(np.intp(0), *arguments)


@unchecked
def _tick(lane: int, clock: Integers) -> None:
    clock[STEPS, lane] += 1


@unchecked
def _draw_lane(lane: int, scratch: Vector, clock: Integers, row: int, slot: int) -> None:
    scratch[row, lane] = draw(clock[KEY, lane], clock[STEPS, lane], slot)


@unchecked
def _end_step(lane: int, scratch: Vector, clock: Integers) -> None:
    """The step that ends a reset earns nothing, and cannot end the episode."""
    scratch[REWARD, lane] = kept_if(clock[STEPS, lane] > 0, scratch[REWARD, lane])
    scratch[TERMINATED, lane] = kept_if(clock[STEPS, lane] > 0, scratch[TERMINATED, lane])
