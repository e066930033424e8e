"""The compiled back end on a GPU. Requests share a launch, with a thread for each episode."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.dynamics.lanes import Lanes
from evosearch.dynamics.task import Task
from evosearch.errors import UserError
from evosearch.policies.mlp import Mlp
from evosearch.rollout.cuda.base import Device, Kernel
from evosearch.rollout.cuda.device import find_device
from evosearch.rollout.cuda.kernel import RAISED, build_kernel
from evosearch.rollout.episode import LENGTH, check_shapes, first_moment, outcome_of
from evosearch.rollout.request import Outcome, Request

_WORD = 8  # bytes


@lru_cache(maxsize=64)
def _loaded(
    device: Device, task: Task, sizes: tuple[int, ...], relu: bool
) -> tuple[Lanes, Kernel, int]:
    lanes = Lanes(task, one_lane=True)
    play, spare_bytes = build_kernel(lanes, sizes, relu)
    with lanes.explaining():
        return lanes, device.load(play), spare_bytes


class CudaDriver:
    def __init__(self, task: Task, mlp: Mlp) -> None:
        self._device, self._mlp = find_device(), mlp
        self._lanes, self._kernel, self._spare_bytes = _loaded(
            self._device, task, mlp.sizes, mlp.activation == "relu"
        )
        self._parameters = np.array(task.parameters, task.dtype)
        self._launch_bytes = self._device.launch_bytes()
        self._moments = first_moment(task)
        self._measured_columns = self._moments + 2 * mlp.sizes[0]

    def run(self, requests: Sequence[Request]) -> list[Outcome]:
        for request in requests:
            self._check(request)
        pieces = [list(self._cut(request)) for request in requests]
        launches = self._launches([piece for own in pieces for piece in own])
        results = (rows for launch in launches for rows in self._play(launch))
        return [
            outcome_of(request, np.concatenate([next(results) for _ in own]), self._lanes.task)
            for request, own in zip(requests, pieces, strict=True)
        ]

    def close(self) -> None:
        """The kernel and the memory stay with the process, for its next driver."""

    @contextmanager
    def staged(
        self, requests: Sequence[Request]
    ) -> Iterator[tuple[Callable[[], None], Callable[[], Doubles]]]:
        """Copies requests to the device. Gives a function that plays them all in one launch, and
        one that fetches the results, which have a row for each episode."""
        inputs = self._inputs(requests)
        episodes = sum(len(request.seeds) for request in requests)
        columns = self._measured_columns if any(r.measure for r in requests) else self._moments
        sizes = [sum(part.size for part in parts) * dtype().itemsize for parts, dtype in inputs]
        sizes += [episodes * columns * _WORD, episodes * self._spare_bytes]
        *starts, end = accumulate((size + -size % _WORD for size in sizes), initial=0)
        results, spare = starts[-2:]

        with self._device.lock:
            host, address = self._device.reserve(end)
            for (parts, dtype), start, size in zip(inputs, starts, sizes, strict=False):
                np.concatenate(parts, axis=None, out=host[start : start + size].view(dtype))
            self._device.upload(0, results)

            def fetch() -> Doubles:
                self._device.download(results, spare)
                return host[results:spare].view(np.float64).reshape(episodes, columns).copy()

            arguments = [*(address + start for start in starts), columns]
            yield partial(self._kernel, episodes, arguments), fetch

    def _inputs(self, requests: Sequence[Request]) -> list[tuple[list[Any], Any]]:
        """The parts and the dtype of each array that the kernel reads, in its arguments' order."""
        owners = np.repeat(np.arange(len(requests)), [len(r.seeds) for r in requests])
        first_members = np.cumsum([0, *(len(r.weights) for r in requests)])
        members = np.concatenate([r.members for r in requests], dtype=np.int64)
        return [
            ([self._parameters], self._lanes.task.dtype),
            ([r.weights for r in requests], np.float32),
            ([members + first_members[owners]], np.int64),
            ([r.seeds for r in requests], np.int64),
            ([owners], np.int64),
            ([r.normaliser.mean for r in requests], np.float32),
            ([r.normaliser.scale for r in requests], np.float32),
            ([np.array([r.max_steps for r in requests])], np.int64),
            ([np.array([r.measure for r in requests])], np.int64),
        ]

    def _play(self, requests: list[Request]) -> list[Doubles]:
        edges = list(accumulate((len(request.seeds) for request in requests), initial=0))
        results = np.empty((0, self._measured_columns))
        if edges[-1]:
            with self.staged(requests) as (launch, fetch):
                launch()
                results = fetch()
            self._raise_faults(int(results[:, LENGTH].min()))
        return [
            results[start:stop, : None if request.measure else self._moments]
            for request, (start, stop) in zip(requests, pairwise(edges), strict=True)
        ]

    def _raise_faults(self, least_length: int) -> None:
        if least_length == RAISED:
            raise UserError(
                "The task raised an exception, or indexed an array of its own out of range. "
                "A GPU does not say which: run it with backend=compiled to see."
            )
        if least_length < 0:
            raise self._lanes.fault(-least_length)

    def _check(self, request: Request) -> None:
        check_shapes(request, self._mlp)
        unsigned = np.asarray(request.members, np.int64).view(np.uint64)  # so -1 is too large
        if len(unsigned) and unsigned.max() >= len(request.weights):
            raise ValueError("The request's members do not fit its weights.")

    def _bytes(self, request: Request) -> int:
        """At most: a request that does not measure may share a launch with one that does."""
        row = _WORD * (3 + self._measured_columns)
        weights = request.weights.size * np.float32().itemsize
        return weights + row + len(request.seeds) * (row + self._spare_bytes)

    def _cut(self, request: Request) -> Iterator[Request]:
        """Its episodes in order, in pieces that fit a launch, each with the weights it plays."""
        if len(request.seeds) <= 1 or self._bytes(request) <= self._launch_bytes:
            yield request
            return
        middle = len(request.seeds) // 2
        for half in slice(middle), slice(middle, None):
            played, members = np.unique(request.members[half], return_inverse=True)
            weights, seeds = request.weights[played], request.seeds[half]
            yield from self._cut(replace(request, weights=weights, members=members, seeds=seeds))

    def _launches(self, pieces: list[Request]) -> Iterator[list[Request]]:
        launch: list[Request] = []
        taken = 0
        for piece in pieces:
            size = self._bytes(piece)
            if launch and taken + size > self._launch_bytes:
                yield launch
                launch, taken = [], 0
            launch.append(piece)
            taken += size
        yield launch
