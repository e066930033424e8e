"""Trains the children of one parent run on the workers, a repeat at a time, and logs them.

A job whose run has already finished is answered from the store; an interrupted one goes on in
the run that it had. So a sweep resumes, or takes over from another process, by asking for the same
jobs again.
"""

import math
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evosearch.cluster.coordinator import Ending
from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.envs import making
from evosearch.execution.estimates import Pace
from evosearch.execution.pool import Pool
from evosearch.execution.worker import BEGUN, Beat, Done, Message, Order
from evosearch.policies.saved import SavedPolicy
from evosearch.results.records import Role, RunRecord, State
from evosearch.results.training import Repeat, Result
from evosearch.settings.run import Settings
from evosearch.sweeps.context import Sitting
from evosearch.tracking import artifacts
from evosearch.tuning.objectives import Objective
from evosearch.tuning.trials import FINISHED

_TESTED: tuple[Role, ...] = ("run", "winner", "baseline")
_CHOOSING: tuple[Role, ...] = ("trial", "finalist")
_GPU_PROCESSES = 2  # one runs its strategies while the other has the GPU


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
    scorer: Objective | None = None
    prune: Callable[[Sequence[Repeat]], bool] | None = None
    """Asked after each repeat but the last. Without it, the repeats run side by side."""
    refusal: str | None = None
    """Why it fails without being tried."""
    is_new: bool = False
    """Known to have no run yet."""


