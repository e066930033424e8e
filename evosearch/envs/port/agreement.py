"""The check before training. A port draws its own random numbers, so a seed starts another episode
in it than in the env. The two are compared by statistics, over policies that play on both."""

from contextlib import closing
from weakref import WeakSet

from gymnasium.spaces import Box, flatdim

from evosearch.dynamics.task import Task
from evosearch.envs.description import EnvInfo, compiled_task, describe
from evosearch.envs.making import make_env
from evosearch.envs.port.comparison import Yardstick, disagreements
from evosearch.envs.port.recording import Episode, Recorder
from evosearch.errors import UserError
from evosearch.policies.fit import misfits
from evosearch.settings.env import EnvSettings

_FEWEST_PAIRS, _MOST_PAIRS = 64, 256
_STEPS = 16_000  # of the env, unless the fewest pairs take more
_LONGEST_EPISODE = 1_000
_PILOT_STEPS, _PILOT_EPISODES = 4_000, range(_MOST_PAIRS, 2 * _MOST_PAIRS)
_SHOWN = 6

_agreed: WeakSet[Task] = WeakSet()


def require_agreement(env: EnvSettings) -> None:
    """Once in a process. The seeds are fixed, so every process comes to the same verdict."""
    task = compiled_task(env)
    if task is None or task in _agreed:
        return
    info = describe(env)
    if lines := _misfits(task, info) or _play_both(task, env, info):
        shown = "".join(f"\n  - {line}" for line in lines[:_SHOWN])
        more = f"\n  - and {len(lines) - _SHOWN} more" if len(lines) > _SHOWN else ""
        raise UserError(
            f"env.compiled does not behave as {env.name} does:{shown}{more}\n"
            "Correct the port, or set env.compiled=null to train on the env itself."
        )
    _agreed.add(task)


def _misfits(task: Task, info: EnvInfo) -> list[str]:
    theirs, ours = info.observation_space, task.observation_space
    is_flattened = isinstance(ours, Box) and flatdim(ours) == flatdim(theirs)
    spaces = [
        *(() if is_flattened else misfits(theirs, ours, "observation")),
        *misfits(info.action_space, task.action_space, "action"),
    ]
    lines = [f"from the env to the port: {phrase}" for phrase in spaces]
    if info.behaviour.masked and not task.mask:
        lines.append("the env has action masks, and the port has no `mask`")
    if task.mask and not info.behaviour.masked:
        lines.append("the port has a `mask`, and the env has no action masks")
    return lines


def _play_both(task: Task, env: EnvSettings, info: EnvInfo) -> list[str]:
    from evosearch.dynamics.env import TaskEnv  # It imports Numba.

    metrics = [name for name in env.metrics if name in task.metrics]
    steps = min(info.max_steps, _LONGEST_EPISODE)
    port = Recorder(TaskEnv(task, info.max_steps, flat=True), steps, info.behaviour.masked, metrics)
    pilot: list[Episode] = []
    for seed in _PILOT_EPISODES:
        pilot.append(port.play(seed))
        if _steps(pilot) >= _PILOT_STEPS:
            break
    if not port.play(_PILOT_EPISODES[0]).equals(pilot[0]):
        return ["the port gave two episodes for one seed: take random numbers only from `draws`"]
    yardstick = Yardstick(pilot, info.observation_space, info.action_space)

    real: list[Episode] = []
    with closing(make_env(env)) as made:
        original = Recorder(made, steps, info.behaviour.masked, metrics)
        while len(real) < _FEWEST_PAIRS or (len(real) < _MOST_PAIRS and _steps(real) < _STEPS):
            real.append(original.play(len(real), yardstick.standardise))
    ported = [port.play(seed, yardstick.standardise) for seed in range(len(real))]
    return disagreements(ported, real, yardstick)


def _steps(episodes: list[Episode]) -> int:
    return sum(len(episode.rewards) for episode in episodes)
