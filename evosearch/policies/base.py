"""What a trainer needs of any network: a flat vector of weights, and a way to save it."""

from abc import ABC, abstractmethod

import numpy as np
from gymnasium.spaces import flatdim

from evosearch.core.arrays import Floats
from evosearch.errors import UserError
from evosearch.policies.fit import misfits
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.saved import SavedPolicy
from evosearch.policies.spaces import Space, check_spaces
from evosearch.settings.algorithms import TrainSettings
from evosearch.settings.run import PolicySettings


class Network(ABC):
    size: int
    """How many weights evolve."""

    def __init__(
        self, settings: PolicySettings, observation_space: Space, action_space: Space
    ) -> None:
        check_spaces(observation_space, action_space)
        self.settings = settings
        self.observation_space = observation_space
        self.action_space = action_space
        self.observation_size = flatdim(observation_space)
        self.output_size = flatdim(action_space)

    @abstractmethod
    def initial_weights(self, seed: int, train: TrainSettings | None = None) -> Floats: ...

    def units(self, train: TrainSettings) -> Floats | None:
        """What a strategy's step of 1 does to each weight, unless that is 1 for them all."""
        return None

    def batch_limit(self) -> int:
        """How many envs may step together. More would push each other out of the CPU's caches."""
        return 4

    def save(self, weights: Floats, normaliser: Normaliser) -> SavedPolicy:
        spaces = self.observation_space, self.action_space
        return SavedPolicy(self.settings, *spaces, np.array(weights, np.float32), normaliser)

    def load(self, saved: SavedPolicy) -> tuple[Floats, Normaliser]:
        """Refuses a policy whose weights would mean something else here."""
        differences = [
            *misfits(saved.observation_space, self.observation_space, "observation"),
            *misfits(saved.action_space, self.action_space, "action"),
        ]
        if differences:
            raise UserError(
                f"The saved policy does not fit this env: {'; '.join(differences[:3])}. Use an env "
                "with the spaces that it was trained on, or a wrapper that restores them."
            )
        theirs, ours = (
            _outline(saved.settings, saved.weights.size),
            _outline(self.settings, self.size),
        )
        if theirs != ours:
            raise UserError(
                f"The saved policy ({theirs}) does not fit this run ({ours}). "
                "Use the policy settings that it was trained with."
            )
        return saved.weights.copy(), saved.normaliser


def _outline(settings: PolicySettings, size: int) -> str:
    """What must agree for weights to mean the same in two networks."""
    kind: str = settings.name
    if kind == "gru":
        kind = f"gru {settings.hidden}"
    elif kind != "module":
        hidden = settings.hidden
        kind = f"{settings.activation} mlp {hidden}" if hidden else "linear"
    return f"{kind}, {size} weights"
