"""Linear policies and multilayer perceptrons, described without torch."""

from itertools import pairwise

import numpy as np
from gymnasium.spaces import Box

from evosearch.core import seeds
from evosearch.core.arrays import Floats, Integers
from evosearch.policies.base import Network
from evosearch.policies.spaces import Space, choice_sizes
from evosearch.settings.algorithms import TrainSettings
from evosearch.settings.run import PolicySettings

_THRESHOLD_SPREAD = 0.2  # in standard deviations of the inputs


class Mlp(Network):
    """Weights lie layer by layer as in torch.nn.Linear: the (out, in) matrix, then the bias."""

    def __init__(
        self, settings: PolicySettings, observation_space: Space, action_space: Space
    ) -> None:
        super().__init__(settings, observation_space, action_space)
        self.sizes = (self.observation_size, *settings.hidden, self.output_size)
        self.activation = settings.activation
        self.size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def initial_weights(self, seed: int, train: TrainSettings | None = None) -> Floats:
        """The output layer starts at zero, so that no action is preferred before training.

        Sharp tanh units split the inputs at scattered thresholds. The output layer can combine
        those at once, where nearly linear units would first have to become different.
        """
        generator = seeds.generator(seed, "initial weights")
        weights = np.zeros(self.size, np.float32)
        start = 0
        for inputs, outputs in pairwise(self.sizes[:-1]):
            count = inputs * outputs
            weights[start : start + count] = generator.normal(0, inputs**-0.5, count)
            start += count + outputs
        if train is None or len(self.sizes) == 2:
            return weights
        matrix, biases = self._first_layer(weights)
        matrix[:, self._choice_sizes(train) > 0] = 0
        if train.sharpness != 1 and self.activation == "tanh":
            matrix *= train.sharpness
            biases += generator.normal(0, _THRESHOLD_SPREAD * (train.sharpness - 1), len(biases))
        return weights

    def units(self, train: TrainSettings) -> Floats | None:
        """Only continuous actions have a scale: a choice depends on the order of its scores."""
        units, outputs = np.ones(self.size, np.float32), self.output_size
        if isinstance(self.action_space, Box):
            units[-outputs * (self.sizes[-2] + 1) :] = train.action_scale
        units[-outputs:] = train.bias_scale
        matrix, _ = self._first_layer(units)
        matrix /= np.sqrt(np.maximum(self._choice_sizes(train), 1))
        return None if (units == 1).all() else units

    def _first_layer(self, weights: Floats) -> tuple[Floats, Floats]:
        """Views of its matrix and its biases."""
        inputs, units = self.sizes[:2]
        matrix, biases, _ = np.split(weights, [inputs * units, (inputs + 1) * units])
        return matrix.reshape(units, inputs), biases

    def _choice_sizes(self, train: TrainSettings) -> Integers:
        """A choice among n values is n inputs, whose noise would drown the measurements beside
        them. So their weights start at zero, and together move as far as one input's."""
        sizes = choice_sizes(self.observation_space)
        return sizes if train.scale_choices and not sizes.all() else np.zeros_like(sizes)
