"""How our processes start and end, and how one learns that another has died."""

import ctypes
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from evosearch.core.gc_tuning import collect_rarely

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""Environment variables to start a worker with."""

_POLL_SECONDS = 0.2
_SET_PARENT_DEATH_SIGNAL = 1
_BEFORE_PYTHONS_OWN = 100


class Terminated(KeyboardInterrupt):
    """SIGTERM, made to unwind as Ctrl-C does."""


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """A handler that the program has set itself is left alone."""

    pid = os.getpid()

    def interrupt(*_: object) -> None:
        if os.getpid() != pid:  # An env has forked this child, and means to end it.
            os._exit(128 + signal.SIGTERM)
        raise Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        # A dying process is listed as a zombie while its last threads still hold its locks.
        has_ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return bool(process.is_running() and not has_ended)
    return False


def end_with(pid: int) -> None:
    """Makes this process end when that one does, even if that one is killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while is_alive(process):
                time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def become_worker(parent_pid: int) -> None:
    """Call first in a worker. It then ends with its parent, and leaves Ctrl-C, which a terminal
    sends to both, for the parent to handle."""
    collect_rarely()
    # SIG_IGN would pass on to the programs that an env starts.
    signal.signal(signal.SIGINT, lambda *_: None)
    # Loky makes itself the default start method, which cannot start an env's ordinary processes.
    multiprocessing.set_start_method(None, force=True)
    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, False)
        # A forked child holds our pipes, so the parent would not notice our death while it lives.
        os.register_at_fork(after_in_child=partial(end_with, os.getpid()))
    if sys.platform == "linux":
        # Unlike `end_with`, this reaches a worker that is stuck in C. It fires when the thread
        # that started the worker ends.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    end_with(parent_pid)


def at_worker_exit(function: Callable[[], None]) -> None:
    """A worker waits for its children before `atexit` runs, and an env may have to stop them."""
    multiprocessing.util.Finalize(None, function, exitpriority=_BEFORE_PYTHONS_OWN)
