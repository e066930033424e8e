"""MLflow's UI, served by this process: it starts sooner, and cannot outlive the command."""

import logging
import os
import socket
import warnings
from urllib.parse import urlsplit

from werkzeug.serving import make_server

from evosearch.errors import UserError
from evosearch.results.records import RunRecord
from evosearch.tracking.connection import our_switches
from evosearch.tracking.internals import ui_app
from evosearch.tracking.store import Store
from evosearch.tracking.ui.views import save_views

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
    # From here on the process is the server's, so its settings need not be undone.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    warnings.simplefilter("ignore")  # They are about deprecations inside MLflow.
    for name in ("mlflow", "werkzeug"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with listen(_USUAL_PORT if port is None else port) as listener, our_switches():
        app = ui_app(store.uri, store.files.as_uri())
        server = make_server(_LOOPBACK, 0, app, threaded=True, fd=listener.fileno())
        _print_links(f"http://{_LOOPBACK}:{listener.getsockname()[1]}", views)
        print("Ctrl-C stops the server.", flush=True)
        server.serve_forever()


def listen(port: int) -> socket.socket:
    """Listens on `port`, or on a free one if that is taken."""
    if not 0 <= port <= 65535:
        raise UserError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError:
        log.info("Port %d is not free, so the UI uses another.", port)
        return socket.create_server((_LOOPBACK, 0))


def _print_links(root: str, views: list[tuple[str, str]]) -> None:
    for title, link in views:
        print(f"{title}:\n  {root}{link}", flush=True)
