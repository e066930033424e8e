"""Checks each strategy's class against its section, and fills in the defaults that it declares.

Reading a stored config never comes here, so it runs no code of the user's.
"""

import inspect
from typing import Any

from evosearch.errors import UserError
from evosearch.policies.imports import check_arguments, name_of, resolve
from evosearch.settings.algorithms import PhaseSettings
from evosearch.settings.keys import simplified, suggestion
from evosearch.settings.run import Settings
from evosearch.strategies.base import Strategy
from evosearch.strategies.catalogue import class_of


def with_declared_defaults(settings: Settings, *, may_import: bool = True) -> Settings:
    """So that a stored config keeps its meaning when a default in the class is edited."""
    defaults = {
        f"{section.phase}.{key}": value
        for section in (settings.de, settings.nes)
        if may_import or not section.target
        for key, value in _missing_defaults(section).items()
    }
    return settings.replace(defaults) if defaults else settings


def _missing_defaults(section: PhaseSettings) -> dict[str, Any]:
    phase = section.phase
    if section.target:
        _check_class(resolve(section.target, f"{phase}._target_"), f"{phase}._target_")
    kind, shared, given = class_of(section), set(section.known_keys()), section.own
    declared = kind.Settings.model_fields
    if unknown := [key for key in given if key not in declared]:
        key, known = f"{phase}.{unknown[0]}", [f"{phase}.{key}" for key in {*shared, *declared}]
        advice = f" {name_of(kind)} does not declare it." if section.target else ""
        raise UserError(f"Unknown key {key}.{suggestion(key, known) or advice}")
    defaults = {}
    for key, field in declared.items():
        if key in shared and not field.is_required():
            raise UserError(
                f"{name_of(kind)} gives `{key}` a default, which clashes with evosearch's own "
                f"{phase}.{key}. Remove the default to read that key, or rename yours."
            )
        if key not in shared and key not in given:
            if field.is_required():
                raise UserError(f"{phase}.{key} is missing: {name_of(kind)} needs a value for it.")
            defaults[key] = simplified(field.get_default(call_default_factory=True))
    return defaults


def _check_class(kind: Any, key: str) -> None:
    name = name_of(kind)
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise UserError(f"{key}: {name} should be a subclass of evosearch.Strategy.")
    if inspect.isabstract(kind):
        raise UserError(f"{key}: {name} lacks {' and '.join(sorted(kind.__abstractmethods__))}.")
    if not (isinstance(kind.Settings, type) and issubclass(kind.Settings, Strategy.Settings)):
        raise UserError(f"{key}: {name}.Settings should subclass evosearch.Strategy.Settings.")
    check_arguments(kind, ("settings", "start", "rng"), {}, key)
