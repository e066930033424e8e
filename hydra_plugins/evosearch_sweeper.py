"""Hydra's way into evosearch.sweeps. Every Hydra app imports this file, so it stays light."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class EvosearchSweeper(Sweeper):
    def __init__(self, **_: object) -> None:
        """Hydra passes the keys of `hydra.sweeper`, which the sweep reads from the config."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._context, self._config = hydra_context, config

    def sweep(self, arguments: list[str]) -> None:
        from evosearch.sweeps.multirun import run_sweep

        run_sweep(self._context, self._config, arguments)
