"""The compiled back end on the CPU."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from evosearch.dynamics.lanes import Lanes
from evosearch.dynamics.task import Task
from evosearch.jit.simd import LANES, lane_array
from evosearch.policies.mlp import Mlp
from evosearch.rollout.cpu.kernel import build_kernel
from evosearch.rollout.episode import check_shapes, first_moment, outcome_of
from evosearch.rollout.request import Outcome, Request

_WEIGHTS_IN_CACHE = 128 * 1024
"""As many as half a megabyte holds. Networks too wide for that play in fewer lanes."""
_MOST_LANE_WEIGHTS = 8192
"""A wider network is computed alone. That rounds differently, so this is the same on every CPU."""
_SECONDS_WORTH_A_THREAD = 1.5e-4
"""Waking one for less work than this loses time. No result depends on how many play."""


@lru_cache(maxsize=8)
def _compiled(task: Task) -> tuple[Lanes, Callable[..., None]]:
    """A search opens a driver for every training, and hashing a task takes milliseconds."""
    lanes = Lanes(task)
    return lanes, build_kernel(lanes)


class CpuDriver:
    def __init__(self, task: Task, mlp: Mlp, workers: int) -> None:
        self._lanes, self._kernel = _compiled(task)
        self._mlp, self._moments = mlp, first_moment(task)
        self._seconds_per_episode = math.inf
        self._lane_count = min(max(_WEIGHTS_IN_CACHE // mlp.size, 1), LANES)
        self._workspaces = [self._new_workspace() for _ in range(workers)]
        self._threads = ThreadPoolExecutor(workers)

    def run(self, requests: Sequence[Request]) -> list[Outcome]:
        return [self._play(request) for request in requests]

    def close(self) -> None:
        self._threads.shutdown()

    def _new_workspace(self) -> tuple[Any, ...]:
        """One thread's memory and the network's shape: the kernel's leading arguments."""
        mlp = self._mlp
        return (
            *self._lanes.new_arrays(),
            lane_array(2, np.int64),
            lane_array(self._moments + 2 * mlp.sizes[0], np.float64),
            lane_array(sum(mlp.sizes), np.float32),
            lane_array(mlp.size if mlp.size <= _MOST_LANE_WEIGHTS else 0, np.float32),
            np.zeros(sum(mlp.sizes), np.float32),
            np.array(mlp.sizes, np.int64),
            mlp.activation == "relu",
            self._lane_count,
        )

    def _play(self, request: Request) -> Outcome:
        episodes, observations = len(request.seeds), self._mlp.sizes[0]
        check_shapes(request, self._mlp)
        results = np.empty((episodes, self._moments + 2 * observations * request.measure))
        tickets = np.zeros(1, np.int64)
        job = (
            np.ascontiguousarray(request.weights, np.float32),
            np.ascontiguousarray(request.members, np.int64),
            np.ascontiguousarray(request.seeds, np.int64),
            np.ascontiguousarray(request.normaliser.mean, np.float32),
            np.ascontiguousarray(request.normaliser.scale, np.float32),
            request.max_steps,
            tickets,
            results,
        )
        if len(self._workspaces) == 1:
            self._kernel(*self._workspaces[0], *job)
        elif episodes:
            self._share_out(job, episodes)
        return outcome_of(request, results, self._lanes.task)

    def _share_out(self, job: tuple[Any, ...], episodes: int) -> None:
        worthwhile = episodes * self._seconds_per_episode / _SECONDS_WORTH_A_THREAD
        threads = max(int(min(math.ceil(episodes / self._lane_count), worthwhile)), 1)
        own, *others = self._workspaces[:threads]
        started = time.thread_time()
        helpers = [self._threads.submit(self._kernel, *workspace, *job) for workspace in others]
        try:
            self._kernel(*own, *job)
        finally:
            for helper in helpers:
                if not helper.cancel():  # One that has not woken yet has nothing left to play.
                    helper.result()
        self._seconds_per_episode = (time.thread_time() - started) * (1 + len(others)) / episodes
