"""The reference back end: any Gymnasium env, any network."""

import dataclasses
import math
import operator
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import islice, pairwise

import numpy as np

from evosearch.envs.description import describe
from evosearch.policies.network import Network
from evosearch.rollout.gymnasium.player import Player
from evosearch.rollout.gymnasium.workers import Workers
from evosearch.rollout.request import Outcome, Request
from evosearch.settings.env import EnvSettings

_FEWEST_CHUNKS = 4  # so that a small request on a slow env still uses several cores


class GymnasiumDriver:
    """Cuts a request into chunks of episodes that advance together. The cuts depend on the request,
    the env and the network alone, so who plays a chunk cannot change its bits.

    Envs and processes start at the first `run`, and last until `close` or an error.
    """

    def __init__(self, env: EnvSettings, network: Network, workers: int) -> None:
        self._env, self._network, self._workers = env, network, workers
        self._behaviour = describe(env).behaviour
        self._player: Player | Workers | None = None

    def run(self, requests: Sequence[Request]) -> list[Outcome]:
        cuts = [_cut(request, self._batch_limit) for request in requests]
        if self._player is None:
            self._player = (
                Player(self._env, self._behaviour, self._network)
                if self._workers == 1
                else Workers(self._env, self._behaviour, self._network, self._workers)
            )
        try:
            outcomes = iter(self._player.play([chunk for chunks in cuts for chunk in chunks]))
        except BaseException:
            self.close()
            raise
        return [_join(list(islice(outcomes, len(chunks)))) for chunks in cuts]

    def close(self) -> None:
        player, self._player = self._player, None
        if player is not None:
            player.close()

    @cached_property
    def _batch_limit(self) -> int:
        return 1 if self._behaviour.one_at_a_time else self._network.batch_limit()


def _cut(request: Request, limit: int) -> list[Request]:
    episodes = len(request.seeds)
    count = max(math.ceil(episodes / limit), min(episodes, _FEWEST_CHUNKS))
    edges = [episodes * index // count for index in range(count + 1)]
    return [_part(request, slice(*ends)) for ends in pairwise(edges)]


def _part(request: Request, episodes: slice) -> Request:
    """Carries only the weights that it plays."""
    used, members = np.unique(request.members[episodes], return_inverse=True)
    adjacent = used[-1] - used[0] < len(used)  # then a view will do
    weights = request.weights[used[0] : used[-1] + 1] if adjacent else request.weights[used]
    return dataclasses.replace(
        request,
        weights=np.ascontiguousarray(weights, np.float32),
        members=members,
        seeds=request.seeds[episodes],
    )


def _join(parts: Sequence[Outcome]) -> Outcome:
    moments = [part.moments for part in parts if part.moments is not None]
    return Outcome(
        np.concatenate([part.returns for part in parts]),
        np.concatenate([part.lengths for part in parts]),
        reduce(operator.add, moments) if moments else None,
        {name: np.concatenate([part.metrics[name] for part in parts]) for name in parts[0].metrics},
    )
