"""Augmented Random Search (Mania et al., 2018), on the better half of its directions."""

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.strategies.refiner import MirroredRefiner
from evosearch.strategies.shaping import standardised


class ARS(MirroredRefiner):
    names = ("ars",)
    noiseless_rate = 0.05

    def tell(self, scores: Doubles, progress: float) -> None:
        pairs = scores.reshape(2, -1)
        top = np.argsort(-pairs.max(axis=0), kind="stable")[: self.pairs // 2]
        plus, minus = standardised(pairs[:, top])
        self.move((plus - minus) @ self.noise[top] / len(top), self.settings.learning_rate)
