"""Settings as YAML. A stored config is plain data: nothing in it is interpolated or run."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from evosearch.errors import UserError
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
    return _dump(settings.tree())


def from_yaml(text: str) -> Settings:
    try:
        tree = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise UserError(f"The stored config is not valid YAML: {error}") from None
    if not isinstance(tree, dict):
        raise UserError("The stored config holds no settings.")
    return Settings.parse(tree)


def experiment_yaml(settings: Settings) -> str:
    """A complete recipe for the `experiment` group."""
    header = _EXPERIMENT_HEADER.format(
        policy=settings.policy.name, de=settings.de.name, nes=settings.nes.name
    )
    return header + _dump(escaped(settings.tree()))


def escaped(value: Any) -> Any:
    """Plain data in which Hydra will read every `${` as text."""
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _dump(tree: dict[str, Any]) -> str:
    return str(yaml.dump(tree, Dumper=_Dumper, sort_keys=False))
