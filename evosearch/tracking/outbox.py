"""Every change to a run is written to disk first, and removed once MLflow has all of it.

So a kill, a full disk or a silent server can delay a change but never leave half of one.
"""

import json
import logging
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from evosearch.core.secrets import redact_files
from evosearch.errors import UserError
from evosearch.results.records import State
from evosearch.tracking import artifacts
from evosearch.tracking.errors import AccessError, RefusedError, StoreError, disk_errors
from evosearch.tracking.metrics import Curve

log = logging.getLogger(__name__)

_REST_SECONDS = 60
"""How long reading goes on without trying again what could not be delivered."""
_PATIENCE_SECONDS = 2
"""A flush gives up once its failures have taken this long."""


@dataclass(frozen=True)
class Change:
    run_id: str
    state: State | None = None
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)


@dataclass
class Outbox:
    """A run's changes arrive in order, and a run whose changes are stuck holds up no other."""

    folder: Path
    apply: Callable[[Change, Path], None]
    """Takes a change and the folder of its artifacts. Must be safe to repeat."""
    _resting_until: float = 0

    def post(self, change: Change, write_files: Callable[[Path], object] | None = None) -> None:
        """The change is safe once this returns, even if it has not been delivered."""
        draft = self.folder / f"{change.run_id[0]}.draft"
        with disk_errors(self.folder), self._lock(change.run_id):
            shutil.rmtree(draft, ignore_errors=True)
            (draft / "files").mkdir(parents=True)
            if write_files:
                write_files(draft / "files")
                redact_files(draft / "files")
            content = {"format": artifacts.FORMAT, **asdict(change)}
            (draft / "change.json").write_text(json.dumps(content))
            draft.rename(self.folder / f"{change.run_id}-{time.time_ns()}.change")
            try:
                self._deliver(change.run_id)
            except StoreError as error:
                self._postpone(error)

    def flush(self) -> None:
        """Delivers what earlier commands, or this one, could not. It never fails."""
        if time.monotonic() < self._resting_until:
            return
        failure, wasted = None, 0.0
        for run_id in sorted(
            {path.name.partition("-")[0] for path in self.folder.glob("*.change")}
        ):
            started = time.monotonic()
            try:
                self.deliver(run_id)
            except UserError as error:
                failure, wasted = error, wasted + time.monotonic() - started
                if wasted > _PATIENCE_SECONDS:
                    break
        if failure:
            self._postpone(failure)

    def deliver(self, run_id: str) -> None:
        """Raises the reason if any of this run's changes must go on waiting."""
        if self._entries(run_id):
            with disk_errors(self.folder), self._lock(run_id):
                self._deliver(run_id)

    def drop(self, run_id: str) -> None:
        """Forgets what still waits for a run, and what the store has refused."""
        for entry in self.folder.glob(f"{run_id}-*"):
            with disk_errors(self.folder), self._lock(run_id):
                shutil.rmtree(entry, ignore_errors=True)

    def _postpone(self, error: UserError) -> None:
        self._resting_until = time.monotonic() + _REST_SECONDS
        log.warning("%s Results wait in %s until then.", error, self.folder)

    def _lock(self, run_id: str) -> FileLock:
        """Runs share 16 locks, by the first digit of their id, so that workers seldom wait."""
        return FileLock(self.folder / f"{run_id[0]}.lock")

    def _entries(self, run_id: str) -> list[Path]:
        return sorted(self.folder.glob(f"{run_id}-*.change"))

    def _deliver(self, run_id: str) -> None:
        for entry in self._entries(run_id):
            try:
                self.apply(_read_change(entry), entry / "files")
            except AccessError:
                raise  # The right login will get it through.
            except RefusedError as error:
                kept = entry.rename(entry.with_suffix(".refused"))
                log.warning("%s The data is kept in %s.", error, kept)
            else:
                # Renamed first, so that a kill cannot leave half an entry to be delivered.
                delivered = self.folder / f"{run_id[0]}.delivered"
                shutil.rmtree(delivered, ignore_errors=True)
                shutil.rmtree(entry.rename(delivered))


def _read_change(entry: Path) -> Change:
    try:
        content = json.loads((entry / "change.json").read_text())
    except (FileNotFoundError, json.JSONDecodeError) as error:
        raise RefusedError(f"A pending change to a run is damaged: {error}.") from None
    artifacts.check_format(content.pop("format"), str(entry))
    return Change(**content)
