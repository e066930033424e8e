"""Enters the start and the end of each job in the sweep's record, and shows them in MLflow."""

import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evosearch.cluster.coordinator import Coordinator
from evosearch.cluster.record import SweepRecord
from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.execution.job import ActiveJob, Job, JobHooks
from evosearch.provenance.identity import digest, watch_env
from evosearch.results.records import RunRecord, State
from evosearch.results.training import Result
from evosearch.runs import recovery
from evosearch.tracking import artifacts
from evosearch.tracking.errors import MissingRunError
from evosearch.tracking.store import Store


class Bookkeeper:
    def __init__(
        self, store: Store, coordinator: Coordinator[SweepRecord], hooks: JobHooks
    ) -> None:
        self._hooks = hooks
        self._store, self._coordinator, self._record = store, coordinator, coordinator.record
        self._parent = store.get(self._record.parent_id)
        self._checkpoints = store.sweep_checkpoints(self._parent.run_id)

    def begin(self, job: Job) -> ActiveJob | None:
        """For a job that this node holds. None if an earlier attempt left its whole result."""
        status = self._record.job(job.status.name)
        assert status is not None
        active = ActiveJob(job, status, self._checkpoints / digest(status.name, length=16))
        self._hooks.on_start(status.name, job.settings)
        earlier = self._earlier_run(active) if status.attempts > 1 else None
        if earlier and self._store.read_file(earlier.run_id, artifacts.REPEATS):
            # Its process died between storing the result and recording it.
            active.status = replace(status, run_id=earlier.run_id)
            result = artifacts.read_result(earlier.folder())
            self.end(active, "complete", result, is_stored=earlier.state == "complete")
            return None
        watch_env(job.planned or job.settings, active.checkpoints)
        run_id = recovery.start_or_resume(
            self._store, earlier, job.settings, status.role, status.name, job.start,
            tags={**status.tags, Tag.JOB: status.name}, parent=self._parent,
        )  # fmt: skip
        active.status = replace(status, run_id=run_id)
        return active

    def mark_training(self, active: ActiveJob) -> None:
        if not active.status.is_training:
            active.status = replace(active.status, is_training=True)
            self._coordinator.transaction(partial(self._record.put, active.status))

    def end(
        self,
        active: ActiveJob,
        state: State,
        result: Result | None = None,
        reason: str | None = None,
        *,
        is_stored: bool = False,
    ) -> None:
        self._coordinator.refresh()  # a result that comes after the lease has expired is discarded
        status = replace(active.status, state=state, reason=reason and redact(reason))
        run_id, objective, metrics = str(status.run_id), active.job.objective, {}
        if objective and result:
            metrics = objective.metrics(result.repeats)
            status = replace(
                status,
                scores=objective.scores(result.repeats),
                steps_to_threshold=metrics.get("steps_to_threshold"),
                halfway=objective.halfway(result.repeats),
            )
        if not is_stored:
            tags = {Tag.INTERRUPTIONS: status.deaths} if status.deaths else {}
            self._store.finish(run_id, state, result, reason=reason, metrics=metrics, tags=tags)
        # Another machine may have to read it, and cannot see what waits on this one's disk.
        self._store.require_delivered(run_id)

        def release() -> None:
            # A selection goes by the trials that it began with. A later search recovers this one.
            is_late = status.role == "trial" and self._coordinator.is_selecting
            self._coordinator.release(replace(status, state="killed") if is_late else status)

        self._coordinator.transaction(release)
        if status.finished:
            shutil.rmtree(active.checkpoints, ignore_errors=True)
        self._hooks.on_end(status.name, active.job.settings, result, status.reason)

    def mark_orphans(self, reason: str = "Its process died.") -> None:
        """In a transaction: corrects runs that say they are running, though no node has them."""
        by_run = {job.run_id: job for job in self._record.jobs()}
        for run in self._store.find(parent=self._parent.run_id, state="running"):
            job = by_run.get(run.run_id) or self._record.job(run.tags.get(Tag.JOB, ""))
            if job is None or self._coordinator.is_held(job.name):
                continue
            if job.run_id not in (None, run.run_id):  # A server that restarts may create it twice.
                self._store.discard(run.run_id)
            elif not job.finished:
                recovery.mark_killed(self._store, run, reason)

    def _earlier_run(self, active: ActiveJob) -> RunRecord | None:
        """By its tag, if its process died before the record had its id."""
        if run_id := active.status.run_id:
            with suppress(MissingRunError):
                return self._store.get(run_id)
        runs = self._store.find(parent=self._parent.run_id, tags={Tag.JOB: active.status.name})
        return runs[-1] if runs else None
