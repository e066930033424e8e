"""The processes that share a sweep: which are alive, and which jobs each one holds.

Each is a node with a slot in the sweep's record, and renews its lease by changing a heartbeat
there. The others time its silence on their own clocks, so no two clocks need to agree.
"""

import logging
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Final

from evosearch.cluster.record import SweepRecord
from evosearch.results.records import JobStatus
from evosearch.runs.recovery import is_abandoned, life_lock
from evosearch.tracking.errors import StoreError

log = logging.getLogger(__name__)

BEATS_PER_LEASE = 4
_REFRESH_SECONDS = 0.2
_REFRESH_SECONDS_PER_NODE = 0.05  # so that many nodes do not keep the storage busy


class LeaseLostError(StoreError):
    """The others took this node for dead, and its jobs are theirs."""


@dataclass(frozen=True)
class Node:
    lease: float
    cores: int
    size: int
    """The trials or points that it wants the sweep to have."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    host: str = field(default_factory=lambda: socket.gethostname())
    has_joined: bool = False
    jobs: list[str] = field(default_factory=list)
    is_selecting: bool = False
    """Whether it takes part in a final selection, which ends the trials for all."""


@dataclass
class _Pulse:
    beat: str | None
    silence: float = 0.0
    has_changed: bool = False


class Coordinator[Record: SweepRecord]:
    """One node's view. Methods that change anything belong in the work given to `transaction`."""

    def __init__(
        self, record: Record, folder: Path, me: Node, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.record: Final = record
        self.me = me
        self._folder = folder / "nodes"
        self._clock, self._refreshed = clock, clock()
        self._slot: int | None = None
        self._slots: list[Node | None] = []
        self._pulses: dict[str, _Pulse] = {}

    @property
    def others(self) -> list[Node]:
        """Those whose leases held at the last refresh."""
        return [n for n in self._listed_others() if self._pulses[n.token].silence < n.lease]

    @property
    def working(self) -> list[Node]:
        """The others that train, which a process that launched jobs does not."""
        return [node for node in self.others if node.cores]

    @property
    def is_selecting(self) -> bool:
        return any(node.is_selecting for node in (self.me, *self.others))

    @property
    def own_share(self) -> float:
        """Of all the nodes' cores."""
        return self.me.cores / sum(node.cores for node in (self.me, *self.others))

    def was_seen_alive(self, node: Node) -> bool:
        return self._pulses[node.token].has_changed

    def is_held(self, name: str) -> bool:
        return any(name in node.jobs for node in (self.me, *self.others))

    def is_available(self, name: str) -> bool:
        job = self.record.job(name)
        return not (job and job.finished) and not self.is_held(name)

    @property
    def is_refresh_due(self) -> bool:
        pause = max(_REFRESH_SECONDS, _REFRESH_SECONDS_PER_NODE * len(self._pulses))
        return self._clock() - self._refreshed >= pause

    def refresh(self) -> None:
        """Waits for no transaction. Raises LeaseLostError if this node has lost its slot."""
        self.record.storage.with_retry(self._read)

    def transaction[T](self, work: Callable[[], T]) -> T:
        """Does the work while no other node changes anything. It may be done more than once."""
        before, storage = self.me, self.record.storage

        def attempt() -> tuple[T, int | None]:
            self.me = before
            with storage.transaction(self.record.study_id):
                self._read()
                self._evict_the_dead()
                return work(), self._write_own_slot()

        try:
            result, self._slot = storage.with_retry(attempt)
        except BaseException:
            self.me = before
            raise
        return result

    def update(self, **changes: Any) -> None:
        self.me = replace(self.me, **changes)

    def take(self, new: JobStatus) -> bool:
        """Gives whether the job was available, and is now this node's."""
        if is_available := self.is_available(new.name):
            job = self.record.job(new.name) or new
            self.record.put(replace(job, state="running", attempts=job.attempts + 1, reason=None))
            self.update(jobs=[*self.me.jobs, job.name])
        return is_available

    def release(self, job: JobStatus) -> None:
        """Records how the job ended. Unless it has finished, any node may take it again."""
        self._end_attempt(job)
        self.update(jobs=[name for name in self.me.jobs if name != job.name])

    def release_all(self) -> None:
        for job in filter(None, map(self.record.job, self.me.jobs)):
            self.release(replace(job, state="killed"))

    def beat(self) -> None:
        if (slot := self._slot) is not None:
            storage, study_id = self.record.storage.optuna, self.record.study_id
            storage.set_study_system_attr(study_id, f"beat {slot}", uuid.uuid4().hex)

    @contextmanager
    def alive(self) -> Iterator[None]:
        """Beats, and holds a lock by which this machine learns of the node's death at once."""
        ended, folder = threading.Event(), self._folder / self.me.token

        def keep_beating() -> None:
            while not ended.wait(self.me.lease / BEATS_PER_LEASE):
                with suppress(Exception):  # the main thread meets the same trouble, and says so
                    self.beat()

        folder.mkdir(parents=True)
        threading.Thread(target=keep_beating, daemon=True).start()
        try:
            with life_lock(folder):
                yield
        finally:
            ended.set()
            if self._own_slot() is None:
                shutil.rmtree(folder, ignore_errors=True)

    def _end_attempt(self, job: JobStatus) -> None:
        recorded = self.record.job(job.name)
        if not (recorded and recorded.finished):  # by a transaction whose answer was lost
            self.record.put(replace(job, is_training=False))

    def _read(self) -> None:
        self.record.refresh()
        attrs = self.record.attrs
        keys = takewhile(attrs.__contains__, (f"slot {slot}" for slot in count()))
        self._slots = [attrs[key] and Node(**attrs[key]) for key in keys]
        if self._slot is not None and self._own_slot() is None:
            raise LeaseLostError(
                f"This process was silent for over {self.me.lease:g} s, which is search.lease. "
                "Others have taken over its work, so its results are discarded."
            )
        now = self._clock()
        gap, self._refreshed = now - self._refreshed, now
        self._pulses = {
            node.token: self._pulse(node, attrs.get(f"beat {slot}"), gap)
            for slot, node in enumerate(self._slots)
            if node and node.token != self.me.token
        }

    def _pulse(self, node: Node, beat: str | None, gap: float) -> _Pulse:
        pulse = self._pulses.get(node.token)
        if pulse is None or pulse.beat != beat:
            pulse = _Pulse(beat, has_changed=pulse is not None)
        else:  # A long gap was our own silence, or the storage's, and does not count in full.
            pulse.silence += min(gap, node.lease / BEATS_PER_LEASE)
        if node.host == self.me.host and is_abandoned(self._folder / node.token):
            pulse.silence = node.lease
        return pulse

    def _listed_others(self) -> Iterator[Node]:
        return (node for node in self._slots if node and node.token != self.me.token)

    def _own_slot(self) -> int | None:
        slots = enumerate(self._slots)
        return next((slot for slot, node in slots if node and node.token == self.me.token), None)

    def _evict_the_dead(self) -> None:
        alive = self.others
        for node in [node for node in self._listed_others() if node not in alive]:
            # Only a job that was really training may have caused the death.
            for job in filter(None, map(self.record.job, node.jobs)):
                self._end_attempt(replace(job, state="killed", deaths=job.deaths + job.is_training))
            self._write_slot(self._slots.index(node), None)
            shutil.rmtree(self._folder / node.token, ignore_errors=True)
            if node.host != self.me.host:
                log.warning("The lease of a process on %s has expired.", node.host)

    def _write_own_slot(self) -> int | None:
        slot, me = self._own_slot(), self.me if self.me.has_joined else None
        if slot is None and me:
            slot = [*self._slots, None].index(None)
        if slot is not None and self._slots[slot : slot + 1] != [me]:
            self._write_slot(slot, me)
        return slot if me else None

    def _write_slot(self, slot: int, node: Node | None) -> None:
        self.record.set(f"slot {slot}", node and asdict(node))
        self._slots[slot : slot + 1] = [node]
