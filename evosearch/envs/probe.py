"""Episodes of random actions, played to learn how an env behaves."""

import copy
import random
import zlib
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

import gymnasium
import numpy as np

from evosearch.dynamics.task import Task
from evosearch.envs import making
from evosearch.envs.contract import OLD_GYM, Contract
from evosearch.envs.making import Env
from evosearch.envs.masks import Masks
from evosearch.envs.metrics import read_metric
from evosearch.errors import UserError
from evosearch.policies.spaces import Space, check_spaces
from evosearch.settings.env import EnvSettings

Trace = list[int]
"""A checksum of the first observation, and then of each step's mask, observation and reward."""

_SAMPLED_ACTIONS = 1000


class Probe:
    """Holds one env at a time, since some simulators allow no more."""

    def __init__(self, settings: EnvSettings) -> None:
        self.settings = settings
        made = making.create(settings)
        self.task = made if isinstance(made, Task) and not settings.wrappers else None
        self._open = [making.complete(made, settings)]
        self.saw_mask = False

    @property
    def env(self) -> Env:
        return self._open[0]

    def spaces(self) -> tuple[Space, Space]:
        for name in ("observation_space", "action_space"):
            if not isinstance(space := getattr(self.env, name, None), gymnasium.Space):
                hint = f" It has one of gym's. {OLD_GYM}" if making.is_from_gym(space) else ""
                raise UserError(
                    f"The env {self.settings.name} must set {name} to a Gymnasium space.{hint}"
                )
        check_spaces(self.env.observation_space, self.env.action_space)
        return self.env.observation_space, self.env.action_space

    def play(self, seed: int, steps: int) -> Trace:
        return list(islice(self.trace(seed), steps + 1))

    def trace(
        self, seed: int, actions: Iterable[Any] | None = None, twin: Env | None = None
    ) -> Iterator[int]:
        """One episode, step by step. The seed decides the random actions too."""
        env = twin or self.env
        contract, limit = Contract(env.observation_space), making.time_limit(env)
        masks = Masks(env, self.settings.action_masks)
        actions = actions or random_actions(env.action_space, seed)
        env = making.without_bookkeeping(env)
        yield zlib.crc32(contract.reset(env, seed).tobytes())
        for step, action in enumerate(islice(actions, limit), start=1):
            mask = masks.read(contract.info, step - 1)
            self.saw_mask |= mask is not None
            observation, reward, ended = contract.step(env.step(masks.nearest(action, mask)), step)
            if ended or step == limit:
                for name in self.settings.metrics:
                    read_metric(contract.info, name)
            seen = observation.tobytes() + np.float64(reward).tobytes()
            yield zlib.crc32(seen if mask is None else seen + mask.tobytes())
            if ended:
                return

    def renew(self) -> None:
        self.close()
        try:
            self._open.append(making.make_env(self.settings))
        except (Exception, SystemExit) as error:
            raise UserError(
                f"The env {self.settings.name} cannot be made again after close(), which must "
                f"release whatever the env holds: {type(error).__name__}: {error}"
            ) from error

    def close(self) -> None:
        while self._open:
            self._open.pop().close()


def random_actions(space: Space, seed: int) -> Iterator[Any]:
    """Sampling a space can cost more than a step, so a long episode draws on its first samples."""
    space, sampled, rng = copy.deepcopy(space), [], random.Random(seed)
    space.seed(seed)
    for index in count():
        if index < _SAMPLED_ACTIONS:
            sampled.append(space.sample())
        yield sampled[-1] if index < _SAMPLED_ACTIONS else rng.choice(sampled)
