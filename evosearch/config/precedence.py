"""The rules by which a later choice of env or method undoes an earlier one."""

from collections.abc import Callable, Sequence

from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from evosearch.config.files import escaped
from evosearch.config.overrides import GROUPS, PHASES, SETS
from evosearch.config.resolving import unresolved
from evosearch.errors import UserError
from evosearch.settings.env import EnvOptions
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

    # In this order, since a new env clears part of the sections that follow it.
    for group in GROUPS:
        is_replaced = stored or group == "policy" or _describes(recipes, group)
        if group in typed - {"search", "experiment"} and is_replaced:
            chosen = peek([file for file in files if _group(file) in ("config", group)])
            config[group] = chosen.get(group)
            for name in SETS if group == "env" else ():
                for key in EnvOptions.model_fields:
                    config[name][key] = unresolved(chosen)[name][key]
    if env_typed:
        config.env.update(name=None, id=None, factory=None, kwargs={}, threshold=None)
        config.env.update(compiled=None, metrics=[])
        for name in SETS:
            config[name].kwargs = {}
    return config


def admit_own_keys(config: DictConfig, overrides: Sequence[Override]) -> None:
    """The keys of a user's strategy need no plus, since its class declares and checks them."""
    keys = [override.key_or_group for override in overrides if not override.is_delete()]
    for phase in PHASES:
        names = [key.split(".")[1] for key in keys if key.startswith(f"{phase}.")]
        section = unresolved(config).get(phase) if names else None
        if isinstance(section, dict) and ("_target_" in names or section.get("_target_")):
            config[phase].update({name: None for name in names if name not in section})


def admit_search_keys(config: DictConfig, overrides: Sequence[Override]) -> None:
    """Under `search=a,b`, Hydra first composes with neither. Each study checks its own keys."""
    if any(o.key_or_group == "search" and o.is_sweep_override() for o in overrides):
        for key in sorted(o.key_or_group for o in overrides):
            if key.startswith("search."):
                OmegaConf.update(config, key, None)


def _group(file: ResultDefault) -> str:
    return str(file.config_path).partition("/")[0]


def _describes(
    config: DictConfig, section: str, keys: tuple[str, ...] = ("name", "id", "factory")
) -> bool:
    node = unresolved(config).get(section)
    return isinstance(node, dict) and any(node.get(key) for key in keys)
