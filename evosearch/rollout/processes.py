"""What every worker process does, whatever its work."""

import os
import signal
import threading
import time

_POLL_SECONDS = 0.2


def follow_parent(parent_pid: int) -> None:
    """Call first in a worker. It then ends with its parent, even one that is killed, and leaves
    Ctrl-C, which a terminal sends to both, for the parent to handle."""

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
