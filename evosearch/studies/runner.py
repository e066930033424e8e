"""Trains the children of one parent run on the workers, a repeat at a time, and logs them.

A job whose run has already finished is answered from the store; an interrupted one goes on in
the run that it had. So a sweep resumes by asking for the same jobs again.
"""

import math
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from evosearch import artifacts, environments
from evosearch.policies.saved import SavedPolicy
from evosearch.records import Role, RunRecord, State
from evosearch.results import Repeat, Result
from evosearch.settings.run import Settings
from evosearch.studies import tags
from evosearch.studies.objectives import Scorer
from evosearch.studies.pace import Pace
from evosearch.studies.pool import Message, Pool
from evosearch.studies.trials import FINISHED
from evosearch.studies.worker import BEGUN, Beat, Done, Order
from evosearch.tracking.secrets import redact
from evosearch.tracking.store import Store

_TESTED: tuple[Role, ...] = ("run", "winner", "baseline")
_CHOOSING: tuple[Role, ...] = ("trial", "finalist")


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    """Unique among the parent's children."""
    role: Role
    settings: Settings
    start: SavedPolicy | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    share: float = 1.0
    """Of the full budget, for time estimates."""
    scorer: Scorer | None = None
    prune: Callable[[Sequence[Repeat]], bool] | None = None
    """Asked after each repeat but the last. Without it, the repeats run side by side."""
    refusal: str | None = None
    """Why it fails without being tried."""


@dataclass(frozen=True)
class Outcome:
    job: Job
    state: State
    repeats: Sequence[Repeat] = ()
    reason: str | None = None


@dataclass(eq=False)
class _Open:
    """A job under way."""

    job: Job
    run_id: str
    interruptions: int
    resumed: bool
    parts: dict[int, Result] = field(default_factory=dict)
    shares: dict[int, float] = field(default_factory=dict)

    def merged(self) -> Result:
        """What one process would have made of all the repeats."""
        parts = [part for _, part in sorted(self.parts.items())]
        best = max(parts, key=lambda part: part.validation_return)
        repeats = tuple(part.repeats[0] for part in parts)
        return replace(best, settings=self.job.settings, repeats=repeats)


_Unit = tuple[_Open, int]


