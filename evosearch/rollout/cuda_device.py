"""The GPU, through NVIDIA's driver API, or its stand-in under Numba's simulator."""

import os
from functools import cache

from evosearch.errors import UserError


@cache
def _find_gpu() -> None:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise UserError("backend=cuda needs an extra: pip install 'evosearch[cuda]'.") from error
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        status = 1
    if status:
        raise UserError("backend=cuda found no NVIDIA GPU. Use backend=auto.")


def find_device() -> None:
    if os.environ.get("NUMBA_ENABLE_CUDASIM") != "1":
        _find_gpu()
