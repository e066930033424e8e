"""Noticing that a file is written to while a training depends on it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evosearch.errors import MachineError

_WATCHED = "watched.json"


def stamp(path: Path) -> str:
    """It changes whenever the file does, even if the edit is then undone."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def watch(stamps: Mapping[Path, str], checkpoints: Path) -> None:
    """Leaves the stamps among a run's checkpoints, for whichever process trains it."""
    if stamps:
        with suppress(OSError):  # A full disk should not end a training.
            checkpoints.mkdir(parents=True, exist_ok=True)
            draft = checkpoints / f"{_WATCHED}.draft"
            draft.write_text(json.dumps({str(path): text for path, text in stamps.items()}))
            draft.replace(checkpoints / _WATCHED)


def require_unchanged(checkpoints: Path | None) -> None:
    if checkpoints is None or not (checkpoints / _WATCHED).exists():
        return
    for name, expected in json.loads((checkpoints / _WATCHED).read_text()).items():
        if stamp(Path(name)) != expected:
            raise MachineError(
                f"{name} was changed while in use, and a result would mix the two versions. Put "
                "it back and repeat the command to resume, or repeat it now to use the new one."
            )
