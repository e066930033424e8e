"""Where a sweep is worked on: on this machine's cores, or in the jobs of a Hydra launcher.

A job is one more member of the sweep's team, and can finish the sweep alone. The process that
launched it only follows.
"""

import math
import os
import time
from collections.abc import Sequence
from copy import deepcopy
from functools import partial

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override, read_write

from evosearch.cluster import payload
from evosearch.cluster.batches import ASK_SECONDS, Batch, LocalBatch, SlurmBatch
from evosearch.core.processes import end_with
from evosearch.errors import UserError
from evosearch.reporting.text import plural
from evosearch.results.records import RunRecord
from evosearch.rollout.backend import worker_count
from evosearch.sweeps.context import Sitting, Sweep
from evosearch.sweeps.joining import SHARED_STORE, Participant
from evosearch.tracking.errors import RefusedError
from evosearch.tracking.store import Store

_KINDS = {"JoblibLauncher": "joblib", "LocalLauncher": "local", "SlurmLauncher": "slurm"}


def run_here(sweep: Sweep) -> RunRecord:
    sweep.require_hardware()
    return Participant(sweep, worker_count(sweep.workers)).take_part(sweep.work)


def launcher_of(context: HydraContext, config: DictConfig) -> "Launcher | None":
    """None for Hydra's basic launcher, whose place our own workers take."""
    target = str(config.hydra.launcher._target_).rpartition(".")[2]
    if target == "BasicLauncher":
        return None
    if target not in _KINDS:
        raise UserError(
            f"hydra/launcher={config.hydra.runtime.choices['hydra/launcher']} is not supported. "
            "Use joblib, submitit_local or submitit_slurm."
        )
    return Launcher(_KINDS[target], context, config)


class Launcher:
    def __init__(self, kind: str, context: HydraContext, config: DictConfig) -> None:
        self._kind, self._context = kind, context
        self._batch: Batch | None = None
        self._config = _without_task(config)
        options = self._options = self._config.hydra.launcher
        if options.get("nodes", 1) * options.get("tasks_per_node", 1) > 1:
            raise UserError(
                "A job is one task on one node: leave hydra.launcher.nodes and tasks_per_node "
                "at 1. Raise `workers` for more jobs, or hydra.launcher.cpus_per_task."
            )

    def check(self, storage: str | None = None) -> None:
        """`storage` is a search's. Locks on a shared disk are too unreliable for SQLite."""
        if self._kind != "slurm":
            return
        if (store := Store(create=False)).database:
            raise UserError(f"Slurm's nodes cannot share the SQLite store {store}. {SHARED_STORE}")
        if storage and storage.startswith("sqlite"):
            raise UserError(f"Slurm's nodes cannot share search.storage={storage}. {SHARED_STORE}")

    def run(self, sweep: Sweep) -> RunRecord:
        if self._options.get("n_jobs") == 1:  # joblib would run that job in this process too
            return run_here(sweep)
        if self._kind != "slurm":
            sweep.require_hardware()
        self._batch = None
        return Participant(sweep, cores=0).take_part(partial(self._follow, sweep), patient=True)

    def _cores(self, sweep: Sweep) -> list[int]:
        """Of each job. `workers` is their sum."""
        options = self._options
        each = options.get("cpus_per_task") or 1
        if self._kind == "slurm":
            automatic = sweep.workers == "auto"
            wanted = sweep.useful_jobs if automatic else math.ceil(int(sweep.workers) / each)
            return [each] * min(wanted, options.array_parallelism, sweep.size)
        cores = worker_count(sweep.workers)
        jobs = max(cores // each, 1)
        if self._kind == "joblib":
            from joblib import effective_n_jobs

            limit = effective_n_jobs(options.n_jobs)
            jobs = limit if sweep.workers == "auto" else min(jobs, limit)
        jobs = min(jobs, sweep.size)
        return [max((cores + index) // jobs, 1) for index in range(jobs)]

    def _follow(self, sweep: Sweep, sitting: Sitting) -> bool:
        show = sweep.follow(sitting)
        batch = self._batch = self._batch or self._launch(sweep, sitting)
        try:
            while not self._is_finished(sweep, batch, sitting):
                time.sleep(ASK_SECONDS)
                sitting.keep_up()
                show()
            sitting.show_failures()
            batch.say_goodbye()
        except KeyboardInterrupt:
            batch.interrupt()
            raise
        self._batch = None
        return sweep.wants_more(sitting)

    def _is_finished(self, sweep: Sweep, batch: Batch, sitting: Sitting) -> bool:
        team = sitting.team
        if team.working:
            doing = "selecting" if team.selection else "at work"
            sitting.display.update(stage=f"{plural(len(team.working), 'job')} {doing}")
            return False
        is_over = batch.is_over(team.me.lease)  # asked first: a job finishes the run, then ends
        if sitting.store.get(sitting.parent.run_id).state in ("complete", "failed"):
            return True
        if is_over:
            raise _why_unfinished(sweep, batch.errors)
        sitting.display.update(stage="waiting for jobs")
        return False

    def _launch(self, sweep: Sweep, sitting: Sitting) -> Batch:
        cores, parent_id, config = self._cores(sweep), sitting.parent.run_id, deepcopy(self._config)
        leader = None if self._kind == "slurm" else os.getpid()
        options = config.hydra.launcher
        if options.get("name") == config.hydra.job.name:  # Hydra's default
            with read_write(options):
                options.name = f"evosearch-{parent_id[:8]}"
        job = partial(_job, payload.seal((sweep, parent_id, cores, leader)))
        launcher = Plugins.instance().instantiate_launcher(self._context, job, config)
        sitting.display.note(
            f"Launching {plural(len(cores), 'job')}, with {plural(sum(cores), 'core')} in all."
        )
        if leader:
            return LocalBatch(launcher, len(cores))
        return SlurmBatch(launcher, len(cores), options.name)


class _JobsEndedError(RefusedError):
    """No fault of the sweep, which the same command resumes."""


def _why_unfinished(sweep: Sweep, errors: Sequence[BaseException]) -> UserError:
    for error in errors:
        if type(error) is UserError:
            return error
    cause = f"\n{type(errors[0]).__name__}: {errors[0]}" if errors else ""
    return _JobsEndedError(
        f"No job is left, and {sweep.name} is not finished. The same command resumes it.{cause}"
    )


def _without_task(config: DictConfig) -> DictConfig:
    """Launchers write their config to disk, and the task's overrides may hold passwords."""
    hydra = deepcopy(config).hydra
    with flag_override(hydra, "readonly", False):
        for node in (hydra.launcher, hydra.sweep):
            OmegaConf.resolve(node)
        hydra.overrides.task, hydra.job.override_dirname = [], ""
    return OmegaConf.create({"hydra": hydra})


def _job(sealed: bytes, _: DictConfig) -> None:
    sweep, parent_id, cores, leader = payload.unseal(sealed)
    if leader:
        end_with(leader)
    sweep.require_unchanged()
    sweep.require_hardware()

    def work(sitting: Sitting) -> bool:
        sweep.work(sitting)
        return False  # only a command begins a sweep again

    own = cores[HydraConfig.get().job.num]
    Participant(sweep, own, parent_id, quiet=True).take_part(work, patient=True)
