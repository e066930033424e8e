"""Feeds the repeats of jobs to this node's workers, and acts on their answers."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from evosearch.envs.making import registration
from evosearch.errors import MachineError
from evosearch.execution.bookkeeper import Bookkeeper
from evosearch.execution.estimates import TimeEstimate
from evosearch.execution.job import ActiveJob, Job
from evosearch.execution.pool import Pool
from evosearch.execution.worker import Done, Failure, Heartbeat, Message, WorkItem
from evosearch.results.records import Role, State
from evosearch.rollout.cuda.device import gpu_processes

_TESTED: tuple[Role, ...] = ("run", "winner", "baseline")
_RETRIES_OF_MACHINE_FAULTS = 2  # a dropped connection may be there again

_Repeat = tuple[ActiveJob, int]


class Runner:
    def __init__(
        self,
        bookkeeper: Bookkeeper,
        cores: int,
        retries: int,
        hang_seconds: float = math.inf,
        on_gpu: int = 0,
    ) -> None:
        """`on_gpu` is how many repeats share a GPU's launches, if one trains them."""
        self.estimate = TimeEstimate(on_gpu or cores)
        self._bookkeeper, self._retries = bookkeeper, retries
        processes = min(cores, gpu_processes()) if on_gpu else cores
        self._pool: Pool[_Repeat] = Pool(on_gpu or cores, processes, hang_seconds)
        self._active: list[ActiveJob] = []
        self._waiting: deque[_Repeat] = deque()

    @property
    def repeats_left(self) -> float:
        """Of the jobs under way, counted in trainings on the full budget."""
        return sum(
            a.job.share * (a.job.settings.repeats - sum(a.progress.values())) for a in self._active
        )

    def run(
        self, jobs: Iterable[Job | None], should_stop: Callable[[], bool], cores_each: int = 1
    ) -> None:
        """Takes the next job, which this node must hold, only when a worker is free. None in its
        place means to ask again later. `should_stop` is asked several times a second."""
        upcoming, has_more = iter(jobs), True
        while True:
            while self._pool.load < self._pool.size and (self._waiting or has_more):
                if self._waiting:
                    self._submit(self._waiting.popleft(), cores_each)
                    continue
                try:
                    if (job := next(upcoming)) is None:
                        break
                except StopIteration:
                    has_more = False
                else:
                    self._begin(job)
            if not (has_more or self._active):
                return
            for repeat, message in self._pool.messages():
                self._handle(*repeat, message)
            if should_stop():
                while self._active:
                    self._end(self._active[0], "killed", "The time limit was reached.")
                return

    def close(self) -> None:
        self._pool.close()

    def _begin(self, job: Job) -> None:
        if (active := self._bookkeeper.begin(job)) is None:
            return
        self._active.append(active)
        if job.refusal:
            self._end(active, "failed", job.refusal)
        elif (deaths := active.status.deaths) > self._retries:
            self._end(active, "failed", f"It was interrupted {deaths} times.")
        else:
            self._waiting += [(active, index) for index in range(job.settings.repeats)]

    def _submit(self, repeat: _Repeat, cores: int) -> None:
        active, index = repeat
        settings, role = active.job.settings, active.status.role
        item = WorkItem(
            settings.replace({"workers": cores}),
            index,
            role in _TESTED,
            active.job.start,
            active.checkpoints,
            registration(settings.env),
            time_test=role == "trial" and index == 0 and self.estimate.test_seconds is None,
        )
        self._pool.submit(repeat, item)

    def _handle(self, active: ActiveJob, index: int, message: Message) -> None:
        # A resumed job replays its checkpoints, which says nothing about the time of training.
        if not isinstance(message, Failure) and message.seconds and active.status.attempts == 1:
            self.estimate.record((active.status.name, index), message.seconds / active.job.share)
        match message:
            case Heartbeat():
                active.progress[index] = message.share
                self._bookkeeper.mark_training(active)
            case Done():
                self.estimate.test_seconds = message.test_seconds or self.estimate.test_seconds
                active.parts[index], active.progress[index] = message.result, 1.0
                state, reason = active.verdict()
                if state != "running":
                    self._end(active, state, reason)
            case Failure():
                self._retry_or_end(active, index, message)

    def _retry_or_end(self, active: ActiveJob, index: int, failure: Failure) -> None:
        counts = active.setbacks[failure.cause]
        most, count = max(counts.values(), default=0), counts[index] + 1
        counts[index] = count
        if failure.cause == "killed" and count > most:
            active.status = replace(active.status, deaths=active.status.deaths + 1)
        if failure.cause == "machine" and count > _RETRIES_OF_MACHINE_FAULTS:
            raise MachineError(
                f"{active.status.name} was stopped, through no fault of its settings. The same "
                f"command goes on once the cause is gone: {failure.reason}"
            )
        if failure.cause == "job" or active.status.deaths > self._retries:
            self._end(active, "failed", failure.reason)
        else:
            self._waiting.appendleft((active, index))

    def _end(self, active: ActiveJob, state: State, reason: str | None = None) -> None:
        self._pool.cancel(lambda repeat: repeat[0] is active)
        self._waiting = deque(repeat for repeat in self._waiting if repeat[0] is not active)
        self._bookkeeper.end(active, state, None if reason else active.result(), reason)
        self._active.remove(active)
