"""What every worker process does, whatever its work."""

import ctypes
import os
import signal
import sys
import threading
import time

from evosearch.garbage import spare_start_up

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""Environment variables to start a worker with."""

_POLL_SECONDS = 0.2
_SET_PARENT_DEATH_SIGNAL = 1


def follow_parent(parent_pid: int) -> None:
    """Call first in a worker. It then ends with its parent, even one that is killed, and leaves
    Ctrl-C, which a terminal sends to both, for the parent to handle."""

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    spare_start_up()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # Unlike `watch`, this reaches a worker that is stuck in C. It fires when the thread that
        # started the worker ends.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    threading.Thread(target=watch, daemon=True).start()
