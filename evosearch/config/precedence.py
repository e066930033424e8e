"""The rules by which a later choice of env or method undoes an earlier one."""

from collections.abc import Callable

from hydra.core.default_element import ResultDefault
from omegaconf import DictConfig

from evosearch.config.files import escaped
from evosearch.config.overrides import GROUPS
from evosearch.config.resolving import unresolved
from evosearch.errors import UserError
from evosearch.settings.run import Settings

Merge = Callable[[list[ResultDefault]], DictConfig]
ENV_SOURCES = ("env.id", "env.factory")


def merged(
    files: list[ResultDefault], merge: Merge, peek: Merge, typed: set[str], stored: Settings | None
) -> DictConfig:
    """The config before the `typed` keys are set. `stored` takes the place of the defaults."""
    # Experiments and users' primary configs are the files that may describe a section themselves.
    presets = {*GROUPS, "config", "hydra"} - {"experiment"}
    recipes = peek([file for file in files if _group(file) not in presets])

    env_typed = not typed.isdisjoint(ENV_SOURCES)
    if env_typed or (_describes(recipes, "env", ("id", "factory")) and "env" not in typed):
        files = [file for file in files if _group(file) != "env"]
    config = merge(files)
    if "test" not in config:
        raise UserError("A primary config must start with `defaults: [config, _self_]`.")
    if stored:
        for key, value in escaped(stored.revealed()).items():
            config[key] = value

    for group in typed & (set(GROUPS) - {"search", "experiment"}):
        if stored or group == "policy" or _describes(recipes, group):
            config[group] = peek([f for f in files if _group(f) in ("config", group)]).get(group)
    if env_typed:
        config.env.update(name=None, id=None, factory=None, kwargs={}, threshold=None)
    return config


def _group(file: ResultDefault) -> str:
    return str(file.config_path).partition("/")[0]


def _describes(
    config: DictConfig, section: str, keys: tuple[str, ...] = ("name", "id", "factory")
) -> bool:
    node = unresolved(config).get(section)
    return isinstance(node, dict) and any(node.get(key) for key in keys)
