"""Making the env that the settings name."""

import copy
import dataclasses
import importlib.util
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    load_env_creator,
    parse_env_id,
)
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from evosearch.core.secrets import redact
from evosearch.dynamics.task import Task
from evosearch.envs import mujoco_notices
from evosearch.envs.contract import OLD_GYM, naming_old_gym
from evosearch.errors import UserError
from evosearch.policies.imports import check_arguments, find, resolve, search_working_directory
from evosearch.settings.env import EnvSettings

Env = gymnasium.Env[Any, Any]

_ENGINES = {
    "gymnasium.envs.box2d": (
        "Box2D",
        "Run: pip install swig setuptools && pip install --no-build-isolation box2d-py. "
        "That needs a C++ compiler.",
    ),
    "gymnasium.envs.mujoco": ("mujoco", "Run: pip install 'gymnasium[mujoco]'."),
}


def make_env(env: EnvSettings, render_mode: str | None = None) -> Env:
    """The env with its wrappers. One that cannot render ignores `render_mode`."""
    return complete(create(env, render_mode), env)


def complete(made: Env | Task, env: EnvSettings) -> Env:
    """Adds the wrappers and the time limit to what `create` gave."""
    limit = env.max_episode_steps
    if isinstance(made, Task):
        from evosearch.dynamics.env import TaskEnv  # imports numba

        limit = limit or made.max_episode_steps
        made = TaskEnv(made, limit)
    wrapped = _checked(made, "env.factory", "a gymnasium.Env or a Task")
    if limit:
        wrapped = TimeLimit(without_bookkeeping(wrapped), limit)
    try:
        for key, options in zip(env.wrapper_keys, map(copy.deepcopy, env.wrappers), strict=True):
            wrapper = resolve(options.pop("_target_"), key)
            check_arguments(wrapper, ("env",), options, key)
            wrapped = _checked(wrapper(wrapped, **options), key, "a gymnasium.Env")
    except BaseException:
        wrapped.close()
        raise
    return wrapped


def layers(env: Env) -> Iterator[Env]:
    """Each wrapper, from the outermost, and then the env itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def time_limit(env: Env) -> int | None:
    # The limit is public only for an env that has a spec.
    limits = (layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit))
    return min(limits, default=None)


def without_bookkeeping(env: Env) -> Env:
    """Drops Gymnasium's outer wrappers, which cost time, for a caller that counts steps itself."""
    bookkeeping = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
    return next(layer for layer in layers(env) if type(layer) not in bookkeeping)


def is_stock(env: Env) -> bool:
    """Whether it is one of Gymnasium's own, with no wrapper that matters."""
    return type(without_bookkeeping(env)).__module__.startswith("gymnasium.envs.")


def registration(env: EnvSettings) -> EnvSpec | None:
    """What `env.id` stands for in this process; None for a factory."""
    if not env.id:
        return None
    module, _, name = env.id.rpartition(":")
    if module:
        find(module, "env.id")
    try:
        namespace, base, version = parse_env_id(name)
        if version is None and (latest := find_highest_version(namespace, base)) is not None:
            name = f"{name}-v{latest}"  # as in gymnasium.make
        return gymnasium.spec(name)
    except gymnasium.error.Error as error:
        hint = "" if module else " For an env of your own, write env.id=module:Name-v0."
        if isinstance(error, gymnasium.error.DeprecatedEnv | gymnasium.error.VersionNotFound):
            hint = ""
        elif "gym" in sys.modules:
            hint = f" It may be registered with gym.register. {OLD_GYM}"
        reason = f"{str(error).rstrip('.')}.".replace("?.", "?")
        raise UserError(f"env.id={env.id}: {reason}{hint}") from error


def adopt(spec: EnvSpec | None) -> None:
    """Give a worker its parent's `registration`, which a script or a notebook may have made."""
    if spec is not None and spec.id not in gymnasium.registry:
        gymnasium.registry[spec.id] = spec
        # Importing the env's module may register it again.
        warnings.filterwarnings("ignore", f".*Overriding environment {re.escape(spec.id)}")


@mujoco_notices.listening()
def create(env: EnvSettings, render_mode: str | None = None) -> Env | Task:
    """What the id or the factory gives."""
    for part in env.parts:
        part.require_secrets()
    kwargs = copy.deepcopy(env.kwargs)
    spec = registration(env)
    if spec is None:
        assert env.factory is not None
        creator = resolve(env.factory, "env.factory")
    else:
        creator = _entry_point(spec)
    if render_mode and _takes(creator, "render_mode"):
        kwargs["render_mode"] = render_mode
    check_arguments(creator, (), (spec.kwargs if spec else {}) | kwargs, env.kwargs_key)
    try:
        if spec is None:
            made: Env | Task = creator(**kwargs)
            return _as_played(made, env) if isinstance(made, Task) else made
        with naming_old_gym():
            return gymnasium.make(spec, disable_env_checker=True, **kwargs)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise UserError(f"The env {env.name} cannot be made: {error}") from error
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if not env.kwargs or isinstance(error, UserError):
            raise
        cause = error.__cause__ or error
        given, reason = env.tree()["kwargs"], redact(repr(cause))
        raise UserError(f"{env.kwargs_key}: {env.name} refused {given}: {reason}") from error


def create_port(env: EnvSettings) -> Task | None:
    """What `env.compiled` gives, for the kwargs that the env itself gets."""
    if env.compiled is None:
        return None
    spec, creator = registration(env), resolve(env.compiled, "env.compiled")
    kwargs = copy.deepcopy((spec.kwargs if spec else {}) | env.kwargs)
    check_arguments(creator, (), kwargs, "env.compiled is given the env's kwargs")
    if not isinstance(task := creator(**kwargs), Task):
        raise UserError(f"env.compiled must return a Task, not {type(task).__name__}.")
    # A copy, since a task that agrees with one env may be returned for other kwargs too.
    return _as_played(dataclasses.replace(task), env)


def _as_played(task: Task, env: EnvSettings) -> Task:
    return dataclasses.replace(task, mask=None) if task.mask and not env.action_masks else task


def _entry_point(spec: EnvSpec) -> Callable[..., Any]:
    require_engine(spec)
    if callable(spec.entry_point):
        return spec.entry_point
    search_working_directory()
    try:
        return load_env_creator(str(spec.entry_point))
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise UserError(f"env.id={spec.id} cannot be imported: {error}") from error


def require_engine(spec: EnvSpec) -> None:
    for package, (engine, fix) in _ENGINES.items():
        if str(spec.entry_point).startswith(package) and not importlib.util.find_spec(engine):
            raise UserError(f"{spec.id} needs {engine}, which is not installed. {fix}")


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _checked(made: object, key: str, expected: str) -> Env:
    if not isinstance(made, gymnasium.Env):
        if is_from_gym(made):
            raise UserError(f"{key} returned a gym.Env, not a gymnasium.Env. {OLD_GYM}")
        raise UserError(f"{key} must return {expected}, not {type(made).__name__}.")
    return made


def is_from_gym(thing: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "gym" for kind in type(thing).__mro__)
