"""How we call MLflow: with our switches set, a limit on waiting, and errors in plain words."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from evosearch.errors import UserError
from evosearch.tracking.errors import AccessError, RefusedError, StoreError, disk_advice
from evosearch.tracking.fields import as_cause

_REQUIRED = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    # The link that it would print for every run holds the tracking URL's password.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # The outbox forgets a change as soon as the call returns.
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}
_TIMEOUT_SECONDS = 20
_PROBE_SECONDS = 2
_REFUSALS = {"INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"}
_ACCESS = {
    401: "did not accept the login (401). Set MLFLOW_TRACKING_USERNAME and "
    "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
    403: "denied permission (403). Ask the experiment's owner for access, or set "
    "MLFLOW_EXPERIMENT_NAME to one that you may write to.",
}

_lock = threading.RLock()
_absent: set[str] = set()
"""The servers that failed our last call. A command should wait for one only once."""


@contextmanager
def our_switches(retries: int = 0, timeout: int = _TIMEOUT_SECONDS) -> Iterator[None]:
    """MLflow's switches are environment variables, so ours hold only while we are calling it.

    This also hides what MLflow logs in this thread, since its tracebacks can hold a password.
    """
    defaults = {
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": str(retries),
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(timeout),
    }
    thread, handlers = threading.get_ident(), list(logging.getLogger("mlflow").handlers)

    def is_shown(record: logging.LogRecord) -> bool:
        return record.thread != thread or not record.name.startswith("mlflow")

    with _environment(defaults, _REQUIRED):
        try:
            for handler in handlers:
                handler.addFilter(is_shown)
            yield
        finally:
            for handler in handlers:
                handler.removeFilter(is_shown)


@contextmanager
def _environment(defaults: Mapping[str, str], required: Mapping[str, str]) -> Iterator[None]:
    """Threads take turns, or one would undo what another still needs."""
    with _lock:
        before = {name: os.environ[name] for name in {*defaults, *required} if name in os.environ}
        try:
            os.environ.update({**defaults, **before, **required})
            yield
        finally:
            for name in {*defaults, *required} - before.keys():
                os.environ.pop(name, None)
            os.environ.update(before)


with our_switches():  # MLflow sets up its telemetry while it is imported.
    from mlflow import MlflowClient, MlflowException, get_active_model_id


class _NoAnswerError(StoreError):
    """A request to a server got no answer, or only an error of the server's own."""


class Connection:
    def __init__(self, uri: str, prepare: Callable[[], None] | None) -> None:
        """`prepare` readies a SQLite file. Other stores have none."""
        self._uri, self._is_local = uri, prepare is not None
        with self._errors(), our_switches():
            if prepare:
                prepare()
            self.mlflow = MlflowClient(uri)

    def call[T](self, work: Callable[[], T], *, on_files: bool = False) -> T:
        """Does `work`, and does it again if a failing server is back within half a minute.

        MLflow's own retries would also repeat requests that time out, which takes minutes.
        """
        retries = 0
        if self._uri not in _absent:
            try:
                with self._errors(on_files), our_switches():
                    return work()
            except _NoAnswerError as error:
                _absent.add(self._uri)
                if "timeout" in str(error):
                    raise
                retries = 5
        with self._errors(), our_switches(retries, _PROBE_SECONDS):
            self.mlflow.search_experiments(max_results=1)
        _absent.discard(self._uri)
        with self._errors(on_files), our_switches(retries // 2):
            return work()

    @contextmanager
    def _errors(self, on_files: bool = False) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # The libraries of artifact stores share no other base class.
            raise self._explain(error, on_files) from None

    def _explain(self, error: Exception, on_files: bool) -> StoreError:
        place = f"{'artifact store of' if on_files else 'store at'} {self._uri}"
        cause = as_cause(error, 400)
        if isinstance(error, MlflowException):
            status = error.get_http_status_code()  # type: ignore[no-untyped-call]
            if error.error_code in _REFUSALS and not on_files:
                return RefusedError(f"The {place} refused: {cause}")
        else:
            status = getattr(getattr(error, "response", None), "status_code", 0)
        if status in _ACCESS:
            return AccessError(f"The {place} {_ACCESS[status]}")
        if self._is_local:
            return StoreError(f"Cannot use the {place}: {cause}\n{disk_advice(error)}")
        # The errors of `requests` are OSErrors, which MLflow wraps in its own.
        kind = _NoAnswerError if isinstance(error.__context__, OSError) else StoreError
        fix = "it works for you" if on_files else "MLFLOW_TRACKING_URI can be reached"
        return kind(
            f"Cannot use the {place}: {cause}\nCheck that {fix}, then run the same command again."
        )


@contextmanager
def suppress_codes(*codes: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def all_pages(search: Callable[..., Any]) -> list[Any]:
    page = search()
    items = list(page)
    while page.token:
        page = search(page_token=page.token)
        items += page
    return items


def without_active_model(work: Callable[[], object]) -> None:
    """MLflow attaches every metric to the active model of the thread that logs it."""
    if get_active_model_id():
        with _environment({}, {"MLFLOW_ACTIVE_MODEL_ID": ""}), ThreadPoolExecutor() as other_thread:
            other_thread.submit(work).result()
    else:
        work()
