"""From overrides to validated settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from hydra.types import RunMode
from omegaconf import DictConfig

from evosearch.config.loader import ENV_SOURCES, Loader, to_tree
from evosearch.config.overrides import GROUPS, parse
from evosearch.config.sources import USERS
from evosearch.errors import UserError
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
    def from_hydra(cls, config: DictConfig, overrides: Iterable[str]) -> Self:
        """`config` is what Hydra gives a sweeper, or its `hydra` node."""
        hydra = config.get("hydra", config)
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
            _refuse_sweeps(self.overrides)
            loader = Loader(self.folders, self.stored)
            config = loader.load_configuration(self.config_name, list(lines), RunMode.RUN)
            self._trees[lines] = to_tree(config)
        return changed(self._trees[lines], values)


def _refuse_sweeps(lines: Iterable[str]) -> None:
    """Hydra would advise --multirun, which neither `reproduce` nor the Python functions have."""
    for override in parse(lines):
        if override.is_sweep_override():
            raise UserError(
                f"{override.input_line} is a sweep, and one run takes one value. "
                "For a list, write KEY=[A,B]."
            )


def settings_of(tree: Mapping[str, Any]) -> Settings:
    """The run's part of a composed config."""
    return Settings.parse({key: value for key, value in tree.items() if key != "search"})


@lru_cache
def compose(*overrides: str) -> Settings:
    return Recipe(overrides).settings()
