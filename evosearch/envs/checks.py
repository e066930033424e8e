"""A cheap check that an env follows Gymnasium's interface, and that a seed decides its episode."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import zip_longest
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim, flatten

from evosearch.envs.making import Env, make_env
from evosearch.errors import UserError
from evosearch.settings.run import EnvSettings

_CHECKED_STEPS = 30


def examine(settings: EnvSettings) -> tuple[bool, bool]:
    """Whether the env is reproducible, and whether copies of it disturb each other."""
    with ExitStack() as stack:

        def new() -> Env:
            return stack.enter_context(closing(make_env(settings)))

        env, twin = new(), new()
        renew = keeps_box2d_world(env)
        alone = list(_opening(new() if renew else env, seed=0))
        pairs = zip_longest(_opening(new() if renew else env, seed=0), _opening(twin, seed=1))
        in_company = [seen for seen, _ in pairs if seen]
        reproducible = list(_opening(new() if renew else twin, seed=0)) == alone
    return reproducible, reproducible and in_company != alone


def keeps_box2d_world(env: Env) -> bool:
    """Box2D orders contacts by a world's history. Where `reset` keeps the world, as BipedalWalker's
    does, only a new env plays a seed's episode exactly."""
    world = getattr(env.unwrapped, "world", None)
    if not type(world).__module__.startswith("Box2D"):
        return False
    env.reset(seed=0)
    return getattr(env.unwrapped, "world", None) is world


def _opening(env: Env, seed: int) -> Iterator[bytes]:
    """What the first steps of an episode show, under random actions."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed)
    start = env.reset(seed=seed)
    if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
        raise UserError("The env's reset must return (observation, info), as Gymnasium's do.")
    yield _observation_bytes(env, start[0])
    for _ in range(_CHECKED_STEPS):
        observation, reward, terminated, truncated, _ = env.step(actions.sample())
        yield _observation_bytes(env, observation) + _reward_bytes(reward)
        if terminated or truncated:
            return


def _reward_bytes(reward: Any) -> bytes:
    try:
        return np.float64(float(reward)).tobytes()
    except (TypeError, ValueError):
        raise UserError(f"The env's reward should be one number, not {reward!r}.") from None


def _observation_bytes(env: Env, observation: Any) -> bytes:
    space = env.observation_space
    flat = np.asarray(flatten(space, observation))
    if flat.size != flatdim(space) or (space.shape and np.shape(observation) != space.shape):
        raise UserError(
            f"The env gave an observation of shape {np.shape(observation if space.shape else flat)}"
            f", which does not fit its observation_space, {space}."
        )
    return flat.tobytes()