class Runner:
    def __init__(
        self, store: Store, parent: RunRecord, cores: int, retries: int, patience: float = math.inf
    ) -> None:
        self.pace = Pace(cores)
        self._store = store
        self._parent = parent
        self._retries = retries
        self._pool: Pool[_Unit] = Pool(cores, patience)
        self._checkpoints = store.files / "studies" / "checkpoints" / parent.run_id
        self._mark_orphans()
        self._earlier = {run.tags[tags.JOB]: run for run in store.find(parent=parent.run_id)}
        self._backlog: deque[Job] = deque()
        self._open: list[_Open] = []
        self._waiting: deque[_Unit] = deque()

    @property
    def repeats_left(self) -> float:
        """Of the jobs under way, and of those that `run_all` has not begun."""
        begun = sum(o.job.settings.repeats - sum(o.shares.values()) for o in self._open)
        return begun + sum(job.settings.repeats for job in self._backlog)

    def run_all(self, jobs: Sequence[Job], stop: Callable[[], bool]) -> Iterator[Outcome]:
        """Cores beyond one for each repeat go to the repeats' rollouts."""
        self._backlog = deque(jobs)
        cores_each = max(1, self._pool.size // sum(job.settings.repeats for job in jobs))
        return self.run((self._backlog.popleft() for _ in jobs), stop, cores_each)

    def run(
        self, jobs: Iterable[Job], stop: Callable[[], bool], cores_each: int = 1
    ) -> Iterator[Outcome]:
        """Takes the next job only when a worker is free. `stop` is asked several times a second."""
        upcoming = iter(jobs)
        while True:
            while self._pool.has_room:
                if self._waiting:
                    self._submit(self._waiting.popleft(), cores_each)
                elif (job := next(upcoming, None)) is None:
                    break
                elif outcome := self._begin(job):
                    yield outcome
            if not self._open:
                return
            for unit, message in self._pool.messages():
                if outcome := self._handle(unit, message):
                    yield outcome
            if stop():
                yield from self._abandon("The time limit was reached.")
                return

    def close(self) -> None:
        self._pool.close()

    def _mark_orphans(self) -> None:
        """Runs that a killed sweep left. Only one that was really training may have caused it."""
        for run in self._store.find(parent=self._parent.run_id, state="running"):
            suspect = (self._checkpoints / run.run_id / BEGUN).exists()
            count = {tags.INTERRUPTIONS: int(run.tags.get(tags.INTERRUPTIONS, 0)) + suspect}
            self._store.finish(run.run_id, "killed", reason="Its process died.", tags=count)

    def _begin(self, job: Job) -> Outcome | None:
        earlier = self._earlier.pop(job.name, None)
        if earlier is None:
            run_id = self._store.start(
                job.settings,
                job.role,
                job.name,
                parent=self._parent.run_id,
                study=self._parent.study,
                tags={**job.tags, tags.JOB: job.name},
                start=job.start,
            )
        elif earlier.state == "failed" and job.role in _CHOOSING:
            return Outcome(job, "failed", reason=earlier.reason)
        elif earlier.state in ("complete", "pruned"):
            return Outcome(job, earlier.state, artifacts.read_result(earlier.folder()).repeats)
        else:
            run_id = earlier.run_id
            (self._checkpoints / run_id / BEGUN).unlink(missing_ok=True)
            self._store.reopen(run_id, job.start)
        interruptions = int(earlier.tags.get(tags.INTERRUPTIONS, 0)) if earlier else 0
        opened = _Open(job, run_id, interruptions, resumed=earlier is not None)
        self._open.append(opened)
        if job.refusal:
            return self._end(opened, "failed", job.refusal)
        if interruptions > self._retries:
            return self._end(opened, "failed", f"It was interrupted {interruptions} times.")
        self._waiting += [(opened, i) for i in range(1 if job.prune else job.settings.repeats)]
        return None

    def _submit(self, unit: _Unit, cores: int) -> None:
        opened, repeat = unit
        job = opened.job
        order = Order(
            job.settings.replace({"workers": cores}),
            repeat,
            job.role in _TESTED,
            job.start,
            self._checkpoints / opened.run_id,
            environments.registration(job.settings.env),
            time_test=job.role == "trial" and repeat == 0 and self.pace.test_seconds is None,
        )
        self._pool.submit(unit, order)

    def _handle(self, unit: _Unit, message: Message) -> Outcome | None:
        opened, repeat = unit
        job = opened.job
        if isinstance(message, Beat | Done) and message.seconds and not opened.resumed:
            self.pace.record((opened.run_id, repeat), message.seconds / job.share)
        if isinstance(message, Beat):
            opened.shares[repeat] = message.share
            return None
        if isinstance(message, Done):
            self.pace.test_seconds = message.test_seconds or self.pace.test_seconds
            opened.parts[repeat], opened.shares[repeat] = message.result, 1.0
            return self._advance(opened)
        opened.interruptions += 1
        if message.interrupted and opened.interruptions <= self._retries:
            self._waiting.appendleft(unit)
            return None
        return self._end(opened, "failed", redact(message.reason))

    def _advance(self, opened: _Open) -> Outcome | None:
        job, done = opened.job, len(opened.parts)
        if not math.isfinite(opened.merged().validation_return):
            return self._end(opened, "failed", "Its validation return is not a finite number.")
        if done == job.settings.repeats:
            return self._end(opened, "complete")
        if job.prune:
            if job.prune(opened.merged().repeats):
                return self._end(opened, "pruned")
            self._waiting.appendleft((opened, done))
        return None

    def _end(self, opened: _Open, state: State, reason: str | None = None) -> Outcome:
        self._pool.cancel(lambda unit: unit[0] is opened)
        self._waiting = deque(unit for unit in self._waiting if unit[0] is not opened)
        job = opened.job
        result = None if reason else opened.merged()
        metrics = job.scorer.metrics(result.repeats) if job.scorer and result else {}
        # A failed winner or grid point starts afresh when its command is typed again.
        reset = {tags.INTERRUPTIONS: 0} if state == "failed" else {}
        self._store.finish(opened.run_id, state, result, reason=reason, metrics=metrics, tags=reset)
        self._open.remove(opened)
        if state in FINISHED:
            shutil.rmtree(self._checkpoints / opened.run_id, ignore_errors=True)
        return Outcome(job, state, result.repeats if result else (), reason)

    def _abandon(self, reason: str) -> Iterator[Outcome]:
        for opened in list(self._open):
            yield self._end(opened, "killed", reason)
