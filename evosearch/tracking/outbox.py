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
from evosearch.results.records import State
from evosearch.tracking import artifacts
from evosearch.tracking.errors import RefusedError, StoreError, disk_errors
from evosearch.tracking.metrics import Curve

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    run_id: str
    state: State | None = None
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)


@dataclass(frozen=True)
class Outbox:
    """Runs share 16 queues, by the first digit of their id, so that workers seldom wait."""

    folder: Path
    deliver: Callable[[Change, Path], None]
    """Takes a change and the folder of its artifacts. Must be safe to repeat."""

    def post(self, change: Change, write_files: Callable[[Path], object] | None = None) -> None:
        """The change is safe once this returns, even if it has not been delivered."""
        queue = change.run_id[0]
        draft = self.folder / f"{queue}.draft"
        with disk_errors(self.folder), self._lock(queue):
            shutil.rmtree(draft, ignore_errors=True)
            (draft / "files").mkdir(parents=True)
            if write_files:
                write_files(draft / "files")
                redact_files(draft / "files")
            content = {"format": artifacts.FORMAT, **asdict(change)}
            (draft / "change.json").write_text(json.dumps(content))
            draft.rename(self.folder / f"{change.run_id}-{time.time_ns()}.change")
            self._deliver_queue(queue)

    def flush(self) -> None:
        """Delivers what earlier commands, or this one, could not."""
        for queue in {entry.name[0] for entry in self.folder.glob("*.change")}:
            with disk_errors(self.folder), self._lock(queue):
                if not self._deliver_queue(queue):
                    return

    def holds(self, run_id: str) -> bool:
        return any(self.folder.glob(f"{run_id}-*.change"))

    def _lock(self, queue: str) -> FileLock:
        return FileLock(self.folder / f"{queue}.lock")

    def _deliver_queue(self, queue: str) -> bool:
        for entry in sorted(self.folder.glob(f"{queue}*.change")):
            try:
                self.deliver(_read_change(entry), entry / "files")
            except RefusedError as error:
                kept = entry.rename(entry.with_suffix(".refused"))
                log.warning("%s The data is kept in %s.", error, kept)
            except StoreError as error:
                log.warning("%s Results wait in %s until then.", error, self.folder)
                return False
            else:
                # Renamed first, so that a kill cannot leave half an entry in the queue.
                delivered = self.folder / f"{queue}.delivered"
                shutil.rmtree(delivered, ignore_errors=True)
                shutil.rmtree(entry.rename(delivered))
        return True


def _read_change(entry: Path) -> Change:
    try:
        content = json.loads((entry / "change.json").read_text())
    except (FileNotFoundError, json.JSONDecodeError) as error:
        raise RefusedError(f"A pending change to a run is damaged: {error}.") from None
    artifacts.check_format(content.pop("format"), str(entry))
    return Change(**content)
