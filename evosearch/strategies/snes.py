"""Separable NES (Schaul et al., 2011): natural gradients for a centre and a sigma per weight."""

import math

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.strategies.refiner import MirroredRefiner
from evosearch.strategies.shaping import log_rank_utilities


class SNES(MirroredRefiner):
    names = ("snes",)
    noiseless_rate = 1.0

    def tell(self, scores: Doubles, progress: float) -> None:
        utilities = log_rank_utilities(scores)
        size = self.centre.size
        sigma_rate = (3 + math.log(size)) / (5 * math.sqrt(size))
        self.move(self.sigma * self.slope(utilities), self.settings.learning_rate)
        growth = np.exp(sigma_rate / 2 * self.spread_slope(utilities))
        self.sigma = np.asarray(self.sigma * growth, np.float32)
