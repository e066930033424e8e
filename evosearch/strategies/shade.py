"""SHADE (Tanabe and Fukunaga, 2013): DE that learns F and CR from the children that won."""

import math

import numpy as np

from evosearch.core.arrays import Doubles, Floats
from evosearch.strategies.de import Differential, distinct_others

_MEMORY = 10  # generations
_SPREAD = 0.1  # of F and CR around a remembered value
_ELITE_SHARE = 0.2


class SHADE(Differential):
    names = ("shade",)
    _factors: Doubles
    _probabilities: Doubles

    def __init__(
        self, settings: Differential.Settings, start: Floats, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, start, rng)
        self._memory = np.full((_MEMORY, 2), 0.5)  # rows of (F, CR), oldest first
        self._archive = self.population[:0]  # parents that lost

    def mutate(self, rng: np.random.Generator) -> tuple[Floats, Doubles]:
        parents, members = self.population, len(self.population)
        factors, probabilities = rng.choice(self._memory, members).T
        self._probabilities = np.clip(rng.normal(probabilities, _SPREAD), 0, 1)
        # A Cauchy draw, conditioned on being positive.
        angles = rng.uniform(np.arctan(-factors / _SPREAD), math.pi / 2)
        self._factors = np.minimum(factors + _SPREAD * np.tan(angles), 1)

        self._archive = rng.permutation(self._archive)[:members]
        elite = self.favourites(max(2, round(_ELITE_SHARE * members)))
        first, second = parents[distinct_others(rng, members, 2)]
        archived = rng.integers(members + len(self._archive), size=members) - members
        second[archived >= 0] = self._archive[archived[archived >= 0]]

        pull = rng.choice(elite, members) - parents + first - second
        mutants = parents + self._factors.astype(np.float32)[:, np.newaxis] * pull
        return mutants, self._probabilities[:, np.newaxis]

    def select(self, children: Floats, scores: Doubles) -> None:
        won = scores > self.scores
        if won.any():
            gains, factors = (scores - self.scores)[won], self._factors[won]
            factor = np.average(factors, weights=gains * factors)  # the Lehmer mean
            probability = np.average(self._probabilities[won], weights=gains)
            self._memory = np.vstack([self._memory[1:], (factor, probability)])
            self._archive = np.concatenate([self._archive, self.population[won]])
        super().select(children, scores)
