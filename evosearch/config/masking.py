"""Keeps secrets out of what Hydra itself prints, and lets overrides supply them again."""

from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, flag_override

from evosearch.config.files import escaped
from evosearch.config.overrides import shown
from evosearch.config.resolving import Resolver, unresolved
from evosearch.settings import secrets
from evosearch.settings.keys import dotted, leaves
from evosearch.settings.lookups import escape, has_lookup, lookup


def hide_overrides(config: DictConfig, overrides: Iterable[Override]) -> None:
    """Hydra keeps copies of the command line, and prints one when a job fails."""
    job = config.hydra.job
    naming = job.config.override_dirname
    lines = [(o.key_or_group, shown(o)) for o in overrides if not o.is_hydra_override()]
    config.hydra.overrides.task = [line for _, line in lines]
    named = sorted(line for key, line in lines if key not in naming.exclude_keys)
    job.override_dirname = escape(naming.item_sep.join(named).replace("=", naming.kv_sep))


def make_room(override: Override, tree: dict[str, Any], config: DictConfig) -> None:
    """A secret is given again as it was first typed, with a plus that Hydra would now refuse."""
    if not override.is_add():
        return
    for path, value in leaves(tree):
        is_text = isinstance(value, str) and dotted(path) == override.key_or_group
        if is_text and (secrets.is_secret(path, value) or has_lookup(value)):
            OmegaConf.update(config, override.key_or_group, None)


def hide_secrets(config: DictConfig, resolve: bool) -> None:
    """For `--cfg` and `--info`. With `resolve`, Hydra is about to resolve what this leaves."""
    if resolve:
        job = Resolver.of(config).resolve(unresolved(config), config)
        config.update(escaped(secrets.shown(job)))
    with flag_override(config.hydra, "readonly", False):
        config.hydra.job.env_set.update({name: lookup(name) for name in config.hydra.job.env_copy})
        tree = OmegaConf.to_container(config, enum_to_str=True)
        for (path, value), (_, safe) in zip(leaves(tree), leaves(secrets.shown(tree)), strict=True):
            if resolve and path[0] == "hydra" and "oc.env" in str(safe):
                safe = escape(safe)
            if safe != value:
                parent: Any = reduce(getitem, path[:-1], config)
                parent[path[-1]] = safe
