"""Settings as YAML. A stored config is plain data: only the lookups that it lists are resolved."""

import re
from collections.abc import Collection
from typing import Any

import yaml

from evosearch.config.limits import MAX_VALUES, check_yaml
from evosearch.errors import UserError
from evosearch.settings.keys import Path, leaves, map_leaves, without
from evosearch.settings.lookups import Secret, escape
from evosearch.settings.run import Settings

_EXPERIMENT_HEADER = """\
# @package _global_
# Save as DIR/experiment/NAME.yaml, then run: evosearch --config-dir DIR experiment=NAME
defaults:
  - override /policy: {policy}
  - override /de: {de}
  - override /nes: {nes}

"""


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    """Also quotes text such as `1e-3`, which Hydra, unlike PyYAML, would read as a number."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def to_yaml(settings: Settings) -> str:
    return _dump(settings.stored())


def from_yaml(text: str) -> Settings:
    try:
        if "&" in text:  # We write no aliases, but an exported folder may have been edited.
            check_yaml(text, "The stored config", max(MAX_VALUES, len(text)))
        tree = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"The stored config is not valid YAML: {error}") from None
    if not isinstance(tree, dict):
        raise UserError("The stored config holds no settings.")
    return Settings.from_stored(tree)


def experiment_yaml(settings: Settings, leaving_out: Collection[str] = ()) -> str:
    """A recipe for the `experiment` group, complete but for those dotted keys."""
    de = "best1bin" if settings.de.target else settings.de.name  # A user's name may have no file.
    nes = "nes" if settings.nes.target else settings.nes.name
    header = _EXPERIMENT_HEADER.format(policy=settings.policy.name, de=de, nes=nes)
    return header + _dump(without(for_hydra(settings), leaving_out))


def for_hydra(settings: Settings) -> dict[str, Any]:
    """The `tree`, in which Hydra will resolve the lookups and nothing else."""
    real = dict(leaves(settings.revealed()))

    def written(path: Path, value: Any) -> Any:
        return value if isinstance(real[path], Secret) else escaped(value)

    return dict(map_leaves(written, settings.tree()))


def escaped(tree: Any) -> Any:
    """Plain data that Hydra will resolve to this very data."""

    def written(_: Path, value: Any) -> Any:
        if isinstance(value, Secret):
            return value.template
        return escape(value) if isinstance(value, str) else value

    return map_leaves(written, tree)


def _dump(tree: dict[str, Any]) -> str:
    return str(yaml.dump(tree, Dumper=_Dumper, sort_keys=False))
