"""Hydra's launchers, which start jobs on this machine or on a Slurm cluster."""

import math
import os
import traceback
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Literal

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override, read_write

from evosearch.cluster import payload
from evosearch.cluster.batches import Batch, LocalBatch, SlurmBatch
from evosearch.core.processes import end_with
from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.rollout.backend import worker_count
from evosearch.tracking.store import Store

SHARED_STORE = (
    "Run `mlflow server` where all machines can reach it, and set "
    "MLFLOW_TRACKING_URI=http://HOST:PORT. For a search, also set "
    "search.storage=postgresql://USER@HOST/DATABASE, or keep its journal on a shared disk."
)
_KINDS = {"JoblibLauncher": "joblib", "LocalLauncher": "local", "SlurmLauncher": "slurm"}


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
        self.is_local = kind != "slurm"
        self._config = _without_task(config)
        options = self._options = self._config.hydra.launcher
        self.stays_in_process = options.get("n_jobs") == 1  # as joblib's only job does
        if options.get("nodes", 1) * options.get("tasks_per_node", 1) > 1:
            raise UserError(
                "A job is one task on one node: leave hydra.launcher.nodes and tasks_per_node "
                "at 1. Raise `workers` for more jobs, or hydra.launcher.cpus_per_task."
            )

    def check(self, storage: str | None = None) -> None:
        """`storage` is a search's. Locks on a shared disk are too unreliable for SQLite."""
        if self.is_local:
            return
        if (store := Store(create=False)).database:
            raise UserError(f"Slurm's nodes cannot share the SQLite store {store}. {SHARED_STORE}")
        if storage and storage.startswith("sqlite"):
            raise UserError(f"Slurm's nodes cannot share search.storage={storage}. {SHARED_STORE}")

    def cores(self, workers: int | Literal["auto"], useful_jobs: int, most_jobs: int) -> list[int]:
        """For each job to launch. `workers` is their sum."""
        options = self._options
        each = options.get("cpus_per_task") or 1
        if not self.is_local:
            wanted = useful_jobs if workers == "auto" else math.ceil(workers / each)
            return [each] * min(wanted, options.array_parallelism, most_jobs)
        cores = worker_count(workers)
        jobs = max(cores // each, 1)
        if self._kind == "joblib":
            from joblib import effective_n_jobs

            limit = effective_n_jobs(options.n_jobs)
            jobs = limit if workers == "auto" else min(jobs, limit)
        jobs = min(jobs, most_jobs)
        return [max((cores + index) // jobs, 1) for index in range(jobs)]

    def launch(self, name: str, work: Callable[[int], object], cores: Sequence[int]) -> Batch:
        """Each job calls `work` with its number of cores."""
        config, leader = deepcopy(self._config), os.getpid() if self.is_local else None
        options = config.hydra.launcher
        with read_write(options):
            if options.get("name") == config.hydra.job.name:  # Hydra's default
                options.name = name
            if not self.is_local:  # From Slurm 22.05 to 23.11, srun does not inherit this number.
                options.setup = [f"export SRUN_CPUS_PER_TASK={cores[0]}", *(options.setup or ())]
        job = partial(_job, payload.seal((work, cores, leader)))
        launcher = Plugins.instance().instantiate_launcher(self._context, job, config)
        if self.is_local:
            return LocalBatch(launcher, len(cores))
        return SlurmBatch(launcher, len(cores), options.name)


def _without_task(config: DictConfig) -> DictConfig:
    """Launchers write their config to disk, and the task's overrides may hold passwords."""
    hydra = deepcopy(config).hydra
    with flag_override(hydra, "readonly", False):
        for node in (hydra.launcher, hydra.sweep):
            OmegaConf.resolve(node)
        hydra.overrides.task, hydra.job.override_dirname = [], ""
    return OmegaConf.create({"hydra": hydra})


def _job(sealed: bytes, _: DictConfig) -> None:
    work, cores, leader = payload.unseal(sealed)
    if leader:
        end_with(leader)
    try:
        work(cores[HydraConfig.get().job.num])
    except UserError as error:  # The launcher writes whatever is raised to its log files.
        raise type(error)(redact(str(error))) from None
    except Exception:
        raise RuntimeError(redact(traceback.format_exc())) from None
