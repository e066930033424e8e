"""The network that a `policy` setting describes."""

from evosearch.policies.base import Network
from evosearch.policies.mlp import Mlp
from evosearch.policies.spaces import Space
from evosearch.settings.run import PolicySettings

__all__ = ["Network", "build_network"]


def build_network(
    policy: PolicySettings, observation_space: Space, action_space: Space, seed: int
) -> Network:
    """`seed` decides a module's frozen weights and buffers."""
    if policy.name in ("mlp", "linear"):
        return Mlp(policy, observation_space, action_space)
    from evosearch.policies.module import ModuleNetwork  # It imports torch.

    return ModuleNetwork(policy, observation_space, action_space, seed)
