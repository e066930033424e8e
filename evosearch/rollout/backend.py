"""Which driver plays a run's episodes. `auto` is a fixed rule, never a timing."""

from typing import Literal

from loky import cpu_count

from evosearch.envs.making import describe
from evosearch.errors import UserError
from evosearch.policies.mlp import Mlp
from evosearch.policies.network import Network
from evosearch.rollout.request import Driver
from evosearch.settings.run import Settings


def worker_count(workers: int | Literal["auto"]) -> int:
    """`auto` is every core that this process may use, container limits included."""
    return int(cpu_count()) if workers == "auto" else workers


def choose_backend(settings: Settings, network: Network) -> str:
    if settings.backend == "gymnasium":
        return "gymnasium"
    if describe(settings.env).task is None:
        obstacle = f"{settings.env.name}, with these kwargs and wrappers, has no compiled task"
    elif not isinstance(network, Mlp):
        obstacle = f"policy={settings.policy.name} cannot be compiled (mlp and linear can)"
    else:
        return "cuda" if settings.backend == "cuda" else "compiled"
    if settings.backend != "auto":
        raise UserError(f"backend={settings.backend}: {obstacle}. Use backend=auto.")
    return "gymnasium"


def require_hardware(backend: str) -> None:
    """Call it where training will run: a cluster's login node has no GPU."""
    if backend == "cuda":
        from evosearch.rollout.cuda.device import find_device

        find_device()


def open_driver(backend: str, settings: Settings, network: Network) -> Driver:
    require_hardware(backend)
    workers = worker_count(settings.workers)
    if backend == "gymnasium":
        from evosearch.rollout.gymnasium.driver import GymnasiumDriver

        return GymnasiumDriver(settings.env, network, workers)

    task = describe(settings.env).task
    assert task is not None
    assert isinstance(network, Mlp)
    if backend == "cuda":
        from evosearch.rollout.cuda.driver import CudaDriver

        return CudaDriver(task, network)

    from evosearch.rollout.cpu.driver import CpuDriver

    return CpuDriver(task, network, workers)
