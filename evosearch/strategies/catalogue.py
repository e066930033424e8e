"""The strategy that a section of the settings names, and the keys that it reads."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import cast

import numpy as np

from evosearch import strategies
from evosearch.core.arrays import Floats
from evosearch.errors import UserError
from evosearch.settings.algorithms import Auto, PhaseSettings
from evosearch.settings.keys import suggestion
from evosearch.settings.run import Settings
from evosearch.strategies.base import Strategy


@cache
def built_in() -> dict[str, type[Strategy]]:
    """Every class in this package, under the names that it gives itself."""
    files = pkgutil.iter_modules(strategies.__path__, f"{strategies.__name__}.")
    things = [thing for file in files for thing in vars(import_module(file.name)).values()]
    kinds = [thing for thing in things if isinstance(thing, type) and issubclass(thing, Strategy)]
    return {name: kind for kind in kinds for name in vars(kind).get("names", ())}


def class_of(section: PhaseSettings) -> type[Strategy]:
    """A `_target_` has been checked by config/strategies.py."""
    if target := section.target:
        kind = pkgutil.resolve_name(target) if isinstance(target, str) else target
        return cast(type[Strategy], kind)
    if section.name not in built_in():
        raise UserError(
            f"{section.phase}.name={section.name!r} is no built-in strategy."
            f"{suggestion(section.name, built_in())} Your own needs {section.phase}._target_."
        )
    return built_in()[section.name]


def settings_for(section: PhaseSettings, l2_decay: float | Auto) -> Strategy.Settings:
    """What its class declares. The section's own `l2_decay`, if any, replaces the one given."""
    declared, values = class_of(section).Settings, section.revealed()
    if section.l2_decay is None:
        values["l2_decay"] = l2_decay
    read = {key: value for key, value in values.items() if key in declared.model_fields}
    return declared.parse(read, prefix=f"{section.phase}.")


def make(
    section: PhaseSettings, l2_decay: float | Auto, start: Floats, rng: np.random.Generator
) -> Strategy:
    return class_of(section)(settings_for(section, l2_decay), start.copy(), rng)


def phases_in_use(settings: Settings) -> list[PhaseSettings]:
    runs = (settings.de, settings.switchover > 0), (settings.nes, settings.switchover < 1)
    return [section for section, does_run in runs if does_run]


def unused_keys(settings: Settings) -> set[str]:
    """The dotted keys, and the groups, that have no effect under these settings."""
    unused = {"l2_decay"}
    if settings.policy.name not in ("mlp", "linear"):
        unused |= {"train.bias_scale", "train.action_scale", "train.scale_choices"}
    if settings.policy.name != "mlp" or settings.policy.activation != "tanh":
        unused.add("train.sharpness")
    for section in settings.de, settings.nes:
        values, used = section.revealed(), set[str]()
        if section in phases_in_use(settings):
            used = class_of(section).keys_in_use(values) | section.trainers_keys
        else:
            unused.add(section.phase)
        unused |= {f"{section.phase}.{key}" for key in values.keys() - used}
        if "l2_decay" in used and section.l2_decay is None:
            unused.discard("l2_decay")
    return unused
