"""MuJoCo's notices, each shown once.

Left alone, MuJoCo prints a model's notices for every env, and adds them to a MUJOCO_LOG.TXT in the
working directory.
"""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)


class _Listener:
    def __init__(self) -> None:
        self.is_worker = self.is_making = False
        self._heard: set[str] = set()

    def attach(self) -> None:
        """Only if MuJoCo is loaded, and the program has no handler of its own."""
        mujoco = sys.modules.get("mujoco")
        if mujoco and hasattr(mujoco, "set_mju_user_warning") and not mujoco.get_mju_user_warning():
            mujoco.set_mju_user_warning(self._hear)

    def find_spec(self, *_: object) -> None:
        """Python calls this at each import, so we attach as soon as a factory has loaded MuJoCo."""
        self.attach()

    def _hear(self, notice: str) -> None:
        kind = re.sub(r"[\d.]+", "", notice)  # An unstable simulation's notice gives the time.
        if kind not in self._heard and not (self.is_worker and self.is_making):
            _log.warning("MuJoCo: %s", notice)
        self._heard.add(kind)


_listener = _Listener()


def leave_to_parent() -> None:
    """For a worker, whose parent has made the same envs and shown their notices."""
    _listener.is_worker = True


@contextmanager
def listening() -> Iterator[None]:
    """Make an env inside this. Most envs have no use for MuJoCo, so we never import it."""
    _listener.attach()
    _listener.is_making = True
    sys.meta_path = [_listener, *sys.meta_path]  # a new list, since a thread may be in the old one
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _listener]
        _listener.is_making = False
