"""Making the env that the settings name, and learning what it is like."""

import copy
import importlib.util
import inspect
import logging
import re
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, _find_spec, load_env_creator
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from evosearch.core.fingerprint import Fingerprint
from evosearch.dynamics.task import Task
from evosearch.envs.checks import examine
from evosearch.errors import UserError
from evosearch.policies.imports import check_arguments, find, resolve, search_working_directory
from evosearch.policies.spaces import Space, check_spaces
from evosearch.settings.run import EnvSettings

Env = gymnasium.Env[Any, Any]

STEP_CAP = 1000
"""The time limit of an env that has none."""
_ENGINES = {
    "gymnasium.envs.box2d": (
        "Box2D",
        "Run: pip install Box2D. Where that has no wheel: pip install swig, "
        "then pip install box2d-py.",
    ),
    "gymnasium.envs.mujoco": ("mujoco", "Run: pip install 'gymnasium[mujoco]'."),
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvInfo:
    observation_space: Space
    action_space: Space
    max_steps: int
    task: Task | None
    """A compiled task that equals this env."""
    reproducible: bool
    shares_state: bool = False
    """Whether copies in one process disturb each other, so that only one may play at a time."""


class _Cap(TimeLimit[Any, Any]):
    """A time limit that the user did not ask for."""


_described: dict[tuple[Path, str], EnvInfo] = {}


def describe(env: EnvSettings) -> EnvInfo:
    """Checks the env and gives its notices, once in a process."""
    # A notebook may redefine an env under the same name.
    key = Path.cwd(), Fingerprint([dict(env), registration(env)]).digest
    if key not in _described:
        _described[key] = _describe_builtin(env) or _describe_by_playing(env)
    return _described[key]


def forget_descriptions() -> None:
    """For when the same names come to stand for other code."""
    _described.clear()


def make_env(env: EnvSettings, render_mode: str | None = None) -> Env:
    """The env with its wrappers and a time limit. One that cannot render ignores `render_mode`."""
    return _complete(_create(env, render_mode), env)


def time_limit(env: Env) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def without_bookkeeping(env: Env) -> Env:
    """For a caller that counts steps and resets in order: Gymnasium's outer wrappers cost time."""
    while type(env) in (TimeLimit, _Cap, OrderEnforcing, PassiveEnvChecker):
        env = env.env  # type: ignore[attr-defined]
    return env


def registration(env: EnvSettings) -> EnvSpec | None:
    """What `env.id` stands for in this process; None for a factory."""
    if not env.id:
        return None
    module, _, name = env.id.rpartition(":")
    if module:
        find(module, "env.id")
    try:
        with warnings.catch_warnings():  # the error below says it better
            warnings.filterwarnings("ignore", ".*is out of date")
            return gymnasium.registry.get(name) or _find_spec(name)
    except gymnasium.error.Error as error:
        hint = "" if module else " For an env of your own, write env.id=module:Name-v0."
        if isinstance(error, gymnasium.error.DeprecatedEnv | gymnasium.error.VersionNotFound):
            hint = ""
        reason = f"{str(error).rstrip('.')}.".replace("?.", "?")
        raise UserError(f"env.id={env.id}: {reason}{hint}") from error


def adopt(spec: EnvSpec | None) -> None:
    """Give a worker its parent's `registration`, which a script or a notebook may have made."""
    if spec is not None and spec.id not in gymnasium.registry:
        gymnasium.registry[spec.id] = spec
        # Importing the env's module may register it again.
        warnings.filterwarnings("ignore", f".*Overriding environment {re.escape(spec.id)}")


def _create(env: EnvSettings, render_mode: str | None) -> Env | Task:
    kwargs = copy.deepcopy(env.kwargs)
    spec = registration(env)
    if spec is None:
        assert env.factory is not None
        creator = resolve(env.factory, "env.factory")
    else:
        creator = _entry_point(spec)
    if render_mode and _takes(creator, "render_mode"):
        kwargs["render_mode"] = render_mode
    check_arguments(creator, (), (spec.kwargs if spec else {}) | kwargs, "env.kwargs")
    try:
        if spec is None:
            return creator(**kwargs)  # type: ignore[no-any-return]
        return gymnasium.make(spec, disable_env_checker=True, **kwargs)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise UserError(f"The env {env.name} cannot be made: {error}") from error
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        if not env.kwargs or isinstance(error, UserError):
            raise
        cause = error.__cause__ or error
        raise UserError(f"env.kwargs: {env.name} refused {env.kwargs}: {cause!r}") from error


def _entry_point(spec: EnvSpec) -> Callable[..., Any]:
    _require_engine(spec)
    if callable(spec.entry_point):
        return spec.entry_point
    search_working_directory()
    try:
        return load_env_creator(str(spec.entry_point))
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise UserError(f"env.id={spec.id} cannot be imported: {error}") from error


def _require_engine(spec: EnvSpec) -> None:
    for package, (engine, fix) in _ENGINES.items():
        if str(spec.entry_point).startswith(package) and not importlib.util.find_spec(engine):
            raise UserError(f"{spec.id} needs {engine}, which is not installed. {fix}")


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _complete(made: Env | Task, settings: EnvSettings) -> Env:
    limit = settings.max_episode_steps
    if isinstance(made, Task):
        from evosearch.dynamics.env import TaskEnv  # imports numba

        limit = limit or made.max_episode_steps
        made = TaskEnv(made, limit)
    env = _checked(made, "env.factory", "a gymnasium.Env or a Task")
    if limit:
        env = TimeLimit(without_bookkeeping(env), limit)
    for index, options in enumerate(copy.deepcopy(settings.wrappers)):
        key = f"env.wrappers[{index}]"
        wrapper = resolve(options.pop("_target_"), key)
        check_arguments(wrapper, ("env",), options, key)
        env = _checked(wrapper(env, **options), key, "a gymnasium.Env")
    return env if time_limit(env) else _Cap(env, STEP_CAP)


def _checked(made: object, key: str, expected: str) -> Env:
    if not isinstance(made, gymnasium.Env):
        raise UserError(f"{key} must return {expected}, not {type(made).__name__}.")
    return made


def _describe_builtin(env: EnvSettings) -> EnvInfo | None:
    from evosearch.dynamics.registry import builtin_task

    spec = registration(env)
    if spec is None or env.wrappers or not str(spec.entry_point).startswith("gymnasium.envs."):
        return None
    _require_engine(spec)  # the final test is played in Gymnasium
    task = builtin_task(spec.id, copy.deepcopy(env.kwargs))
    if task is None:
        return None
    max_steps = env.max_episode_steps or task.max_episode_steps
    return EnvInfo(task.observation_space, task.action_space, max_steps, task, reproducible=True)


def _describe_by_playing(settings: EnvSettings) -> EnvInfo:
    made = _create(settings, None)
    task = made if isinstance(made, Task) and not settings.wrappers else None
    with closing(_complete(made, settings)) as env:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gymnasium.Space):
                raise UserError(f"The env {settings.name} must set {name} to a Gymnasium space.")
        spaces = env.observation_space, env.action_space
        check_spaces(*spaces)
    reproducible, shares_state = (True, False) if task else examine(lambda: make_env(settings))
    if isinstance(env, _Cap):
        _log.warning(
            "%s has no time limit, so episodes are cut at %d steps. Set env.max_episode_steps "
            "to change that.",
            settings.name,
            STEP_CAP,
        )
    if not reproducible:
        _log.warning(
            "%s gave two different episodes for one seed, so its runs will not reproduce exactly. "
            "Call super().reset(seed=seed), and draw random numbers from self.np_random.",
            settings.name,
        )
    return EnvInfo(*spaces, time_limit(env) or STEP_CAP, task, reproducible, shares_state)
