"""A plain `-m` sweep: every point is an ordinary run, and all share one parent."""

import uuid
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evosearch.cluster.coordinator import Coordinator
from evosearch.cluster.launchers import Launcher
from evosearch.cluster.record import SweepRecord
from evosearch.cluster.storage import open_storage
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.execution.job import Job, JobHooks
from evosearch.execution.runner import Runner
from evosearch.provenance.identity import digest, identity_of, require_same
from evosearch.results.records import JobStatus, RunRecord
from evosearch.rollout.backend import BACKENDS
from evosearch.runs.studies import run_of
from evosearch.runs.warm_start import pin_start
from evosearch.settings.run import Settings
from evosearch.settings.search import LEASE_SECONDS
from evosearch.sweeps.context import Sweep, SweepContext, retry_failures
from evosearch.sweeps.launching import run_sweep
from evosearch.tracking.store import Store
from evosearch.training import experiment

_RETRIES = 5


def run_grid(
    points: Mapping[str, Settings], launcher: Launcher | None = None, hooks: JobHooks | None = None
) -> tuple[RunRecord, list[RunRecord]]:
    """Gives the parent and its children. An unfinished grid of the same points is resumed."""
    record, store = run_sweep(Grid(points), launcher, hooks), Store()
    parent = replace(store.get(record.parent_id), state=record.state)
    return parent, [run_of(store, job, parent) for job in record.jobs() if job.run_id]


class Grid(Sweep[SweepRecord]):
    def __init__(self, points: Mapping[str, Settings]) -> None:
        self._jobs: list[Job] = []
        self._identities: dict[str, dict[str, Any]] = {}
        existing = Store(create=False)
        for name, settings in points.items():
            try:
                backend = experiment.check(settings)
                settings, start = pin_start(existing, settings)
            except UserError as error:
                raise UserError(f"{name}: {error}") from None
            sized = experiment.sized(settings)
            self._jobs.append(Job(JobStatus(name, "run"), sized, start, planned=settings))
            self._identities[name] = identity_of(settings, backend, start)
        self._names = {job.status.name for job in self._jobs}
        self.name, self.lease = f"grid-{digest(self._identities)}", LEASE_SECONDS
        self.backends = {identity["backend"] for identity in self._identities.values()}
        self.size = self.useful_jobs = len(points)
        counts = [s.workers for s in points.values() if s.workers != "auto"]
        self.workers = max(counts) if len(counts) == len(points) else "auto"

    def open(self, folder: Path, edition: int | None) -> SweepRecord:
        storage = open_storage(str(folder / "journal.log"))
        return storage.with_retry(partial(SweepRecord, storage, self.name, edition=edition))

    def must_start_over(self, store: Store, record: SweepRecord) -> bool:
        is_deleted = bool(record.parent_id) and not store.with_prefix(record.parent_id)
        return record.state == "complete" or is_deleted

    def begin(self, store: Store, coordinator: Coordinator[SweepRecord]) -> None:
        record = coordinator.record
        if not record.parent_id:
            record.set("id", record.attrs.get("id") or uuid.uuid4().hex)
            mark = {Tag.GRID: record.attrs["id"]}
            # A process may have died between making the run and recording it.
            made = [run.run_id for run in store.find(params=mark)]
            first, params = self._jobs[0].settings, _swept(self._jobs) | mark
            parent_id = made[0] if made else store.start(first, "grid", self.name, params=params)
            record.set("parent", parent_id)
        for run in store.find(parent=record.parent_id):
            if (name := run.tags.get(Tag.JOB)) in self._names and record.job(name) is None:
                record.put(JobStatus(name, "run", attempts=1))  # The journal was cut short.
        retry_failures(record)
        self.set_state(store, record, "running")

    def work(self, context: SweepContext[SweepRecord]) -> bool:
        cores = context.coordinator.me.cores
        runner = Runner(context.bookkeeper, cores, _RETRIES, on_gpu=self._repeats_on_gpu())

        def watch(repeats_left: float) -> None:
            if runner.estimate.known:
                context.display.update(seconds_left=runner.estimate.seconds(repeats_left))

        with closing(runner):
            while not context.coordinator.transaction(partial(self._try_to_finish, context)):
                context.run_all(runner, self._jobs, watch)
        return False

    def show_progress(self, context: SweepContext[SweepRecord]) -> None:
        context.display.update(done=sum(job.finished for job in context.record.jobs()))

    def require_unchanged(self) -> None:
        for job, identity in zip(self._jobs, self._identities.values(), strict=True):
            require_same(identity, job.planned or job.settings, job.start)

    def _repeats_on_gpu(self) -> int:
        if not all(BACKENDS[name].batches_trainings for name in self.backends):
            return 0
        points = [job.settings for job in self._jobs]
        fitting = min(experiment.Experiment(settings).most_together for settings in points)
        return min(sum(settings.repeats for settings in points), fitting)

    def _try_to_finish(self, context: SweepContext[SweepRecord]) -> bool:
        """In a transaction, since a command that joins tries the failed points again."""
        states = [job.state for job in context.record.jobs() if job.finished]
        if len(states) < self.size:
            return False
        context.bookkeeper.mark_orphans()
        if failures := states.count("failed"):
            context.set_state("failed", f"{failures} of {self.size} runs failed.")
        else:
            context.set_state("complete")
        return True


def _swept(jobs: list[Job]) -> dict[str, list[Any]]:
    """The values of each key on which the points differ."""
    values: dict[str, list[Any]] = defaultdict(list)
    for job in jobs:
        for key, value in job.settings.flat().items():
            if value not in values[key]:
                values[key].append(value)
    return {key: taken for key, taken in values.items() if len(taken) > 1}
