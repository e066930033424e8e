"""Linear policies and multilayer perceptrons, described without torch."""

from itertools import pairwise

import numpy as np

from evosearch.core import seeds
from evosearch.core.arrays import Floats
from evosearch.policies.base import Network
from evosearch.policies.spaces import Space
from evosearch.settings.run import PolicySettings


class Mlp(Network):
    """Weights lie layer by layer as in torch.nn.Linear: the (out, in) matrix, then the bias."""

    def __init__(
        self, settings: PolicySettings, observation_space: Space, action_space: Space
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        self.sizes = (self.observation_size, *settings.hidden, self.output_size)
        self.activation = settings.activation
        self.size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def initial_weights(self, seed: int) -> Floats:
        """The output layer starts at zero, so that no action is preferred before training."""
        generator = seeds.generator(seed, "initial weights")
        weights = np.zeros(self.size, np.float32)
        start = 0
        for inputs, outputs in pairwise(self.sizes[:-1]):
            count = inputs * outputs
            weights[start : start + count] = generator.normal(0, inputs**-0.5, count)
            start += count + outputs
        return weights
