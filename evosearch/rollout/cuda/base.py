"""What the CUDA driver asks of a GPU, or of the simulator in its place."""

from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Kernel = Callable[[int, Sequence[int]], None]
"""(threads, the arguments after the thread's index). It returns when they have all ended."""
BLOCK = 32
"""One warp: a block holds its registers until its longest episode ends."""


class Device(Hashable, Protocol):
    """It has one stretch of memory, with a twin on the host. A user of those holds `lock`."""

    lock: Lock

    def describe(self) -> dict[str, str]: ...

    def is_exclusive(self) -> bool:
        """Whether it takes only one process at a time. Asking does not occupy it."""

    def launch_bytes(self) -> int:
        """How much memory one launch should take at most."""

    def load(self, function: Callable[..., None]) -> Kernel:
        """Compile a plain function of integers, of which the first is the thread's index."""

    def reserve(self, size: int) -> tuple[NDArray[np.uint8], int]:
        """The host's bytes and the device's address, at least this long. Their content is lost."""

    def upload(self, start: int, stop: int) -> None: ...

    def download(self, start: int, stop: int) -> None: ...
