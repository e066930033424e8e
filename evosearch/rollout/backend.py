"""The back ends, and which one plays a run's episodes. `auto` is a fixed rule, never a timing.

To add one, write a `Driver`, describe it in `BACKENDS`, and allow its name in `Settings.backend`.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, cast

from loky import cpu_count

from evosearch.core.seeds import EpisodeSet
from evosearch.dynamics.task import Task
from evosearch.envs.description import compiled_task
from evosearch.envs.sets import may_clash
from evosearch.errors import UserError
from evosearch.policies.mlp import Mlp
from evosearch.policies.network import Network
from evosearch.rollout.request import Driver
from evosearch.rollout.routing import RoutingDriver
from evosearch.settings.env import EnvSettings
from evosearch.settings.run import Settings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backend:
    open_driver: Callable[[EnvSettings, Any, int], Driver]
    """Takes the env, the network and the number of workers. It imports its own code."""
    compiled: bool = False
    """It plays only compiled tasks, with an `mlp` or `linear` policy."""
    runs_in_threads: bool = False
    """Its drivers release the GIL, so each of several trainings can have one, in a thread."""
    batches_trainings: bool = False
    """It is fastest when the requests of many trainings share each call of one driver."""
    needs_gpu: bool = False


def _open_gymnasium(env: EnvSettings, network: Network, workers: int) -> Driver:
    from evosearch.rollout.gymnasium.driver import GymnasiumDriver

    return GymnasiumDriver(env, network, workers)


def _open_cpu(env: EnvSettings, network: Mlp, workers: int) -> Driver:
    from evosearch.rollout.cpu.driver import CpuDriver

    return CpuDriver(cast(Task, compiled_task(env)), network, workers)


def _open_cuda(env: EnvSettings, network: Mlp, workers: int) -> Driver:
    from evosearch.rollout.cuda.driver import CudaDriver

    return CudaDriver(cast(Task, compiled_task(env)), network)


BACKENDS = {
    "gymnasium": Backend(_open_gymnasium),
    "compiled": Backend(_open_cpu, compiled=True, runs_in_threads=True),
    "cuda": Backend(_open_cuda, compiled=True, batches_trainings=True, needs_gpu=True),
}
REFERENCE = "gymnasium"
"""The back end that plays any env with any network, and every test episode."""


def worker_count(workers: int | Literal["auto"]) -> int:
    """`auto` is every core that this process may use, container limits included."""
    return int(cpu_count()) if workers == "auto" else workers


def choose_backend(settings: Settings, network: Network) -> str:
    """The one that trains. The envs of validation and of the test have no say."""
    name = "compiled" if settings.backend == "auto" else settings.backend
    if not BACKENDS[name].compiled:
        return name
    if compiled_task(env := settings.env_of(EpisodeSet.TRAIN)) is None:
        obstacle = f"{env.name}, with these kwargs and wrappers, has no compiled task"
    elif not isinstance(network, Mlp):
        obstacle = f"policy={settings.policy.name} cannot be compiled (mlp and linear can)"
    else:
        return name
    if settings.backend != "auto":
        raise UserError(f"backend={settings.backend}: {obstacle}. Use backend=auto.")
    if env.compiled:
        _notice(f"env.compiled is not used, so training is slower: {obstacle}.")
    return REFERENCE


def validation_backend(settings: Settings, training: str) -> str:
    """The one that trains, if it can play the validation env."""
    env = settings.env_of(EpisodeSet.VALIDATION)
    if not BACKENDS[training].compiled or (task := compiled_task(env)) is None:
        return REFERENCE
    if lacking := [name for name in env.metrics if name not in task.metrics]:
        _notice(
            f"The port has no metric {lacking[0]}, so validation plays the env, which is slower."
        )
        return REFERENCE
    return training


@cache
def _notice(text: str) -> None:
    _log.warning("%s", text)


def open_driver(settings: Settings, training: str, network: Network, workers: int) -> Driver:
    """It plays the training and the validation episodes, each on their own env."""
    trained, validated, _ = settings.envs.values()
    driver = BACKENDS[training].open_driver(trained, network, workers)
    validator = BACKENDS[validation_backend(settings, training)]
    if validated is trained and validator is BACKENDS[training]:
        return driver
    drivers = {
        EpisodeSet.TRAIN: driver,
        EpisodeSet.VALIDATION: validator.open_driver(validated, network, workers),
    }
    share_a_process = training == REFERENCE and workers == 1
    return RoutingDriver(drivers, take_turns=share_a_process and may_clash(trained, validated))


def require_hardware(name: str) -> None:
    """Call it where training will run, since a cluster's login node has no GPU."""
    if BACKENDS[name].needs_gpu:
        from evosearch.rollout.cuda.device import find_device

        find_device()
