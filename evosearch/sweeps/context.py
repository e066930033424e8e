"""What every sweep provides, and what one process has while it works on one."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from evosearch.cluster.coordinator import Coordinator
from evosearch.cluster.record import SweepRecord
from evosearch.core.secrets import redact
from evosearch.execution.bookkeeper import Bookkeeper
from evosearch.execution.job import Job, JobHooks
from evosearch.execution.runner import Runner
from evosearch.reporting.progress import SweepDisplay
from evosearch.results.records import State
from evosearch.tracking.store import Store

_PAUSE_SECONDS, _SHOW_SECONDS = 0.1, 0.25


class Sweep[Record: SweepRecord](ABC):
    """A search or a grid, which any number of processes work on together. It can be pickled."""

    name: str
    size: int
    lease: float
    workers: int | Literal["auto"]
    backends: set[str]
    useful_jobs: int
    """How many of a cluster's jobs to ask for, when `workers` does not say."""
    hooks = JobHooks()

    @abstractmethod
    def open(self, folder: Path, edition: int | None) -> Record: ...

    @abstractmethod
    def must_start_over(self, store: Store, record: Record) -> bool:
        """Whether a new command needs a new record."""

    @abstractmethod
    def begin(self, store: Store, coordinator: Coordinator[Record]) -> str | None:
        """In a new command's transaction: gives the record a parent run, and reopens it if there
        is work to do. Gives the reason to wait and call again, if there is one."""

    @abstractmethod
    def work(self, context: "SweepContext[Record]") -> bool:
        """Until the sweep has ended. Gives whether this process wants to begin again."""

    @abstractmethod
    def show_progress(self, context: "SweepContext[Record]") -> None: ...

    @abstractmethod
    def require_unchanged(self) -> None:
        """Refuses to train the sweep with other code than it was planned with."""

    def announce(self, context: "SweepContext[Record]", workers: str) -> None:  # noqa: B027
        """Says what is about to be done."""

    def wants_more(self, context: "SweepContext[Record]") -> bool:
        """For a process that only follows: whether others finished with less than it asked for."""
        return False

    def set_state(
        self, store: Store, record: Record, state: State, reason: str | None = None
    ) -> None:
        """In a transaction. MLflow comes first, so that a finished record is always shown."""
        if state == "running":
            store.reopen(record.parent_id)
        else:
            store.finish(record.parent_id, state, reason=reason)
        record.set("state", [state, reason and redact(reason)])


def retry_failures(record: SweepRecord) -> None:
    """For a new command. A failure that has steered the search stays."""
    for job in record.jobs():
        if job.state == "failed" and job.role != "trial":
            record.put(replace(job, state="killed", deaths=0))


class SweepContext[Record: SweepRecord]:
    def __init__(
        self,
        sweep: Sweep[Record],
        store: Store,
        coordinator: Coordinator[Record],
        display: SweepDisplay,
    ) -> None:
        self.store, self.coordinator, self.display = store, coordinator, display
        self.record = coordinator.record
        self.bookkeeper = Bookkeeper(store, coordinator, sweep.hooks)
        self.set_state = partial(sweep.set_state, store, self.record)
        self._sweep, self._next_show = sweep, 0.0
        self._failures_shown = {job.name for job in self.record.jobs() if job.state == "failed"}

    def keep_up(self) -> None:
        """Call several times a second."""
        if self.coordinator.is_refresh_due:
            self.coordinator.refresh()
        if time.monotonic() >= self._next_show:
            self.show()

    def show(self) -> None:
        self._next_show = time.monotonic() + _SHOW_SECONDS
        self._sweep.show_progress(self)
        for job in self.record.jobs():
            if job.state == "failed" and job.name not in self._failures_shown:
                self._failures_shown.add(job.name)
                self.display.note(f"{job.name} failed: " + str(job.reason).partition("\n")[0])

    def _is_finished(self, name: str) -> bool:
        job = self.record.job(name)
        return job is not None and job.finished

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            time.sleep(_PAUSE_SECONDS)
            self.keep_up()

    def run_all(self, runner: Runner, jobs: Sequence[Job], watch: Callable[[float], None]) -> None:
        """Until each job has finished, here or on another node. `watch` is given the repeats that
        this node has left. Cores beyond one for each repeat go to the repeats' rollouts."""
        coordinator, backlog = self.coordinator, deque[Job]()

        def claims() -> Iterator[Job | None]:
            while left := [job for job in jobs if not self._is_finished(job.status.name)]:
                backlog.extend(left)
                while backlog:
                    job = backlog.popleft()
                    take = partial(coordinator.take, job.status)
                    if coordinator.is_available(job.status.name) and coordinator.transaction(take):
                        yield job
                yield None

        def should_stop() -> bool:
            self.keep_up()
            unstarted = sum(job.settings.repeats for job in backlog)
            watch(runner.repeats_left + self.coordinator.own_share * unstarted)
            return False

        repeats = sum(job.settings.repeats for job in jobs)
        runner.run(claims(), should_stop, max(1, self.coordinator.me.cores // repeats))
        self.show()
