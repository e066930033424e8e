"""Plain ES: independent Gaussian noise, weighted by standardised scores."""

import numpy as np

from evosearch.core.arrays import Doubles, Floats
from evosearch.strategies.refiner import Refiner
from evosearch.strategies.shaping import standardised


class ES(Refiner):
    names = ("es",)
    noiseless_rate = 0.5

    _offsets: Floats

    def ask(self, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((self.settings.population_size, self.centre.size), np.float32)
        self._offsets = self.spread * self.settings.sigma * noise
        return self.centre + self._offsets

    def tell(self, scores: Doubles, progress: float) -> None:
        self.move(standardised(scores) @ self._offsets / len(scores), self.settings.learning_rate)
