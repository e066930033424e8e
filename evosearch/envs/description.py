"""What an env is like: its spaces, its time limit, and how it behaves."""

import copy
import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from evosearch.core.fingerprint import Fingerprint
from evosearch.dynamics.task import Task
from evosearch.envs import making
from evosearch.envs.checks import Behaviour, examine
from evosearch.envs.contract import naming_old_gym
from evosearch.envs.probe import Probe
from evosearch.errors import UserError
from evosearch.policies.spaces import Space
from evosearch.settings.env import EnvSettings
from evosearch.settings.stock import reward_bounds

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvInfo:
    observation_space: Space
    action_space: Space
    max_steps: int
    """The time limit, or else our step cap."""
    task: Task | None
    """A compiled task that equals this env."""
    behaviour: Behaviour = Behaviour()  # noqa: RUF009 (it is frozen)


_STEPS = 100
_MEASURED_EPISODES, _MEASURED_STEPS = 8, 1000
_described: dict[tuple[Path, str], EnvInfo] = {}
_measured: dict[tuple[Path, str], list[int]] = {}
_ports: dict[tuple[Path, str], Task | None] = {}


def describe(env: EnvSettings) -> EnvInfo:
    """Checks the env and gives its notices, once in a process."""
    key = _key(env)
    if key not in _described:
        _described[key] = _describe_builtin(env) or _describe_by_playing(env)
    return _described[key]


def compiled_task(env: EnvSettings) -> Task | None:
    """What a kernel plays in the env's place. A port stands for the env without any wrapper."""
    if env.compiled is None or env.wrappers:
        return describe(env).task
    if (key := _key(env)) not in _ports:
        _ports[key] = making.create_port(env)
    return _ports[key]


def random_episode_lengths(env: EnvSettings) -> list[int]:
    """Of a few episodes with fixed seeds, played once in a process."""
    if (key := _key(env)) not in _measured:
        _measured[key] = _measure_lengths(env, describe(env))
    return _measured[key]


def forget_descriptions() -> None:
    """For when the same names come to stand for other code."""
    _described.clear()
    _measured.clear()
    _ports.clear()


def _key(env: EnvSettings) -> tuple[Path, str]:
    # A notebook may redefine an env under the same name.
    return Path.cwd(), Fingerprint([dict(env), making.registration(env)]).digest


def _measure_lengths(env: EnvSettings, info: EnvInfo) -> list[int]:
    lengths: list[int] = []
    with naming_old_gym(), closing(Probe(env)) as probe:
        for seed in range(_MEASURED_EPISODES):
            if seed and info.behaviour.single_use:
                probe.renew()
            lengths.append(len(probe.play(seed, info.max_steps)) - 1)
            if lengths == [info.max_steps] or (seed and sum(lengths) >= _MEASURED_STEPS):
                break
    return lengths


def _describe_builtin(env: EnvSettings) -> EnvInfo | None:
    from evosearch.dynamics.clipping import clip_reward
    from evosearch.dynamics.registry import builtin_task

    spec = making.registration(env)
    if spec is None or not str(spec.entry_point).startswith("gymnasium.envs."):
        return None
    bounds = reward_bounds(env)
    if (env.wrappers and not bounds) or env.metrics:  # The built-in tasks have no `info`.
        return None
    making.require_engine(spec)  # The final test is played in Gymnasium.
    try:
        task = builtin_task(spec.id, copy.deepcopy(env.kwargs))
    except UserError as error:
        raise UserError(f"{env.kwargs_key}: {error}") from None
    if task is None:
        return None
    task = clip_reward(task, *bounds) if bounds else task
    max_steps = env.max_episode_steps or task.max_episode_steps
    # As `keeps_box2d_world` would find, but without importing Box2D.
    behaviour = Behaviour(single_use=str(spec.entry_point).endswith(":BipedalWalker"))
    return EnvInfo(task.observation_space, task.action_space, max_steps, task, behaviour)


def _describe_by_playing(settings: EnvSettings) -> EnvInfo:
    with naming_old_gym(), closing(Probe(settings)) as probe:
        spaces, limit = probe.spaces(), making.time_limit(probe.env)
        if probe.task:  # It can keep no state, but it can draw from a generator of its own.
            reproducible = probe.play(0, _STEPS) == probe.play(0, _STEPS)
            behaviour = Behaviour(reproducible, masked=probe.saw_mask)
        else:
            behaviour = examine(probe)
        if settings.metrics and limit:  # Only a whole episode shows whether it has them.
            probe.play(0, limit)
    if cap := behaviour.cap:
        limit = cap.steps
    if cap and cap.endless:
        _log.warning(
            "%s has no time limit, and its episodes may never end, so they are cut at %d steps. "
            "Set env.max_episode_steps to change that.",
            settings.name,
            cap.steps,
        )
    if not behaviour.reproducible:
        _log.warning(
            "%s gave two different episodes for one seed, so its runs will not reproduce exactly. "
            "Draw random numbers from %s.",
            settings.name,
            "`draws`" if probe.task else "self.np_random, after super().reset(seed=seed)",
        )
    assert limit is not None
    return EnvInfo(*spaces, limit, probe.task, behaviour)
