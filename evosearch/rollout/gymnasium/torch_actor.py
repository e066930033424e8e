"""Inference for torch modules: through `vmap` for several episodes, plainly for one."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from evosearch.core.arrays import Floats, Integers
from evosearch.policies.actions import Decoder
from evosearch.policies.masks import Mask
from evosearch.policies.module import ModuleNetwork
from evosearch.policies.network import Network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.scorer import exact_inference
from evosearch.rollout.gymnasium.actor import Act


class TorchActor:
    def __init__(self, network: Network) -> None:
        assert isinstance(network, ModuleNetwork)
        self._scorer = network.scorer()
        self._decode = Decoder(network.action_space).for_envs
        self._across_members = self._scorer.across_members()

    def playing(self) -> AbstractContextManager[None]:
        return exact_inference()

    def start(self, weights: Floats, members: Integers, normaliser: Normaliser) -> Act:
        scorer = self._scorer
        playing: list[int] = list(range(len(members)))
        split = scorer.split(torch.from_numpy(weights[members]))
        scorer.assign(weights[members[0]])
        scorer.reset()
        memory = self._first_memory(weights, members)

        def act(observations: Floats, live: list[int], masks: Mask | None = None) -> Any:
            nonlocal playing, split, memory
            if len(live) != len(playing):
                kept = torch.tensor([playing.index(episode) for episode in live])
                split = {name: part[kept] for name, part in split.items()}
                playing, memory = live, memory[kept]
                scorer.assign(weights[members[live[0]]])
            inputs = torch.from_numpy((observations - normaliser.mean) * normaliser.scale)
            if len(live) == 1:
                outputs, memory = scorer(inputs, memory)
            else:
                outputs, memory = self._across_members(split, inputs, memory)
            return self._decode(outputs.detach().numpy(), masks)

        return act

    def _first_memory(self, weights: Floats, members: Integers) -> torch.Tensor:
        """A module's first state may itself be a weight. Leaves episode 0's weights in place."""
        if not self._scorer.recurrent:
            return self._scorer.initial_memory(len(members))
        memories = []
        for member in reversed(members):
            self._scorer.assign(weights[member])
            memories.append(self._scorer.initial_memory(1))
        return torch.cat(memories[::-1])
