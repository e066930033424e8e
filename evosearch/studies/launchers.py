"""Where a sweep is worked on: on this machine's cores, or in the jobs of a Hydra launcher.

A job is one more member of the sweep's team, and can finish the sweep alone. The process that
launched it only follows.
"""

import logging
import math
import os
import signal
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import deepcopy
from functools import partial

import psutil
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override

from evosearch.errors import UserError
from evosearch.records import RunRecord
from evosearch.reporting.text import plural
from evosearch.rollout.backend import worker_count
from evosearch.studies import parcel
from evosearch.studies.joining import SHARED_STORE, Participant
from evosearch.studies.sitting import Sitting, Sweep
from evosearch.tracking.errors import RefusedError
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)

_KINDS = {"JoblibLauncher": "joblib", "LocalLauncher": "local", "SlurmLauncher": "slurm"}
_GOODBYE_SECONDS = 30.0
_ASK_SECONDS = 1.0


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
        if self._kind != "slurm":
            sweep.require_hardware()
        batch: Future[list[BaseException]] = Future()
        try:
            follower = Participant(sweep, cores=0)
            parent = follower.take_part(partial(self._follow, sweep, batch), patient=True)
        except BaseException:
            if batch.running():
                self._let_go()
            raise
        if batch.running() and self._kind != "slurm":
            wait([batch], _GOODBYE_SECONDS)
        for error in _errors(batch) if batch.done() else ():
            log.warning("A job ended early: %s", str(error).partition("\n")[0])
        return parent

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

    def _follow(self, sweep: Sweep, batch: Future[list[BaseException]], sitting: Sitting) -> bool:
        team, show = sitting.team, sweep.follow(sitting)
        if not (batch.running() or batch.done()):
            self._start(sweep, sitting, batch)
        last_seen = -math.inf
        while True:
            had_ended = batch.done()
            time.sleep(_ASK_SECONDS)
            sitting.keep_up()
            show()
            if working := team.working:
                last_seen = time.monotonic()
                doing = "selecting" if team.selection else "at work"
                sitting.display.update(stage=f"{plural(len(working), 'job')} {doing}")
                continue
            if sitting.store.get(sitting.parent.run_id).state in ("complete", "failed"):
                sitting.show_failures()
                return False
            sitting.display.update(stage="waiting for jobs")
            # A launcher gives up at the first job that it loses, while others may be starting.
            is_early = had_ended and batch.exception() and self._kind == "slurm"
            if had_ended and not (is_early and time.monotonic() - last_seen < team.me.lease):
                raise _why_unfinished(sweep, batch)

    def _start(self, sweep: Sweep, sitting: Sitting, batch: Future[list[BaseException]]) -> None:
        """In a thread, since a launcher blocks, for ever if it never hears of a job's end."""
        cores = self._cores(sweep)
        leader = None if self._kind == "slurm" else os.getpid()
        job = partial(_job, parcel.seal((sweep, sitting.parent.run_id, cores, leader)))
        launcher = Plugins.instance().instantiate_launcher(self._context, job, self._config)

        def launch() -> None:
            try:
                returns = launcher.launch([[] for _ in cores], initial_job_idx=0)
            except BaseException as error:
                batch.set_exception(error)
            else:
                batch.set_result([r._return_value for r in returns if r.status is JobStatus.FAILED])

        sitting.display.note(
            f"Launching {plural(len(cores), 'job')}, with {plural(sum(cores), 'core')} in all."
        )
        batch.set_running_or_notify_cancel()
        threading.Thread(target=launch, daemon=True).start()

    def _let_go(self) -> None:
        if self._kind == "slurm":
            log.warning(
                "Jobs that Slurm still has go on, and can finish the work. "
                "`scancel --name=%s` stops them.",
                self._options.name,
            )
            return
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.send_signal(signal.SIGINT)


class _JobsEndedError(RefusedError):
    """No fault of the sweep, which the same command resumes."""


def _errors(batch: Future[list[BaseException]]) -> list[BaseException]:
    return [error] if (error := batch.exception()) else batch.result()


def _why_unfinished(sweep: Sweep, batch: Future[list[BaseException]]) -> UserError:
    errors = _errors(batch)
    for error in errors:
        if type(error) is UserError:
            return error
    cause = f"\n{type(errors[0]).__name__}: {errors[0]}" if errors else ""
    return _JobsEndedError(
        f"No job is working on {sweep.name}, and it is not finished. Any that are still queued "
        f"will go on with it, and so does the same command.{cause}"
    )


def _without_task(config: DictConfig) -> DictConfig:
    """Launchers write their config to disk, and the task's overrides may hold passwords."""
    hydra = deepcopy(config).hydra
    with flag_override(hydra, "readonly", False):
        for node in (hydra.launcher, hydra.sweep):
            OmegaConf.resolve(node)
        hydra.overrides.task, hydra.job.override_dirname = [], ""
    return OmegaConf.create({"hydra": hydra})


def _end_with(leader: psutil.Process) -> None:
    """Jobs on the launching machine end with their command, as its own workers would."""
    with suppress(psutil.NoSuchProcess):
        while leader.is_running() and leader.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_ASK_SECONDS)
    os._exit(1)


def _job(sealed: bytes, _: DictConfig) -> None:
    sweep, parent_id, cores, leader = parcel.unseal(sealed)
    if leader:
        threading.Thread(target=_end_with, args=(psutil.Process(leader),), daemon=True).start()
    sweep.require_unchanged()
    sweep.require_hardware()

    def work(sitting: Sitting) -> bool:
        sweep.work(sitting)
        return False  # only a command begins a sweep again

    own = cores[HydraConfig.get().job.num]
    Participant(sweep, own, parent_id, quiet=True).take_part(work, patient=True)
