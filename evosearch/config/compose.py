"""From overrides to validated settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self, cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from evosearch.config.errors import short_errors
from evosearch.config.hydra_internals import USERS, Loader
from evosearch.config.overrides import GROUPS
from evosearch.config.precedence import ENV_SOURCES
from evosearch.settings.keys import changed
from evosearch.settings.run import Settings
from evosearch.settings.search import SearchSettings


@dataclass(frozen=True)
class Recipe:
    """What the user asked for, kept so that any process can compose it again with changes."""

    overrides: tuple[str, ...] = ()
    """Hydra's override strings, without sweeps."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Dotted keys or group names to Python objects. They beat `overrides`."""
    folders: tuple[str, ...] = ()
    """The user's config folders, as absolute paths."""
    config_name: str = "config"
    stored: Settings | None = None
    """An earlier run's settings, to start from in place of the defaults."""
    _trees: dict[tuple[str, ...], dict[str, Any]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def from_hydra(cls, hydra: DictConfig, overrides: Iterable[str]) -> Self:
        """`hydra` is that node of the config that a sweeper is given."""
        sources = hydra.runtime.config_sources
        search_paths = [line for line in hydra.overrides.hydra if "hydra.searchpath=" in line]
        return cls(
            overrides=(*search_paths, *overrides),
            folders=tuple(source.path for source in sources if source.provider == USERS),
            config_name=hydra.job.config_name,
        )

    def settings(self, changes: Mapping[str, Any] | None = None) -> Settings:
        """`changes` maps dotted keys to values and group names to options."""
        return settings_of(self._tree(changes or {}))

    def search(self) -> SearchSettings | None:
        search = self._tree({}).get("search")
        return None if search is None else SearchSettings.parse(search, prefix="search.")

    def _tree(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        values = {**self.values, **changes}
        groups = [key for key in values if key in GROUPS and isinstance(values[key], str)]
        choices = [f"{group}={values.pop(group)!r}" for group in groups]
        # Hydra cannot carry a function, but must know that the preset is being replaced.
        choices += [f"{key}=null" for key in ENV_SOURCES if values.get(key)]
        lines = (*self.overrides, *choices)
        if lines not in self._trees:
            loader = Loader(self.folders, self.stored)
            config = loader.load_configuration(self.config_name, list(lines), RunMode.RUN)
            self._trees[lines] = to_tree(config)
        return changed(self._trees[lines], values)


def to_tree(config: DictConfig) -> dict[str, Any]:
    """The job's config as plain data, with its interpolations resolved."""
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with short_errors():
        return cast(dict[str, Any], OmegaConf.to_container(job, resolve=True))


def settings_of(tree: Mapping[str, Any]) -> Settings:
    """The run's part of a composed config."""
    return Settings.parse({key: value for key, value in tree.items() if key != "search"})


@lru_cache
def compose(*overrides: str) -> Settings:
    return Recipe(overrides).settings()
