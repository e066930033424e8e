"""What becomes of a run that was cut short. Plain runs and the jobs of sweeps share these rules."""

import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evosearch.errors import MACHINE_FAULTS, UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.results.records import Role, RunRecord, State
from evosearch.settings.run import Settings
from evosearch.tracking.store import Store


def life_lock(folder: Path) -> FileLock:
    """Held while a process works in the folder. The system frees it if that process dies."""
    return FileLock(folder / "alive.lock", blocking=False)


def is_abandoned(folder: Path) -> bool:
    if folder.is_dir():
        with suppress(Timeout, FileNotFoundError), life_lock(folder):
            return True
    return False


def ending_after(error: BaseException) -> tuple[State, str]:
    """The state and the reason. Only a killed run keeps its checkpoints, and can go on."""
    if not isinstance(error, Exception):  # Ctrl-C, SIGTERM, or an exit on a closed pipe
        return "killed", "Interrupted. The same command resumes it."
    if isinstance(error, MACHINE_FAULTS):
        return "killed", str(error) or type(error).__name__
    is_explained = isinstance(error, UserError)
    return "failed", str(error) if is_explained else "".join(traceback.format_exception(error))


def mark_killed(store: Store, run: RunRecord, reason: str = "Its process died.") -> None:
    """For a run that no process has, though it may still say that it is running."""
    if run.state == "running":
        store.finish(run.run_id, "killed", reason=reason)


def start_or_resume(
    store: Store,
    earlier: RunRecord | None,
    settings: Settings,
    role: Role,
    name: str,
    start: SavedPolicy | None,
    *,
    tags: Mapping[str, str],
    parent: RunRecord | None = None,
) -> str:
    """Gives the id of the run to train in. One that the user has deleted stays deleted."""
    if earlier and not earlier.deleted:
        store.reopen(earlier.run_id, start)
        return earlier.run_id
    parent_id, study = (parent.run_id, parent.study) if parent else (None, None)
    return store.start(settings, role, name, parent=parent_id, study=study, tags=tags, start=start)
