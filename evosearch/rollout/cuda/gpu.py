"""An NVIDIA GPU, through its driver's API."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from evosearch.errors import MachineError
from evosearch.rollout.cuda.base import BLOCK, Kernel

_MOST_LAUNCH_BYTES = 1 << 30
"""The host pins as much, and a larger launch would be no faster."""
_LEAST_BYTES = 1 << 20
_OLDEST_CAPABILITY = 7


def _call(function: Any, *arguments: Any) -> Any:
    """The driver's functions return a status, and then their result if they have one."""
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MachineError("The GPU's memory is full. Use fewer workers, or a GPU that is free.")
    if status == driver.CUresult.CUDA_ERROR_DEVICE_UNAVAILABLE:
        raise MachineError("The GPU takes one process at a time, and another has it.")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise MachineError(f"The GPU's driver answered {function.__name__} with {status.name}.")
    return results[0] if results else None


class Gpu:
    def __init__(self) -> None:
        try:
            _call(driver.cuInit, 0)
            self._device = _call(driver.cuDeviceGet, 0)
        except (RuntimeError, MachineError) as error:
            cause = error if isinstance(error, MachineError) else "Its driver could not be loaded."
            raise MachineError(
                f"backend=cuda found no NVIDIA GPU. {cause} "
                "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use backend=auto."
            ) from error
        major = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        if _call(driver.cuDeviceGetAttribute, major, self._device) < _OLDEST_CAPABILITY:
            raise MachineError(
                f"backend=cuda needs compute capability {_OLDEST_CAPABILITY}.0, which the "
                f"{self.describe()['GPU']} lacks. Use backend=auto."
            )
        self.lock = Lock()
        self._failure: MachineError | None = None
        self._functions: dict[str, Any] = {}
        self._host, self._address = np.empty(0, np.uint8), 0

    def describe(self) -> dict[str, str]:
        name = _call(driver.cuDeviceGetName, 256, self._device).partition(b"\0")[0].decode()
        major, minor = divmod(_call(driver.cuDriverGetVersion) // 10, 100)
        return {"GPU": name, "CUDA driver": f"{major}.{minor}"}

    def is_exclusive(self) -> bool:
        attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
        mode = _call(driver.cuDeviceGetAttribute, attribute, self._device)
        return bool(mode == int(driver.CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS))

    def launch_bytes(self) -> int:
        self._enter()
        free: int = _call(driver.cuMemGetInfo)
        return min((free + len(self._host)) // 4, _MOST_LAUNCH_BYTES)

    def load(self, function: Callable[..., None]) -> Kernel:
        from evosearch.rollout.cuda.ptx import ENTRY, ptx_of  # Finding a GPU needs no Numba.

        ptx = ptx_of(function)
        if ptx not in self._functions:
            self._enter()
            image = ptx.encode() + b"\0"
            module = _call(driver.cuModuleLoadData, image)
            self._functions[ptx] = _call(driver.cuModuleGetFunction, module, ENTRY.encode())
        return partial(self._launch, self._functions[ptx])

    def reserve(self, size: int) -> tuple[NDArray[np.uint8], int]:
        self._enter()
        if size > len(self._host):
            self._free()
            size = max(1 << (size - 1).bit_length(), _LEAST_BYTES)  # Pinning memory is slow.
            self._address = int(_call(driver.cuMemAlloc, size))
            pinned = int(_call(driver.cuMemAllocHost, size))
            self._host = np.asarray((ctypes.c_uint8 * size).from_address(pinned))
        return self._host, self._address

    def upload(self, start: int, stop: int) -> None:
        host = self._host.ctypes.data
        _call(driver.cuMemcpyHtoD, self._address + start, host + start, stop - start)

    def download(self, start: int, stop: int) -> None:
        host = self._host.ctypes.data
        _call(driver.cuMemcpyDtoH, host + start, self._address + start, stop - start)

    def _launch(self, function: Any, threads: int, arguments: Sequence[int]) -> None:
        values = np.array([threads, *arguments], np.int64)
        pointers = values.ctypes.data + values.itemsize * np.arange(len(values), dtype=np.uint64)
        grid, block = (math.ceil(threads / BLOCK), 1, 1), (BLOCK, 1, 1)
        shared_bytes = stream = extra = 0
        shape = *grid, *block, shared_bytes
        try:
            _call(driver.cuLaunchKernel, function, *shape, stream, pointers.ctypes.data, extra)
            _call(driver.cuStreamSynchronize, stream)
        except MachineError as error:
            self._failure = error
            raise

    def _free(self) -> None:
        host, address = self._host, self._address
        self._host, self._address = np.empty(0, np.uint8), 0
        if len(host):
            _call(driver.cuMemFreeHost, host.ctypes.data)
        if address:
            _call(driver.cuMemFree, address)

    @cached_property
    def _context(self) -> Any:
        return _call(driver.cuDevicePrimaryCtxRetain, self._device)

    def _enter(self) -> None:
        """Each thread has its own current context."""
        if self._failure:  # Only a new process can use the GPU after a kernel has faulted.
            raise MachineError(f"{self._failure} Restart Python to use the GPU again.")
        _call(driver.cuCtxSetCurrent, self._context)
