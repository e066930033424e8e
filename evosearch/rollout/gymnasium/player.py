"""Playing episodes in real Gymnasium envs, inside one process."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import flatten
from threadpoolctl import ThreadpoolController

from evosearch.core.arrays import Floats
from evosearch.core.gc_tuning import collect_as_usual
from evosearch.core.seeds import reset_seed
from evosearch.envs.checks import keeps_box2d_world
from evosearch.envs.making import Env, make_env, time_limit, without_bookkeeping
from evosearch.policies.network import Network
from evosearch.policies.normaliser import Moments
from evosearch.policies.spaces import SHAPED
from evosearch.rollout.gymnasium.actors import make_actor
from evosearch.rollout.request import Outcome, Request
from evosearch.settings.run import EnvSettings

_HELD_NUMBERS = 1 << 16


class Player:
    """Keeps its envs from one episode to the next."""

    def __init__(self, env: EnvSettings, network: Network) -> None:
        self._settings = env
        self._actor = make_actor(network)
        self._size = network.observation_size
        space = network.observation_space
        self._flatten: Any = None if isinstance(space, SHAPED) else partial(flatten, space)
        self._shape = space.shape if isinstance(space, SHAPED) else (self._size,)
        first = make_env(env)
        self._time_limit = time_limit(first)
        self._envs: list[Env] = [without_bookkeeping(first)]
        self._single_use = keeps_box2d_world(first)
        self._thread_pools = ThreadpoolController()  # after the env has loaded its libraries
        collect_as_usual()

    def play(self, chunks: Sequence[Request]) -> list[Outcome]:
        try:
            with self._thread_pools.limit(limits=1), self._actor.playing():
                return [self._play_together(chunk) for chunk in chunks]
        except SystemExit as error:
            raise RuntimeError(f"The env or the policy called exit({error.code!r}).") from error

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _play_together(self, chunk: Request) -> Outcome:
        """This is the hot loop, so it does as little as it can for each step of an env."""
        count = len(chunk.seeds)
        if self._single_use:
            self.close()
        while len(self._envs) < count:
            self._envs.append(without_bookkeeping(make_env(self._settings)))
        max_steps = min(chunk.max_steps, self._time_limit or chunk.max_steps)
        act, flat = self._actor.start(chunk.weights, chunk.members, chunk.normaliser), self._flatten
        tally = _Tally(self._size) if chunk.measure else None

        observations = np.empty((count, *self._shape), np.float32)
        for episode, seed in enumerate(chunk.seeds):
            observation, _ = self._envs[episode].reset(seed=reset_seed(seed))
            observations[episode] = flat(observation) if flat else observation

        steps = [env.step for env in self._envs]
        returns, lengths = [0.0] * count, [max_steps] * count
        live, rows = list(range(count)), observations.reshape(count, -1)
        for step in range(1, max_steps + 1):
            if tally:
                tally.add(rows)
            survivors: list[int] = []
            for episode, action in zip(live, act(rows, live)):  # noqa: B905 (keywords are slow)
                observation, reward, terminated, truncated, _ = steps[episode](action)
                returns[episode] += float(reward)
                if terminated or truncated:
                    lengths[episode] = step
                else:
                    observations[len(survivors)] = flat(observation) if flat else observation
                    survivors.append(episode)
            if len(survivors) < len(live):
                if not survivors:
                    break
                live, rows = survivors, rows[: len(survivors)]
        return Outcome(np.array(returns), np.array(lengths), tally.moments() if tally else None)


class _Tally:
    """Sums observations in blocks, since a NumPy call costs more than a few rows do."""

    def __init__(self, size: int) -> None:
        self._held: list[bytes] = []
        self._capacity = _HELD_NUMBERS // size
        self._size = size
        self._moments = Moments.empty(size)

    def add(self, rows: Floats) -> None:
        self._held.append(rows.tobytes())
        if len(self._held) > self._capacity:
            self.moments()

    def moments(self) -> Moments:
        rows = np.frombuffer(b"".join(self._held), np.float32).reshape(-1, self._size).astype(float)
        self._held.clear()
        self._moments += Moments(len(rows), rows.sum(0), np.square(rows).sum(0))
        return self._moments
