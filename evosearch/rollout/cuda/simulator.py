"""Numba's CUDA simulator in the GPU's place. Each thread runs the kernel compiled for the CPU."""

# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="attr-defined"

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Lock

import numpy as np
from numba import cuda
from numba.cuda import simulator
from numpy.typing import NDArray

from evosearch.jit.cache import compile_cached
from evosearch.rollout.cuda.base import BLOCK, Kernel
from evosearch.rollout.cuda.ptx import argument_types

_JUNK = 0xFF  # NaN as a float, so that reading what was never written shows


class Simulator:
    def __init__(self) -> None:
        self.lock = Lock()
        self._host = self._memory = np.empty(0, np.uint8)

    def describe(self) -> dict[str, str]:
        return {"GPU": "Numba's simulator"}

    def is_exclusive(self) -> bool:
        return False

    def launch_bytes(self) -> int:
        return 1 << 28

    def load(self, function: Callable[..., None]) -> Kernel:
        return partial(_launch, compile_cached(function, *argument_types(function)))

    def reserve(self, size: int) -> tuple[NDArray[np.uint8], int]:
        self._host, self._memory = (np.full(size, _JUNK, np.uint8) for _ in range(2))
        return self._host, self._memory.ctypes.data

    def upload(self, start: int, stop: int) -> None:
        self._memory[start:stop] = self._host[start:stop]

    def download(self, start: int, stop: int) -> None:
        self._host[start:stop] = self._memory[start:stop]


def _launch(body: Callable[..., None], threads: int, arguments: Sequence[int]) -> None:
    _thread[math.ceil(threads / BLOCK), BLOCK](body, threads, arguments)


@simulator.jit
def _thread(body: Callable[..., None], threads: int, arguments: Sequence[int]) -> None:
    index = cuda.grid(1)
    if index < threads:
        with suppress(Exception):  # On a GPU, an exception only ends its thread.
            body(index, *arguments)
