"""The actor for a network. Each is imported on demand: one needs Numba, the other torch."""

from evosearch.policies.mlp import Mlp
from evosearch.policies.network import Network
from evosearch.rollout.gymnasium.actor import Actor


def make_actor(network: Network) -> Actor:
    if isinstance(network, Mlp):
        from evosearch.rollout.gymnasium.mlp_actor import MlpActor

        return MlpActor(network)
    from evosearch.rollout.gymnasium.torch_actor import TorchActor

    return TorchActor(network)
