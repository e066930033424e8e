"""A trained policy as a torch module, from raw observations to legal actions."""

import warnings
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim, flatten
from torch import Tensor, nn

from evosearch.errors import UserError
from evosearch.policies.actions import Decoder
from evosearch.policies.imports import import_path_restored
from evosearch.policies.layers import perceptron
from evosearch.policies.masks import MASKABLE, flat_mask, require_legal
from evosearch.policies.mlp import Mlp
from evosearch.policies.module import ModuleNetwork
from evosearch.policies.network import build_network
from evosearch.policies.saved import SavedPolicy
from evosearch.policies.scorer import Scorer, seeded
from evosearch.policies.spaces import SHAPED

_NO_MASK = "This policy was trained with action masks, and was given none: it may act illegally."


class Policy(nn.Module):
    """`act` and `reset` play one episode at a time. Calling the module decides a whole batch."""

    mean: Tensor
    scale: Tensor

    def __init__(self, scorer: Scorer, saved: SavedPolicy) -> None:
        super().__init__()
        self.scorer = scorer
        self.observation_space = saved.observation_space
        self.action_space = saved.action_space
        self.recurrent = scorer.recurrent
        self.masked = saved.masked
        self.register_buffer("mean", torch.tensor(saved.normaliser.mean))
        self.register_buffer("scale", torch.tensor(saved.normaliser.scale))
        self._decoder = Decoder(saved.action_space)
        self.eval().reset()

    def reset(self) -> None:
        """Forget the episode so far."""
        self.scorer.reset()
        self._memory: Tensor | None = None

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The action for one observation and mask as the env gave them, ready for `env.step`."""
        if mask is None and self.masked:
            warnings.warn(_NO_MASK, stacklevel=2)
        masks = None if mask is None else flat_mask(self.action_space, mask)[None]
        flat = np.asarray(flatten(self.observation_space, observation), np.float32)
        if flat.size != len(self.mean):
            raise UserError(
                f"act takes one observation of {self.observation_space}, not {flat.size} numbers. "
                "For a batch, call the policy itself."
            )
        with torch.no_grad():
            scores, self._memory = self._score(torch.from_numpy(flat)[None], self._memory)
        return self._decoder.for_envs(scores.detach().numpy(), masks)[0]

    def forward(self, observations: Tensor, memory: Tensor | None = None, mask: Any = None) -> Any:
        """Actions for a batch of raw observations, or `(actions, memory)` when given `memory`.

        Observations that are not arrays go through `gymnasium.spaces.flatten` first. A recurrent
        policy starts from `initial_memory(batch)`. `mask` has a flat row for each observation.
        """
        if mask is not None:
            mask = self._checked(torch.as_tensor(mask), observations.shape[0])
        elif self.masked:
            warnings.warn(_NO_MASK, stacklevel=1)
        scores, next_memory = self._score(observations, memory)
        actions = self._decoder(scores.detach(), torch, mask)
        return actions if memory is None else (actions, next_memory)

    def initial_memory(self, batch: int) -> Tensor:
        return self.scorer.initial_memory(batch)

    def example_inputs(self, batch: int = 2) -> tuple[Tensor, ...]:
        """Arguments of `forward`, for torch.export. The first axis of each is the batch."""
        space = self.observation_space
        shape = space.shape if isinstance(space, SHAPED) else self.mean.shape
        observations = torch.zeros(batch, *shape)
        return (observations, self.initial_memory(batch)) if self.recurrent else (observations,)

    def example_mask(self, batch: int = 2) -> Tensor:
        return torch.ones(batch, flatdim(self.action_space), dtype=torch.bool)

    def _checked(self, mask: Tensor, batch: int) -> Tensor:
        space = self.action_space
        if not isinstance(space, MASKABLE) or mask.shape != (batch, flatdim(space)):
            raise UserError(
                f"A mask of shape {tuple(mask.shape)} does not fit {batch} actions of {space}. It "
                "needs a row for each, with a flag for every value of a Discrete or MultiDiscrete."
            )
        if torch.compiler.is_exporting():
            return mask.bool()
        if ((mask != 0) & (mask != 1)).any():  # Flags of 0 and -inf would mean the opposite.
            raise UserError("A mask should hold a 1 for each legal value, and a 0 for each other.")
        return require_legal(space, mask.bool())

    def _score(self, observations: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        batch = observations.shape[0]
        flat = torch.as_tensor(observations).reshape(batch, self.mean.shape[0]).float()
        memory = self.initial_memory(batch) if memory is None else memory
        return self.scorer((flat - self.mean) * self.scale, memory)  # type: ignore[no-any-return]


@import_path_restored()
def to_module(saved: SavedPolicy) -> Policy:
    """For `policy=module` this imports and calls the `_target_` that the policy names."""
    network = build_network(saved.settings, saved.observation_space, saved.action_space, saved.seed)
    weights, _ = network.load(saved)
    if isinstance(network, ModuleNetwork):
        scorer = network.scorer()
    else:
        assert isinstance(network, Mlp)
        with seeded(0):
            scorer = Scorer(perceptron(network.sizes, network.activation))
    scorer.assign(weights)
    return Policy(scorer, saved)