@dataclass(frozen=True)
class Outcome:
    job: Job
    state: State
    repeats: Sequence[Repeat] = ()
    reason: str | None = None

    @property
    def ending(self) -> Ending:
        scores = self.job.scorer.scores(self.repeats) if self.job.scorer else ()
        return Ending(self.job.name, self.state, scores, self.reason)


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
        self, sitting: Sitting, retries: int, patience: float = math.inf, on_gpu: int = 0
    ) -> None:
        """`on_gpu` is how many repeats share a GPU's launches, if one trains them."""
        self._sitting = sitting
        self._store, self._team, self._parent = sitting.store, sitting.team, sitting.parent
        cores = self._team.me.cores
        size = on_gpu or cores
        self.pace = Pace(size)
        self._retries = retries
        self._pool: Pool[_Unit] = Pool(
            size, min(cores, _GPU_PROCESSES) if on_gpu else cores, patience
        )
        self._checkpoints = self._store.files / "studies" / "checkpoints" / self._parent.run_id
        self._backlog: deque[Job] = deque()
        self._open: list[_Open] = []
        self._waiting: deque[_Unit] = deque()
        self.mark_orphans()

    @property
    def repeats_left(self) -> float:
        """Of the jobs under way here, and this process's share of those `run_all` has not begun."""
        begun = sum(o.job.settings.repeats - sum(o.shares.values()) for o in self._open)
        return begun + self._team.own_share * sum(job.settings.repeats for job in self._backlog)

    def run_all(self, jobs: Sequence[Job], watch: Callable[[], None]) -> list[Ending]:
        """Shares the jobs with the team, and gives how each ended, here or elsewhere.

        Cores beyond one for each repeat go to the repeats' rollouts.
        """
        team, endings = self._team, {}

        def claims() -> Iterator[Job | None]:
            while unended := [job for job in jobs if job not in endings]:
                self._backlog = deque(unended)
                while self._backlog:
                    if team.take((job := self._backlog.popleft()).name):
                        yield job
                    elif ending := team.ending(job.name):
                        endings[job] = ending
                if len(endings) < len(jobs):
                    yield None

        def stop() -> bool:
            self._sitting.keep_up()
            watch()
            return False

        cores_each = max(1, team.me.cores // sum(job.settings.repeats for job in jobs))
        for outcome in self.run(claims(), stop, cores_each):
            endings[outcome.job] = outcome.ending
            team.turn(partial(team.release, outcome.job.name, outcome.ending))
        self._sitting.show_failures()
        return [endings[job] for job in jobs]

    def run(
        self, jobs: Iterable[Job | None], stop: Callable[[], bool], cores_each: int = 1
    ) -> Iterator[Outcome]:
        """Takes the next job, which this process must hold, only when a worker is free. None in
        its place means to ask again later. `stop` is asked several times a second."""
        upcoming, more = iter(jobs), True
        while True:
            while self._pool.has_room and (self._waiting or more):
                if self._waiting:
                    self._submit(self._waiting.popleft(), cores_each)
                    continue
                try:
                    if (job := next(upcoming)) is None:
                        break
                except StopIteration:
                    more = False
                else:
                    if outcome := self._begin(job):
                        yield outcome
            if not (more or self._open):
                return
            for unit, message in self._pool.messages():
                if outcome := self._handle(unit, message):
                    yield outcome
            if stop():
                yield from self._abandon("The time limit was reached.")
                return

    def close(self) -> None:
        self._pool.close()

    def mark_orphans(self) -> None:
        """Runs that say they are running, though nobody has them."""

        def mark() -> None:
            for run in self._store.find(parent=self._parent.run_id, state="running"):
                name = run.tags[Tag.JOB]
                if self._team.is_elsewhere(name):
                    continue
                # A server that restarts may create a run twice.
                if (twin := self._earlier(name)) and twin.run_id != run.run_id:
                    self._store.discard(run.run_id)
                else:
                    self._bury(run)

        self._team.turn(mark)

    def _bury(self, run: RunRecord) -> RunRecord:
        """Only a run that was really training may have caused its process's death."""
        suspect = (self._checkpoints / run.run_id / BEGUN).exists()
        count = {Tag.INTERRUPTIONS: int(run.tags.get(Tag.INTERRUPTIONS, 0)) + suspect}
        self._store.finish(run.run_id, "killed", reason="Its process died.", tags=count)
        return self._store.get(run.run_id)

    def _earlier(self, name: str) -> RunRecord | None:
        runs = self._store.find(parent=self._parent.run_id, tags={Tag.JOB: name})
        return max(reversed(runs), key=lambda run: run.state in FINISHED, default=None)

    def _begin(self, job: Job) -> Outcome | None:
        earlier = None if job.is_new else self._earlier(job.name)
        if earlier and earlier.state == "running":
            earlier = self._bury(earlier)
        if earlier is None:
            run_id = self._store.start(
                job.settings,
                job.role,
                job.name,
                parent=self._parent.run_id,
                study=self._parent.study,
                tags={**job.tags, Tag.JOB: job.name},
                start=job.start,
            )
        elif earlier.state == "failed" and job.role in _CHOOSING:
            return Outcome(job, "failed", reason=earlier.reason)
        elif earlier.state in ("complete", "pruned"):
            shutil.rmtree(self._checkpoints / earlier.run_id, ignore_errors=True)
            return Outcome(job, earlier.state, artifacts.read_result(earlier.folder()).repeats)
        else:
            run_id = earlier.run_id
            (self._checkpoints / run_id / BEGUN).unlink(missing_ok=True)
            self._store.reopen(run_id, job.start)
        interruptions = int(earlier.tags.get(Tag.INTERRUPTIONS, 0)) if earlier else 0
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
            making.registration(job.settings.env),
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
        self._team.look()  # a result that comes after the lease has passed on is discarded
        job = opened.job
        result = None if reason else opened.merged()
        metrics = job.scorer.metrics(result.repeats) if job.scorer and result else {}
        # A failed winner or grid point starts afresh when its command is typed again.
        reset = {Tag.INTERRUPTIONS: 0} if state == "failed" else {}
        self._store.finish(opened.run_id, state, result, reason=reason, metrics=metrics, tags=reset)
        # Another machine may have to read it, and cannot see what waits on this one's disk.
        self._store.require_delivered(opened.run_id)
        self._open.remove(opened)
        if state in FINISHED:
            shutil.rmtree(self._checkpoints / opened.run_id, ignore_errors=True)
        return Outcome(job, state, result.repeats if result else (), reason)

    def _abandon(self, reason: str) -> Iterator[Outcome]:
        for opened in list(self._open):
            yield self._end(opened, "killed", reason)
