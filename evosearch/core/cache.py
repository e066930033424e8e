"""What is slow to make, kept on disk under a digest of everything that went into it."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger(__name__)


def cache_folder() -> Path:
    folder = os.environ.get("EVOSEARCH_CACHE") or platformdirs.user_cache_dir("evosearch")
    return Path(folder).absolute()


def kept(digest: str, make: Callable[[], bytes]) -> bytes:
    """One process makes it while the others wait. It is made again if it is damaged or empty,
    and each time if the cache cannot be written."""
    path = cache_folder() / digest / "content"
    if content := _read(path):
        return content
    with ExitStack() as stack:
        with suppress(OSError):  # Writing will fail too, and say why.
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_name("lock")))
        if not (content := _read(path)):
            content = make()
            try:
                path.write_bytes(hashlib.sha256(content).digest() + content)
            except OSError as error:
                _warn_unwritable(cache_folder(), error.strerror)
    return content


def _read(path: Path) -> bytes:
    """The checksum also rejects a file that another process is still writing."""
    with suppress(OSError):
        whole = path.read_bytes()
        checksum, content = whole[:_CHECKSUM_BYTES], whole[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            return content
    return b""


@cache
def _warn_unwritable(folder: Path, cause: str) -> None:
    _log.warning(
        "Cannot keep compiled code in %s (%s), so every process compiles its own. "
        "Set EVOSEARCH_CACHE to a writable folder.",
        folder,
        cause,
    )
