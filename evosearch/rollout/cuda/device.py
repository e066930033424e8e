"""Where `backend=cuda` runs: on the first visible GPU, or in Numba's simulator."""

import os
from functools import cache

from evosearch.errors import MachineError
from evosearch.rollout.cuda.base import Device


def find_device() -> Device:
    """It takes none of the GPU's memory until it is used."""
    return _device(os.environ.get("NUMBA_ENABLE_CUDASIM") == "1")


def gpu_processes() -> int:
    """How many workers should share the GPU. With two, one evolves while the other plays."""
    return 1 if find_device().is_exclusive() else 2


@cache
def _device(simulated: bool) -> Device:
    if simulated:
        from evosearch.rollout.cuda.simulator import Simulator

        return Simulator()
    try:
        from evosearch.rollout.cuda.gpu import Gpu
    except ImportError as error:
        raise MachineError(
            "backend=cuda needs evosearch's cuda extra: scripts/setup cuda, or pip install .[cuda]"
        ) from error
    return Gpu()
