"""Inference for episodes that advance together, each with weights of its own.

Each kind of network is imported on demand: one needs Numba, the other torch.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from evosearch.core.arrays import Floats, Integers
from evosearch.policies.mlp import Mlp
from evosearch.policies.network import Network
from evosearch.policies.normaliser import Normaliser

Act = Callable[[Floats, list[int]], Any]
"""(flat raw observations, which episodes are still live) -> an action for each"""


class Actor(Protocol):
    def playing(self) -> AbstractContextManager[None]: ...

    def start(self, weights: Floats, members: Integers, normaliser: Normaliser) -> Act:
        """Begin episodes, of which number `i` has `weights[members[i]]`."""


def make_actor(network: Network) -> Actor:
    if isinstance(network, Mlp):
        from evosearch.rollout.gymnasium.mlp_actor import MlpActor

        return MlpActor(network)
    from evosearch.rollout.gymnasium.torch_actor import TorchActor

    return TorchActor(network)
