"""Inference for episodes that advance together, each with weights of its own."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from evosearch.arrays import Floats, Integers
from evosearch.policies.mlp import Mlp
from evosearch.policies.network import Network

Scores = Callable[[Floats, list[int]], Floats]
"""(normalised observations, which episodes are still live) -> a row of scores for each"""


class Actor(Protocol):
    def playing(self) -> AbstractContextManager[None]: ...

    def start(self, weights: Floats, members: Integers) -> Scores:
        """Begin episodes, of which number `i` has `weights[members[i]]`."""


class MlpActor:
    def __init__(self, mlp: Mlp) -> None:
        self._mlp = mlp

    def playing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def start(self, weights: Floats, members: Integers) -> Scores:
        from evosearch.rollout.mlp_kernel import forward_each  # imports numba

        playing = members

        def scores(inputs: Floats, live: list[int]) -> Floats:
            nonlocal playing
            if len(live) != len(playing):
                playing = members[live]
            return forward_each(weights, playing, inputs, self._mlp)

        return scores


def batch_limit(network: Network) -> int:
    """How many episodes may advance together: enough to share out the cost of one call."""
    if isinstance(network, Mlp):
        return 8
    from evosearch.rollout.gymnasium_torch import torch_batch_limit

    return torch_batch_limit(network)


def make_actor(network: Network) -> Actor:
    if isinstance(network, Mlp):
        return MlpActor(network)
    from evosearch.rollout.gymnasium_torch import TorchActor

    return TorchActor(network)
