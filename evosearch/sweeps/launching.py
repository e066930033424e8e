"""Where a sweep is worked on: on this machine's cores, or in the jobs of a Hydra launcher.

A launcher's job is one more node, and can finish the sweep alone. The command that launched it
only follows.
"""

import time
from collections.abc import Sequence
from functools import partial

from evosearch.cluster.batches import ASK_SECONDS, Batch
from evosearch.cluster.launchers import Launcher
from evosearch.cluster.record import SweepRecord
from evosearch.errors import MachineError, UserError
from evosearch.execution.job import JobHooks
from evosearch.reporting.text import plural
from evosearch.rollout.backend import require_hardware, worker_count
from evosearch.sweeps.context import Sweep, SweepContext
from evosearch.sweeps.joining import Participant


def run_sweep[Record: SweepRecord](
    sweep: Sweep[Record], launcher: Launcher | None, hooks: JobHooks | None
) -> Record:
    sweep.hooks = hooks or sweep.hooks
    if launcher is None or launcher.is_local:
        _require_hardware(sweep)
    if launcher is None or launcher.stays_in_process:
        return Participant(sweep, worker_count(sweep.workers)).take_part(sweep.work)
    follow = _Follower(sweep, launcher).follow
    return Participant(sweep, cores=0).take_part(follow, outlast_outages=True)


def _require_hardware[Record: SweepRecord](sweep: Sweep[Record]) -> None:
    for backend in sweep.backends:
        require_hardware(backend)


def _work_as_job[Record: SweepRecord](sweep: Sweep[Record], edition: int, cores: int) -> None:
    def work(context: SweepContext[Record]) -> bool:
        sweep.work(context)
        return False  # only a command begins a sweep again

    sweep.require_unchanged()
    _require_hardware(sweep)
    Participant(sweep, cores, edition, quiet=True).take_part(work, outlast_outages=True)


class _Follower[Record: SweepRecord]:
    def __init__(self, sweep: Sweep[Record], launcher: Launcher) -> None:
        self._sweep, self._launcher = sweep, launcher
        self._batch: Batch | None = None  # It lasts through an outage of the store.

    def follow(self, context: SweepContext[Record]) -> bool:
        self._sweep.announce(context, "the launcher's jobs")
        batch = self._batch = self._batch or self._launch(context)
        try:
            while not self._has_ended(batch, context):
                time.sleep(ASK_SECONDS)
                context.keep_up()
            context.show()
            batch.close()
        except KeyboardInterrupt:
            batch.interrupt()
            raise
        self._batch = None
        return self._sweep.wants_more(context)

    def _launch(self, context: SweepContext[Record]) -> Batch:
        sweep, record = self._sweep, context.record
        cores = self._launcher.cores(sweep.workers, sweep.useful_jobs, sweep.size)
        context.display.note(
            f"Launching {plural(len(cores), 'job')}, with {plural(sum(cores), 'core')} in all."
        )
        work = partial(_work_as_job, sweep, record.edition)
        return self._launcher.launch(f"evosearch-{record.parent_id[:8]}", work, cores)

    def _has_ended(self, batch: Batch, context: SweepContext[Record]) -> bool:
        coordinator = context.coordinator
        if coordinator.working:
            doing = "selecting" if coordinator.is_selecting else "at work"
            context.display.update(stage=f"{plural(len(coordinator.working), 'job')} {doing}")
            return False
        is_over = batch.is_over(coordinator.me.lease)
        coordinator.refresh()  # only now, since a job finishes the sweep just before it ends
        if context.record.state in ("complete", "failed"):
            return True
        if is_over:
            raise _why_unfinished(self._sweep.name, batch.errors)
        context.display.update(stage="waiting for jobs")
        return False


def _why_unfinished(name: str, errors: Sequence[BaseException]) -> UserError:
    for error in errors:
        if type(error) is UserError:
            return error
    cause = f"\n{type(errors[0]).__name__}: {errors[0]}" if errors else ""
    return MachineError(
        f"No job is left, and {name} is not finished. The same command resumes it.{cause}"
    )
