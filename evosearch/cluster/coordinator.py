"""The processes that share a sweep: who is alive, which jobs each holds, and how jobs ended.

All of it is notes in the sweep's storage. A member keeps a seat there, and renews its lease by
changing a heartbeat. The others time its silence on their own clocks, so no two clocks need agree.
"""

import hashlib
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
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from evosearch.cluster.storage import Storage
from evosearch.core.secrets import redact
from evosearch.results.records import State
from evosearch.tracking.errors import StoreError

T = TypeVar("T")
log = logging.getLogger(__name__)

BEATS_PER_LEASE = 4
_LOOK_SECONDS = 0.2
_LOOK_SECONDS_PER_MEMBER = 0.05  # so that a large team's looks do not fill the storage's time


class LeaseLostError(StoreError):
    """The others took this member for dead, and its jobs are theirs."""


@dataclass(frozen=True)
class Member:
    token: str
    host: str
    lease: float
    cores: int
    size: int
    """The trials or points that it wants the sweep to have."""
    parent: str | None = None
    """The sweep's MLflow run. A member has a seat once it has this."""
    jobs: list[str] = field(default_factory=list)
    selection: dict[str, int] | None = None
    """The terms of the final selection that it takes part in."""


@dataclass(frozen=True)
class Ending:
    """How a job ended, for the members that did not run it."""

    job: str
    state: State
    scores: tuple[float, ...] = ()
    reason: str | None = None


@dataclass
class _Watch:
    beat: str | None
    silence: float = 0.0
    stirred: bool = False


