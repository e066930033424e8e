"""What an env is like: its spaces, its time limit, and how it behaves."""

import copy
import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gymnasium

from evosearch.core.fingerprint import Fingerprint
from evosearch.dynamics.task import Task
from evosearch.envs import making
from evosearch.envs.checks import examine
from evosearch.errors import UserError
from evosearch.policies.spaces import Space, check_spaces
from evosearch.settings.run import EnvSettings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvInfo:
    observation_space: Space
    action_space: Space
    max_steps: int
    task: Task | None
    """A compiled task that equals this env."""
    reproducible: bool = True
    shares_state: bool = False
    """Whether copies in one process disturb each other, so that only one may play at a time."""


_described: dict[tuple[Path, str], EnvInfo] = {}


def describe(env: EnvSettings) -> EnvInfo:
    """Checks the env and gives its notices, once in a process."""
    # A notebook may redefine an env under the same name.
    key = Path.cwd(), Fingerprint([dict(env), making.registration(env)]).digest
    if key not in _described:
        _described[key] = _describe_builtin(env) or _describe_by_playing(env)
    return _described[key]


def forget_descriptions() -> None:
    """For when the same names come to stand for other code."""
    _described.clear()


def _describe_builtin(env: EnvSettings) -> EnvInfo | None:
    from evosearch.dynamics.registry import builtin_task

    spec = making.registration(env)
    if spec is None or env.wrappers or not str(spec.entry_point).startswith("gymnasium.envs."):
        return None
    making.require_engine(spec)  # The final test is played in Gymnasium.
    task = builtin_task(spec.id, copy.deepcopy(env.kwargs))
    if task is None:
        return None
    max_steps = env.max_episode_steps or task.max_episode_steps
    return EnvInfo(task.observation_space, task.action_space, max_steps, task)


def _describe_by_playing(settings: EnvSettings) -> EnvInfo:
    made = making.create(settings)
    task = made if isinstance(made, Task) and not settings.wrappers else None
    with closing(making.complete(made, settings)) as env:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gymnasium.Space):
                raise UserError(f"The env {settings.name} must set {name} to a Gymnasium space.")
        spaces = env.observation_space, env.action_space
        check_spaces(*spaces)
    reproducible, shares_state = (True, False) if task else examine(settings)
    if isinstance(env, making.StepCap):
        _log.warning(
            "%s has no time limit, so episodes are cut at %d steps. Set env.max_episode_steps "
            "to change that.",
            settings.name,
            making.STEP_CAP,
        )
    if not reproducible:
        _log.warning(
            "%s gave two different episodes for one seed, so its runs will not reproduce exactly. "
            "Call super().reset(seed=seed), and draw random numbers from self.np_random.",
            settings.name,
        )
    max_steps = making.time_limit(env) or making.STEP_CAP
    return EnvInfo(*spaces, max_steps, task, reproducible, shares_state)
