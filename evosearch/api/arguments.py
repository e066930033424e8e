"""From the arguments of a Python call to a recipe."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evosearch.api.objects import Folder, Run, Study
from evosearch.config.compose import Recipe, env_key
from evosearch.config.overrides import OPEN_KEYS
from evosearch.envs.description import forget_descriptions
from evosearch.errors import UserError


def recipe_of(
    overrides: Sequence[str], settings: Mapping[str, Any], config_dir: Folder | None
) -> Recipe:
    forget_descriptions()  # The env's files may have changed since the last call.
    folders = (str(Path(config_dir).resolve()),) if config_dir else ()
    values = dict(dotted(settings))
    if (env := values.pop("env", None)) is not None:
        values[_env_key(env, folders)] = env
    for group in ("policy", "de", "nes"):
        if callable(values.get(group)):
            values[f"{group}._target_"] = values.pop(group)
        is_own_strategy = group != "policy" and values.get(f"{group}._target_")
        if f"{group}.name" in values and not is_own_strategy:
            values.setdefault(group, values.pop(f"{group}.name"))
    if "policy._target_" in values:
        values.setdefault("policy", "module")
    if values.get("init") is not None:
        values["init"] = _ref_of(values["init"])
    return Recipe(checked(overrides), values, folders)


def checked(overrides: Sequence[str]) -> tuple[str, ...]:
    for override in overrides:
        if not isinstance(override, str) or not ("=" in override or override.startswith("~")):
            raise UserError(f"Expected 'KEY=VALUE', not {override!r}. Name the env: env=...")
    return tuple(overrides)


def dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Opens sections, but not the mappings that are values, such as one among an env's kwargs."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and ("." not in key or key in OPEN_KEYS):
            yield from dotted(value, f"{key}.")
        else:
            yield key, value


def _env_key(env: object, folders: Sequence[str]) -> str:
    if callable(env):
        return "env.factory"
    if not isinstance(env, str):
        raise UserError(
            "env takes a preset, a Gymnasium id, or a function that makes the env, such as "
            f"`lambda: MyEnv()`: each worker needs its own. Got a {type(env).__name__}."
        )
    return env_key(env, folders)


def _ref_of(origin: Folder | Run | Study) -> str:
    run = origin.winner if isinstance(origin, Study) else origin
    if not isinstance(run, Run):
        return str(run)
    if run.ref is None:
        raise UserError("init needs a stored run: train it with store=True, or `save` it first.")
    return run.ref
