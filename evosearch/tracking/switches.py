"""MLflow's switches are environment variables. Ours hold only while we are calling it."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REQUIRED = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    # The link that it would print for every run holds the tracking URL's password.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Wait half a minute for an absent server, instead of four.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}
_lock = threading.RLock()


@contextmanager
def our_switches() -> Iterator[None]:
    """Also hides what MLflow logs in this thread, since its tracebacks can hold a password."""
    thread, handlers = threading.get_ident(), list(logging.getLogger("mlflow").handlers)

    def is_shown(record: logging.LogRecord) -> bool:
        return record.thread != thread or not record.name.startswith("mlflow")

    with _lock:
        before = {name: os.environ[name] for name in _DEFAULTS | _REQUIRED if name in os.environ}
        try:
            os.environ.update(_DEFAULTS | before | _REQUIRED)
            for handler in handlers:
                handler.addFilter(is_shown)
            yield
        finally:
            for handler in handlers:
                handler.removeFilter(is_shown)
            for name in (_DEFAULTS | _REQUIRED).keys() - before.keys():
                os.environ.pop(name, None)
            os.environ.update(before)
