"""From overrides to validated settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from evosearch.config.files import escaped
from evosearch.config.hydra_internals import USERS, Loader
from evosearch.config.limits import check_objects
from evosearch.config.overrides import GROUPS
from evosearch.config.precedence import ENV_SOURCES
from evosearch.config.resolving import (
    Resolver,
    env_set,
    has_interpolations,
    set_output_dir,
    unresolved,
)
from evosearch.config.strategies import with_declared_defaults
from evosearch.errors import UserError
from evosearch.settings import secrets
from evosearch.settings.keys import changed, flatten, leaves, simplified
from evosearch.settings.run import Settings
from evosearch.settings.search import SearchSettings, refuse_retired


@dataclass
class _Composed:
    """What one list of overrides composes to."""

    raw: dict[str, Any]
    config: DictConfig | None
    """For `${hydra:...}`; None where a host app's config answers, or nothing asks."""
    interpolations: str
    """The text of them all."""
    env_set: dict[str, str]
    resolved: dict[str, Any] | None = None


@dataclass(frozen=True, repr=False)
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
    resolver: Resolver = field(default_factory=Resolver, compare=False)
    _composed: dict[tuple[str, ...], _Composed] = field(
        default_factory=dict, init=False, compare=False
    )

    @classmethod
    def from_hydra(cls, config: DictConfig, overrides: Iterable[str]) -> Self:
        """`config` is what Hydra gives a sweeper."""
        hydra = config.hydra
        own = [line for _, line in leaves(OmegaConf.to_container(hydra.overrides.hydra))]
        return cls(
            overrides=(*own, *overrides),
            folders=tuple(s.path for s in hydra.runtime.config_sources if s.provider == USERS),
            config_name=hydra.job.config_name,
            resolver=Resolver.of(config),
        )

    def settings(self, changes: Mapping[str, Any] | None = None) -> Settings:
        """`changes` maps dotted keys to values and group names to options."""
        # A stored run's strategy may exist only in its stored source, and playing it needs none.
        return settings_of(self._tree(changes or {}), may_import=self.stored is None)

    def search(self) -> SearchSettings | None:
        tree = self._tree({}).get("search")
        if tree is None:
            return None
        refuse_retired(f"search.{key}" for key in tree)
        search = SearchSettings.parse(tree, prefix="search.")
        search.require_secrets()
        if secrets.has_secret(search.enqueue):
            raise UserError("search.enqueue cannot hold a secret: every trial stores its settings.")
        return search

    def env_set(self) -> dict[str, str]:
        """The environment variables that `hydra.job.env_set` asks for."""
        return self._compose().env_set

    def config(self, choices: Iterable[str] = ()) -> DictConfig:
        """As Hydra would hand it to a job's callbacks: unresolved, and with its `hydra` node."""
        lines = [*self.overrides, *choices]
        loader = Loader(self.folders, self.stored)
        config = loader.load_configuration(self.config_name, lines, RunMode.RUN)
        self.resolver.share_cache(config)
        return config

    def _tree(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        values = {**self.values, **changes}
        groups = [key for key in values if key in GROUPS and isinstance(values[key], str)]
        choices = [f"{group}={values.pop(group)!r}" for group in groups]
        # Hydra cannot carry a function, but must know that the preset is being replaced.
        choices += [f"{key}=null" for key in ENV_SOURCES if values.get(key)]
        for key, value in values.items():
            check_objects(value, key)
        composed = self._compose(*choices)

        # A key that refers to a changed one follows it, as it would follow an override.
        followed = {
            key: escaped(simplified(value))
            for key, value in values.items()
            if key.rpartition(".")[2] in composed.interpolations and key in flatten(composed.raw)
        }
        if followed:
            tree = self.resolver.resolve(changed(composed.raw, followed), composed.config)
        else:
            tree = composed.resolved or self.resolver.resolve(composed.raw, composed.config)
            composed.resolved = tree
        return changed(tree, values)

    def _compose(self, *choices: str) -> _Composed:
        if choices in self._composed:
            return self._composed[choices]
        config = self.config(choices)
        raw = unresolved(config)
        texts = " ".join(value for _, value in leaves(raw) if has_interpolations(value))
        in_host_app = HydraConfig.initialized() and config.hydra.mode is not RunMode.MULTIRUN
        asked = config if texts and not in_host_app else None
        if asked is not None and "output_dir" in texts:
            set_output_dir(config)
        return self._composed.setdefault(choices, _Composed(raw, asked, texts, env_set(config)))


def env_key(env: str, folders: Sequence[str]) -> str:
    """A lower-case word is a preset, even a mistyped one: ids end in a version, such as -v0."""
    own_preset = any(Path(folder, "env", f"{env}.yaml").is_file() for folder in folders)
    return "env" if own_preset or (env.isidentifier() and env.islower()) else "env.id"


def settings_of(tree: Mapping[str, Any], *, may_import: bool = True) -> Settings:
    """The run's part of a resolved config."""
    settings = Settings.parse({key: value for key, value in tree.items() if key != "search"})
    settings.require_secrets()
    return with_declared_defaults(settings, may_import=may_import)


@lru_cache
def compose(*overrides: str) -> Settings:
    return Recipe(overrides).settings()
