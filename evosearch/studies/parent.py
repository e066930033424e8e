"""The parent run of a study or a grid: one owner at a time, and true states however it ends."""

import logging
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evosearch.errors import UserError
from evosearch.records import RunRecord
from evosearch.studies.identity import digest
from evosearch.tracking.errors import StoreError, disk_errors
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)


@contextmanager
def own_folder(store: Store, name: str) -> Iterator[Path]:
    """The sweep's folder, locked. The lock dies with its process, so it is never stale."""
    folder = store.files / "studies" / f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}.{digest(name)}"
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "owner.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.warning("%s is already running in another process. Waiting for it to end.", name)
        lock.acquire()
    try:
        yield folder
    finally:
        lock.release()


@contextmanager
def running(store: Store, parent: RunRecord) -> Iterator[None]:
    """Call with the folder owned. On success the caller finishes the run, with its metrics."""
    try:
        with _termination_as_interrupt():
            store.reopen(parent.run_id)
            yield
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        failed = not (interrupted or isinstance(error, StoreError | OSError))
        reason = "Interrupted. The same command resumes it." if interrupted else str(error)
        with suppress(UserError):  # the store may be what broke; the next start tidies up
            for run in store.find(parent=parent.run_id, state="running"):
                store.finish(run.run_id, "killed", reason="Its sweep was stopped.")
            store.finish(parent.run_id, "failed" if failed else "killed", reason=reason)
        raise


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """For scripts. A handler that the program has set itself is left alone."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
