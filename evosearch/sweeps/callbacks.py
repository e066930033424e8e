"""Hydra's job callbacks, called for each run of a grid and each training of a search."""

from collections.abc import Mapping
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict

from evosearch.config.compose import Recipe
from evosearch.config.files import for_hydra
from evosearch.config.hydra_internals import Callbacks
from evosearch.config.resolving import as_current, set_output_dir, unresolved
from evosearch.core.secrets import redact
from evosearch.execution.job import JobHooks
from evosearch.results.training import Result
from evosearch.settings.keys import leaves
from evosearch.settings.run import Settings
from evosearch.training import experiment


class JobCallbacks(JobHooks):
    """`recipes` are by job name. A job that has none, as in a search, takes the first."""

    def __init__(self, callbacks: Callbacks, recipes: Mapping[str, Recipe]) -> None:
        self._callbacks, self._recipes = callbacks, recipes

    def on_start(self, name: str, settings: Settings) -> None:
        config = self._config(name, settings)
        with as_current(config):
            self._callbacks.on_job_start(config, task_function=experiment.run)

    def on_end(
        self, name: str, settings: Settings, result: Result | None, reason: str | None
    ) -> None:
        config = self._config(name, settings)
        ending = JobReturn(
            overrides=[
                line for _, line in leaves(OmegaConf.to_container(config.hydra.overrides.task))
            ],
            cfg=OmegaConf.create(unresolved(config)),
            hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
            working_dir=str(Path.cwd()),
            task_name=name,
            status=JobStatus.COMPLETED if result else JobStatus.FAILED,
        )
        ending.return_value = (
            result.validation_return if result else RuntimeError(redact(reason or ""))
        )
        with as_current(config):
            self._callbacks.on_job_end(config, ending)

    def _config(self, name: str, settings: Settings) -> DictConfig:
        """Callbacks often log it, so it has the stored form of each secret."""
        recipe = self._recipes.get(name) or next(iter(self._recipes.values()))
        config = recipe.config()
        with open_dict(config):
            config.pop("search", None)
            config.update(for_hydra(settings))
        set_output_dir(config)
        return config
