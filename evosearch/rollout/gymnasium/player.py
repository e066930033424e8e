"""Playing episodes in real Gymnasium envs, inside one process."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from threadpoolctl import ThreadpoolController

from evosearch.core.arrays import Floats
from evosearch.core.gc_tuning import collect_as_usual
from evosearch.core.seeds import EpisodeSet, reset_seed
from evosearch.envs.checks import Behaviour
from evosearch.envs.contract import Contract, naming_old_gym
from evosearch.envs.making import Env, is_stock, make_env, time_limit, without_bookkeeping
from evosearch.envs.metrics import read_metric
from evosearch.errors import UserError
from evosearch.policies.masks import MASKABLE
from evosearch.policies.network import Network
from evosearch.policies.normaliser import Moments
from evosearch.rollout.gymnasium.actors import make_actor
from evosearch.rollout.gymnasium.canary import Canary
from evosearch.rollout.gymnasium.masking import obeying, refusing_masks
from evosearch.rollout.request import Outcome, Request
from evosearch.settings.env import EnvSettings

_HELD_NUMBERS = 1 << 16


class Player:
    """Keeps its envs from one episode to the next."""

    def __init__(self, env: EnvSettings, behaviour: Behaviour, network: Network) -> None:
        self._settings, self._single_use = env, behaviour.single_use
        self._is_masked = behaviour.masked
        self._actor = make_actor(network)
        self._size, space = network.observation_size, network.observation_space
        self._contract = Contract(space)
        self._box_shape = space.shape if isinstance(space, Box) else None
        self._canary = Canary(self, env.name) if behaviour.needs_watching else None
        first = make_env(env)
        self._time_limit = time_limit(first)
        is_maskable = env.action_masks and isinstance(first.action_space, MASKABLE)
        self._may_mask_late = is_maskable and not is_stock(first)
        self.envs: list[Env] = [without_bookkeeping(first)]
        self._thread_pools = ThreadpoolController()  # after the env has loaded its libraries
        collect_as_usual()

    def play(self, chunks: Sequence[Request]) -> list[Outcome]:
        try:
            with self._thread_pools.limit(limits=1), self._actor.playing(), naming_old_gym():
                if self._canary:
                    return self._canary.play(chunks)
                return [self.play_together(chunk) for chunk in chunks]
        except SystemExit as error:
            raise RuntimeError(f"The env or the policy called exit({error.code!r}).") from error

    def close(self) -> None:
        """The newest env closes first, since a child that it forked holds the older ones' pipes."""
        with ExitStack() as closing:
            while self.envs:
                closing.callback(self.envs.pop(0).close)

    def play_together(self, chunk: Request) -> Outcome:
        try:
            return self._loop(chunk)
        except Exception as error:
            if not chunk.tentative or isinstance(error, UserError):
                raise
        self.close()  # An env that has failed may be unfit for another episode.
        count = len(chunk.seeds)
        return Outcome(np.full(count, np.nan), np.full(count, chunk.max_steps), None)

    def _loop(self, chunk: Request) -> Outcome:
        """This is the hot loop, so it does as little as it can for each step of an env."""
        count = len(chunk.seeds)
        if self._single_use:
            self.close()
        while len(self.envs) < count:
            self.envs.append(without_bookkeeping(make_env(self._settings)))
        max_steps = min(chunk.max_steps, self._time_limit or chunk.max_steps)
        act = self._actor.start(chunk.weights, chunk.members, chunk.normaliser)
        tally = _Tally(self._size) if chunk.measure else None
        contract, shape = self._contract, self._box_shape

        rows = np.empty((count, self._size), np.float32)
        boxes = list(rows.reshape(count, *shape)) if shape else []  # Views cost time to make.
        infos: list[Any] = []
        for episode, seed in enumerate(chunk.seeds.tolist()):
            rows[episode] = contract.reset(self.envs[episode], reset_seed(seed))
            infos.append(contract.info)
        if self._is_masked:
            act = obeying(act, self.envs[:count], infos)
        elif self._may_mask_late and chunk.episode_set is not EpisodeSet.TRAIN:
            act = refusing_masks(act, self.envs[:count], infos)

        steps = [env.step for env in self.envs]
        returns, lengths, live = [0.0] * count, [max_steps] * count, list(range(count))
        for step in range(1, max_steps + 1):
            if tally:
                tally.add(rows)
            kept, still_live = 0, live
            for episode, action in zip(live, act(rows, live)):  # noqa: B905 (keywords are slow)
                returned: Any = steps[episode](action)
                try:  # The usual case takes one comparison to check, and the contract the rest.
                    observation, reward, terminated, truncated, infos[episode] = returned
                    if is_usual := shape and observation.shape == shape:
                        if terminated or truncated:
                            reward, ended = float(reward), True
                        else:
                            boxes[kept][...] = observation
                            returns[episode] += float(reward)
                            kept += 1
                            continue
                except Exception:  # The contract will read it after all, or say what is wrong.
                    is_usual = False
                if not is_usual:
                    rows[kept], reward, ended = contract.step(returned, step)
                returns[episode] += reward
                if ended:
                    lengths[episode], still_live = step, still_live.copy()
                    del still_live[kept]
                else:
                    kept += 1
            if still_live is not live:
                live, rows = still_live, rows[:kept]
                if not kept:
                    break
        cut = () if max_steps == self._time_limit else live
        metrics = {
            name: np.array(
                [read_metric(info, name, is_whole=i not in cut) for i, info in enumerate(infos)]
            )
            for name in chunk.metrics
        }
        moments = tally.moments() if tally else None
        return Outcome(np.array(returns), np.array(lengths), moments, metrics)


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
