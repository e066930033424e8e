"""How an env behaves: the net under everything that changes it and that no file shows."""

import copy
import hashlib
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
from gymnasium.spaces import flatten

from evosearch.core.arrays import Doubles
from evosearch.dynamics.task import Task
from evosearch.envs.making import Env
from evosearch.envs.masks import Masks

# Episodes are short and the sums coarse, so that types of CPU that round differently agree.
_EPISODES, _EPISODE_STEPS, _ALL_STEPS = 12, 30, 60
_DIGITS = 4


def behaviour(env: Env, task: Task | None, obeys_masks: bool = False) -> str:
    """A digest of a few seeded episodes under random actions, and of a task's frozen arrays."""
    with _seeded_globals():
        episodes = (
            islice(play(env, seed, obeys_masks), _EPISODE_STEPS) for seed in range(_EPISODES)
        )
        steps = list(islice(chain.from_iterable(episodes), _ALL_STEPS))
    series = [*map(np.concatenate, zip(*steps, strict=True)), *frozen_arrays(task)]
    return hashlib.sha256(repr(list(map(_coarse_sums, series))).encode()).hexdigest()[:16]


def play(env: Env, seed: int, obeys_masks: bool) -> Iterator[tuple[Doubles, Doubles, Doubles]]:
    """For each step: what was seen before it, its reward, and whether it was the last."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed)
    masks, (observation, info), ended = Masks(env, obeys_masks), env.reset(seed=seed), False
    while not ended:
        seen = _numbers(flatten(env.observation_space, observation))
        action = masks.nearest(actions.sample(), masks.read(info))
        observation, reward, terminated, truncated, info = env.step(action)
        ended = bool(terminated or truncated)
        yield seen, _numbers(reward), _numbers(ended)


def frozen_arrays(task: Task | None) -> list[Doubles]:
    if task is None:
        return []
    from evosearch.jit.cache import Frozen  # It imports Numba.

    arrays: Iterable[Any] = Frozen(vars(task)).arrays
    return [_numbers(array) for array in arrays if array.dtype.kind in "biuf"]


def _numbers(value: Any) -> Doubles:
    return np.array(value, np.float64).ravel()


def _coarse_sums(values: Doubles) -> str:
    """Each place has its own weight, and large values do not hide small ones."""
    finite = np.where(np.isfinite(values), values, 0)
    weighted = np.arcsinh(finite) * (1 + np.arange(len(values)) * 0.618 % 1)
    size = np.abs(weighted).sum()
    positive = weighted.clip(0).sum() / (size or 1)
    return f"{np.isfinite(values).sum()} {size:.{_DIGITS - 1}e} {positive:.{_DIGITS}f}"


@contextmanager
def _seeded_globals() -> Iterator[None]:
    """An env that draws from them behaves alike each time, and the caller's draws go on."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
