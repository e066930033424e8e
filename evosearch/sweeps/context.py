"""A sweep, and one process's sitting at it."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from evosearch.cluster.coordinator import BEATS_PER_LEASE, Team
from evosearch.cluster.storage import Storage
from evosearch.core.tags import Tag
from evosearch.reporting.progress import SweepDisplay
from evosearch.results.records import RunRecord
from evosearch.rollout.backend import require_hardware
from evosearch.tracking.store import Store, StoreError

PAUSE_SECONDS = 0.1


class Sweep(ABC):
    """A study or a grid, which any number of processes work on together. It can be pickled."""

    name: str
    size: int
    lease: float
    workers: int | Literal["auto"]
    backends: set[str]
    useful_jobs: int
    """How many of a cluster's jobs to ask for, when `workers` does not say."""

    @abstractmethod
    def open(self, folder: Path) -> Storage: ...

    @abstractmethod
    def find_parent(self, store: Store, storage: Storage) -> RunRecord | None:
        """The run to go on with. Refuses one that was made under other terms."""

    @abstractmethod
    def begin(self, store: Store, team: Team, parent: RunRecord | None) -> tuple[RunRecord, bool]:
        """In a turn, for a new command: the parent run, and whether there is work to do."""

    @abstractmethod
    def work(self, sitting: "Sitting") -> bool:
        """Until the parent run is finished. Gives whether this process wants another sitting."""

    @abstractmethod
    def follow(self, sitting: "Sitting") -> Callable[[], None]:
        """Gives a function that displays the whole team's progress."""

    def wants_more(self, sitting: "Sitting") -> bool:
        """For a process that only follows: whether others finished with less than it asked for."""
        return False

    def tidy(self, team: Team) -> None:  # noqa: B027
        """In a turn, as a process stops early."""

    @abstractmethod
    def require_unchanged(self) -> None:
        """Refuses to train the sweep with other code than it was planned with."""

    def require_hardware(self) -> None:
        for backend in self.backends:
            require_hardware(backend)


class Sitting:
    def __init__(self, store: Store, team: Team, parent: RunRecord, display: SweepDisplay) -> None:
        self.store, self.team, self.parent, self.display = store, team, parent, display
        self._next_sign = 0.0
        self._failures_shown: set[str] = set()

    def keep_up(self) -> bool:
        """Call several times a second. Gives whether it has looked at the storage again."""
        if time.monotonic() >= self._next_sign:
            sign = f"{self.team.storage_id} {uuid.uuid4().hex[:8]}"
            with suppress(StoreError):
                self.store.tag(self.parent.run_id, Tag.ALIVE, sign)
            self._next_sign = time.monotonic() + self.team.me.lease / BEATS_PER_LEASE
        if is_due := self.team.is_look_due:
            self.team.look()
            self.show_failures()
        return is_due

    def wait_until(self, is_over: Callable[[], object]) -> None:
        while not is_over():
            time.sleep(PAUSE_SECONDS)
            self.keep_up()

    def show_failures(self) -> None:
        for failure in self.team.failures:
            if failure.job not in self._failures_shown:
                self._failures_shown.add(failure.job)
                headline = str(failure.reason).partition("\n")[0]
                self.display.note(f"{failure.job} failed: {headline}")
