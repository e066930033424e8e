"""What the fidelity tests run a task on: the CPU, or with EVOSEARCH_TEST_BACKEND=cuda the GPU."""

import os
from dataclasses import replace
from itertools import accumulate

import numpy as np

from evosearch.dynamics.env import TaskEnv
from evosearch.dynamics.lanes import REWARD, STEPS, TERMINATED, Lanes
from evosearch.rollout.cpu.driver import CpuDriver
from evosearch.rollout.cuda.device import find_device
from evosearch.rollout.cuda.driver import CudaDriver
from evosearch.rollout.cuda.intrinsics import column_maker, row_reader

IS_CUDA = os.environ.get("EVOSEARCH_TEST_BACKEND") == "cuda"


def driver(task, mlp):
    return CudaDriver(task, mlp) if IS_CUDA else CpuDriver(task, mlp, 1)


def env(task):
    return DeviceEnv(task) if IS_CUDA else TaskEnv(task)


def functions(task):
    """The task, with a `reset`, `observe` and `step` that take NumPy arrays."""
    return on_device(task) if IS_CUDA else task


def _in_one_thread(function):
    """Calls `function(0, *addresses)` on the device, with copies of arrays, and copies back."""
    device = find_device()
    kernel = device.load(function)

    def call(*arrays):
        *starts, end = accumulate((8 * array.size for array in arrays), initial=0)
        host, address = device.reserve(end)
        copies = [
            host[start : start + array.nbytes].view(array.dtype)
            for array, start in zip(arrays, starts, strict=True)
        ]
        for array, copy in zip(arrays, copies, strict=True):
            copy[:] = array
        device.upload(0, end)
        kernel(1, [address + start for start in starts])
        device.download(0, end)
        for array, copy in zip(arrays, copies, strict=True):
            array[:] = copy

    return call


def on_device(task):
    """For a task with one action and no `prepare`."""
    reset, observe, step = task.reset, task.observe, task.step
    sizes = task.state_size, task.reset_draws, task.step_draws, len(task.parameters), 1, 2
    state, reset_draws, step_draws, parameters, action, pair = (
        row_reader(task.dtype, size) for size in sizes
    )
    observation = row_reader(task.dtype, task.observation_space.shape[0])

    def reset_there(_, a, b, c):
        reset(state(a, 0), reset_draws(b, 0), parameters(c, 0))

    def observe_there(_, a, b):
        observe(state(a, 0), observation(b, 0))

    def step_there(_, a, b, c, d, result):
        out = pair(result, 0)
        out[0], out[1] = step(state(a, 0), action(b, 0), step_draws(c, 0), parameters(d, 0))

    call_step = _in_one_thread(step_there)

    def step_here(*arrays):
        result = np.zeros(2, task.dtype)
        call_step(*arrays, result)
        return float(result[0]), bool(result[1])

    return replace(
        task,
        reset=_in_one_thread(reset_there),
        observe=_in_one_thread(observe_there),
        step=step_here,
    )


class DeviceEnv:
    """As much of TaskEnv as the tests use, on the code that the CUDA driver runs."""

    def __init__(self, task):
        lanes, self.action_space = Lanes(task, one_lane=True), task.action_space
        start, advance, self._rows = lanes.start, lanes.advance, lanes.rows
        self._scratch, self._clock = (array[:, 0].copy() for array in lanes.new_arrays())
        scratch_at = column_maker(task.dtype, len(self._scratch), offset=0)
        clock_at, seed_at = column_maker(np.int64, 2, offset=0), row_reader(np.int64, 1)

        def reset_or_step(_, scratch, clock, seed):
            if seed_at(seed, 0)[0] < 0:
                advance(scratch_at(scratch), clock_at(clock), True)
            else:
                start(scratch_at(scratch), clock_at(clock), 0, seed_at(seed, 0)[0])

        self._call = _in_one_thread(reset_or_step)

    def reset(self, *, seed):
        observation = self._run(seed)
        return self._run(-1) if self._clock[STEPS] < 0 else observation, {}

    def step(self, action):
        self._scratch[self._rows["action"]] = action
        observation = self._run(-1)
        return observation, float(self._scratch[REWARD]), bool(self._scratch[TERMINATED]), False, {}

    def _run(self, seed):
        self._call(self._scratch, self._clock, np.array([seed]))
        return self._scratch[self._rows["observation"]]