class Team:
    """One member's view. Methods marked "in a turn" belong inside the work given to `turn`."""

    def __init__(self, storage: Storage, folder: Path, lease: float, cores: int, size: int) -> None:
        self.storage = storage
        self.me = Member(uuid.uuid4().hex, socket.gethostname(), lease, cores, size)
        self._folder = folder / "members"
        self._seat: int | None = None
        self._notes: dict[str, Any] = {}
        self._seats: list[Member | None] = []
        self._watches: dict[str, _Watch] = {}
        self._looked = time.monotonic()

    @property
    def others(self) -> list[Member]:
        """Those whose leases held at the last look."""
        return [m for m in self._seated_others() if self._watches[m.token].silence < m.lease]

    @property
    def working(self) -> list[Member]:
        """The others that train, which a process that launched jobs does not."""
        return [member for member in self.others if member.cores]

    @property
    def selection(self) -> dict[str, int] | None:
        return next((m.selection for m in (self.me, *self.others) if m.selection), None)

    @property
    def own_share(self) -> float:
        """Of the team's cores."""
        return self.me.cores / sum(member.cores for member in (self.me, *self.others))

    @property
    def storage_id(self) -> str | None:
        """The same for all who share the storage, whatever they call it."""
        return self._notes.get("id")

    def has_stirred(self, member: Member) -> bool:
        """Whether it has been seen alive, and not just seated."""
        return self._watches[member.token].stirred

    def holds(self, job: str) -> bool:
        return _key(job) in self.me.jobs

    def is_elsewhere(self, job: str) -> bool:
        return any(_key(job) in member.jobs for member in self.others)

    def is_open(self, job: str) -> bool:
        return not (self.holds(job) or self.is_elsewhere(job) or self.ending(job))

    def ending(self, job: str) -> Ending | None:
        note = self._notes.get(f"ending {_key(job)}")
        return _ending(note) if note and note["round"] == self._notes["round"] else None

    @property
    def ended_count(self) -> int:
        return len(self._ending_notes())

    @property
    def failures(self) -> list[Ending]:
        return [_ending(note) for note in self._ending_notes() if note["state"] == "failed"]

    def _ending_notes(self) -> list[dict[str, Any]]:
        notes = (note for key, note in self._notes.items() if key.startswith("ending "))
        return [note for note in notes if note["round"] == self._notes["round"]]

    @property
    def is_look_due(self) -> bool:
        pause = max(_LOOK_SECONDS, _LOOK_SECONDS_PER_MEMBER * len(self._watches))
        return time.monotonic() - self._looked >= pause

    def look(self) -> None:
        """Waits for nobody's turn. Raises LeaseLostError if the seat is no longer this member's."""
        self.storage.patiently(self._read)

    def turn(self, work: Callable[[], T]) -> T:
        """Does the work while no other member changes anything. It may be done more than once."""
        before = self.me

        def attempt() -> tuple[T, int | None]:
            self.me = before
            with self.storage.exclusively():
                self._read()
                self._evict()
                return work(), self._write_seat()

        try:
            result, self._seat = self.storage.patiently(attempt)
        except BaseException:
            self.me = before
            raise
        return result

    def change(self, **changes: Any) -> None:
        """In a turn."""
        self.me = replace(self.me, **changes)

    def hold(self, job: str) -> None:
        """In a turn."""
        self.change(jobs=[*self.me.jobs, _key(job)])

    def release(self, job: str, ending: Ending | None = None) -> None:
        """In a turn. Without an ending, the job is for anyone to take again."""
        if ending:
            note = asdict(ending) | {"job": redact(job), "round": self._notes["round"]}
            self._note(f"ending {_key(job)}", note)
        self.change(jobs=[key for key in self.me.jobs if key != _key(job)])

    def take(self, job: str) -> bool:
        """Holds the job, unless it is held or has ended."""

        def take() -> bool:
            if is_open := self.is_open(job):
                self.hold(job)
            return is_open

        return self.is_open(job) and self.turn(take)

    def new_round(self) -> None:
        """In a turn. Forgets the endings, so that a new command judges each job by its run."""
        self._note("round", uuid.uuid4().hex)
        if self.storage_id is None:
            self._note("id", uuid.uuid4().hex)

    @contextmanager
    def alive(self) -> Iterator[None]:
        """Beats, and holds a lock by which this machine learns of the member's death at once."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(self.me.lease / BEATS_PER_LEASE):
                if (seat := self._seat) is not None:
                    with suppress(Exception):  # the main thread meets the same trouble, and says so
                        self.storage.note(f"beat {seat}", uuid.uuid4().hex)

        (self._folder / self.me.token).mkdir(parents=True)
        threading.Thread(target=beat, daemon=True).start()
        try:
            with self._life_lock(self.me):
                yield
        finally:
            ended.set()
            if self._own_seat() is None:
                shutil.rmtree(self._folder / self.me.token, ignore_errors=True)

    def _read(self) -> None:
        self._notes = notes = dict(self.storage.notes())
        keys = takewhile(notes.__contains__, (f"seat {seat}" for seat in count()))
        self._seats = [notes[key] and Member(**notes[key]) for key in keys]
        if self._seat is not None and self._own_seat() is None:
            raise LeaseLostError(
                f"This process was silent for over {self.me.lease:g} s, which is search.lease. "
                "Others have taken over its work, so its results are discarded."
            )
        now = time.monotonic()
        gap, self._looked = now - self._looked, now
        self._watches = {
            member.token: self._watch(member, notes.get(f"beat {seat}"), gap)
            for seat, member in enumerate(self._seats)
            if member and member.token != self.me.token
        }

    def _watch(self, member: Member, beat: str | None, gap: float) -> _Watch:
        watch = self._watches.get(member.token)
        if watch is None:
            watch = _Watch(beat)
        elif watch.beat != beat:
            watch = _Watch(beat, stirred=True)
        else:  # A long gap was our own silence, or the storage's.
            watch.silence += min(gap, member.lease / BEATS_PER_LEASE)
        if self._has_died_here(member):
            watch.silence = member.lease
        return watch

    def _has_died_here(self, member: Member) -> bool:
        if member.host == self.me.host and (self._folder / member.token).is_dir():
            with suppress(Timeout, FileNotFoundError), self._life_lock(member):
                return True
        return False

    def _life_lock(self, member: Member) -> FileLock:
        return FileLock(self._folder / member.token / "alive.lock", blocking=False)

    def _seated_others(self) -> Iterator[Member]:
        return (member for member in self._seats if member and member.token != self.me.token)

    def _own_seat(self) -> int | None:
        seats = enumerate(self._seats)
        return next((seat for seat, m in seats if m and m.token == self.me.token), None)

    def _evict(self) -> None:
        alive = self.others
        for member in [m for m in self._seated_others() if m not in alive]:
            self._put(self._seats.index(member), None)
            shutil.rmtree(self._folder / member.token, ignore_errors=True)
            if member.host != self.me.host:
                log.warning("The lease of a process on %s has expired.", member.host)

    def _write_seat(self) -> int | None:
        seat, mine = self._own_seat(), self.me if self.me.parent else None
        if seat is None and mine:
            seat = [*self._seats, None].index(None)
        if seat is not None and self._seats[seat : seat + 1] != [mine]:
            self._put(seat, mine)
        return seat if mine else None

    def _put(self, seat: int, member: Member | None) -> None:
        self._note(f"seat {seat}", member and asdict(member))
        self._seats[seat : seat + 1] = [member]

    def _note(self, key: str, value: Any) -> None:
        self.storage.note(key, value)
        self._notes[key] = value


def _ending(note: dict[str, Any]) -> Ending:
    return Ending(note["job"], note["state"], tuple(note["scores"]), note["reason"])


def _key(job: str) -> str:
    """The same for a job's name as for its tag in MLflow, where passwords are hidden."""
    return hashlib.sha256(redact(job).encode(errors="backslashreplace")).hexdigest()[:16]
