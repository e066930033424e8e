"""MLflow's UI, served by this process: it starts sooner, and cannot outlive the command."""

import logging
import os
import socket
import warnings
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn

from evosearch.errors import UserError
from evosearch.results.records import RunRecord
from evosearch.tracking.store import Store
from evosearch.tracking.views import save_views

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5000


def serve(store: Store, subject: RunRecord, port: int | None = None) -> None:
    """Prints the links, and serves until interrupted. A tracking server has its own UI."""
    views = list(save_views(store, subject))
    url = urlsplit(store.uri)
    if url.scheme in ("http", "https"):
        _print_links(f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}", views)
        return

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            _print_links(f"http://{_LOOPBACK}:{listener.getsockname()[1]}", views)
            print("Ctrl-C stops the server.", flush=True)

    with listen(_USUAL_PORT if port is None else port) as listener, suppress(KeyboardInterrupt):
        Server(_config(store)).run([listener])


def listen(port: int) -> socket.socket:
    """On `port`, or on a free one if that is taken."""
    if not 0 <= port <= 65535:
        raise UserError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError:
        log.info("Port %d is not free, so the UI uses another.", port)
        return socket.create_server((_LOOPBACK, 0))


def _config(store: Store) -> uvicorn.Config:
    """What `mlflow ui` runs, less its background jobs and its chat assistant."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # Of deprecations inside MLflow.
        from mlflow.server import constants
        from mlflow.server.assistant.api import assistant_router

        os.environ |= {
            constants.BACKEND_STORE_URI_ENV_VAR: store.uri,
            constants.REGISTRY_STORE_URI_ENV_VAR: store.uri,
            constants.ARTIFACT_ROOT_ENV_VAR: store.files.as_uri(),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        # Unasked, it would look for language models on this machine, and it can run commands.
        assistant_router.routes.clear()
        from mlflow.server.fastapi_app import app

    return uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)


def _print_links(root: str, views: list[tuple[str, str]]) -> None:
    for title, link in views:
        print(f"{title}:\n  {root}{link}", flush=True)
