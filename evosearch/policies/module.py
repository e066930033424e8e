"""Networks that are torch modules: the GRU, and users' own."""

import copy
import dataclasses
import logging
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evosearch.core.arrays import Floats
from evosearch.errors import UserError
from evosearch.policies.base import Network
from evosearch.policies.imports import check_arguments, name_of, resolve
from evosearch.policies.layers import Gru
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.saved import SavedPolicy, Tensors
from evosearch.policies.scorer import Scorer, example_input, seeded, shaped
from evosearch.policies.spaces import Space
from evosearch.settings.algorithms import TrainSettings
from evosearch.settings.run import PolicySettings

_LARGEST_BATCH = 64
_NUMBERS_IN_A_BATCH = 1 << 21  # Beyond this the arithmetic outweighs the cost of a call.

_log = logging.getLogger(__name__)


class ModuleNetwork(Network):
    """Holds no module, only what is needed to build one, so that it can be sent to workers."""

    def __init__(
        self, settings: PolicySettings, observation_space: Space, action_space: Space, seed: int
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        self._name = name_of(settings.target or settings.name)
        self._seed = seed
        scorer = self._construct(seed)
        self._frozen: Tensors = {
            name: tensor.detach().numpy().copy() for name, tensor in scorer.frozen().items()
        }
        self.size = scorer.weights().size
        if not scorer.stateful:
            self._check_repeatable(scorer)

    def initial_weights(self, seed: int, train: TrainSettings | None = None) -> Floats:
        return self._construct(seed).weights()

    def save(self, weights: Floats, normaliser: Normaliser) -> SavedPolicy:
        saved = super().save(weights, normaliser)
        return dataclasses.replace(saved, frozen=self._frozen, seed=self._seed)

    def load(self, saved: SavedPolicy) -> tuple[Floats, Normaliser]:
        """Also adopts the saved frozen weights, so call it before a driver first runs."""
        loaded = super().load(saved)
        if _shapes(saved.frozen) != _shapes(self._frozen):
            differing = {name for name, _ in _shapes(saved.frozen) ^ _shapes(self._frozen)}
            raise UserError(
                f"The saved policy does not fit {self._name}: their frozen weights differ in "
                f"{', '.join(sorted(differing))}. Use the network it was trained with."
            )
        self._frozen, self._seed = saved.frozen, saved.seed
        return loaded

    def scorer(self) -> Scorer:
        """A new module with this network's frozen weights."""
        scorer = self._construct(self._seed)
        with torch.no_grad():
            for name, tensor in scorer.frozen().items():
                tensor.copy_(torch.tensor(self._frozen[name]))
        return scorer

    def batch_limit(self) -> int:
        """Enough to share out the cost of one call, where `vmap` can run the module."""
        limit = min(_LARGEST_BATCH, _NUMBERS_IN_A_BATCH // (self.size + self.observation_size))
        return limit if limit > 1 and self._can_batch() else 1

    def _can_batch(self) -> bool:
        scorer = self.scorer()
        if scorer.stateful:
            _notice(f"{self._name} keeps its own state, so it plays one episode at a time.")
            return False
        with seeded(0):
            weights = scorer.split(torch.randn(2, self.size))
            inputs = example_input(self.observation_space).repeat(2, 1)
            try:
                scorer.across_members()(weights, inputs, scorer.initial_memory(2))
            except Exception as error:  # The same inputs worked without vmap.
                cause = str(error).split(". ")[0]
                _notice(f"{self._name} plays one episode at a time, which is slower ({cause}).")
                return False
        return True

    def _construct(self, seed: int) -> Scorer:
        with seeded(seed), torch.enable_grad():
            if self.settings.name == "gru":
                return Scorer(Gru(self.observation_size, self.settings.hidden, self.output_size))
            scorer = Scorer(self._call_target(), self.observation_space)
            self._check_call(scorer)  # The call also gives lazy layers their weights.
        if not scorer.evolving():
            raise UserError(f"{self._name} has no weights with requires_grad, so none can evolve.")
        return scorer

    def _call_target(self) -> nn.Module:
        assert self.settings.target is not None
        target = resolve(self.settings.target, "policy._target_")
        if isinstance(target, nn.Module):
            raise UserError(
                "policy takes a class or a function that makes the network from the two spaces, "
                f"not a finished {type(target).__name__}: each repeat starts a new one."
            )
        kwargs = copy.deepcopy(self.settings.kwargs)
        check_arguments(target, ("observation_space", "action_space"), kwargs, "policy")
        module = target(self.observation_space, self.action_space, **kwargs)
        if not isinstance(module, nn.Module):
            raise UserError(f"{self._name} must return a torch.nn.Module, not {type(module)}.")
        return module

    def _check_call(self, scorer: Scorer) -> None:
        inputs = example_input(self.observation_space)
        try:
            with torch.no_grad():
                scorer.reset()
                memory = scorer.initial_memory(1)
                scores, next_memory = scorer(inputs, memory)
                memory_shape = next_memory.shape
                scorer.reset()
        except Exception as error:
            call = "forward(observations, state) -> (scores, state), with one tensor of state,"
            raise UserError(
                f"{self._name}: {call if scorer.recurrent else 'forward(observations) -> scores'} "
                f"failed on float32 observations of shape "
                f"{_shape_of(shaped(self.observation_space, inputs))}. "
                f"{type(error).__name__}: {error}"
            ) from error
        if scores.shape[1] != self.output_size:
            raise UserError(
                f"{self._name} gives {scores.shape[1]} scores for an observation, but "
                f"{self.action_space} needs {self.output_size}: "
                "gymnasium.spaces.flatdim(action_space)."
            )
        if memory_shape != memory.shape:
            raise UserError(
                f"{self._name} must return a state of the shape it was given, "
                f"{tuple(memory.shape)}, not {tuple(memory_shape)}."
            )

    def _check_repeatable(self, scorer: Scorer) -> None:
        """Hidden state would leak from one episode into another, with no error."""
        with seeded(0):
            scorer.assign(scorer.weights() + 0.1 * torch.randn(self.size).numpy())
            inputs = example_input(self.observation_space)
            first, second = (
                scorer(inputs.clone(), scorer.initial_memory(1))[0].clone() for _ in range(2)
            )
        if not np.array_equal(first, second, equal_nan=True):
            raise UserError(
                f"{self._name} gave two different outputs for one input. If it has memory, give it "
                "initial_state() or reset(). If it samples, return the scores instead."
            )


@cache
def _notice(text: str) -> None:
    _log.info("%s", text)


def _shapes(tensors: Tensors) -> set[tuple[str, tuple[int, ...]]]:
    return {(name, tensor.shape) for name, tensor in tensors.items()}


def _shape_of(observations: Any) -> Any:
    if isinstance(observations, Tensor):
        return tuple(observations.shape)
    if isinstance(observations, dict):
        return {key: _shape_of(part) for key, part in observations.items()}
    return tuple(map(_shape_of, observations))
