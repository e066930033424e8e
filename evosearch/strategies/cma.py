"""CMA-ES, from the cmaes library. It sets its own step size and has no weight decay."""

import numpy as np

from evosearch.core.arrays import Doubles, Floats
from evosearch.strategies.base import Strategy

_LARGEST_FULL_COVARIANCE = 500  # With more weights, decomposing it outweighs the rollouts.


class CMAES(Strategy):
    class Settings(Strategy.Settings):
        population_size: int
        sigma: float

    settings: Settings
    names = ("cmaes",)
    _candidates: Doubles

    def __init__(self, settings: Settings, start: Floats, rng: np.random.Generator) -> None:
        from cmaes import CMA, SepCMA  # It loads scipy.stats, which takes a second.

        self.settings, self.centre = settings, start
        self._is_full = start.size <= _LARGEST_FULL_COVARIANCE
        kind = CMA if self._is_full else SepCMA
        self._optimiser = kind(
            start.astype(np.float64), settings.sigma, population_size=settings.population_size
        )

    def ask(self, rng: np.random.Generator) -> Floats:
        cma, members = self._optimiser, range(self.settings.population_size)
        cma.reseed_rng(int(rng.integers(2**32)))
        if self._is_full:  # These are the samples of `ask`, which multiplies two matrices for each.
            shape = np.ascontiguousarray(np.multiply(*cma._eigen_decomposition()))
            samples = [cma.mean + cma._sigma * shape.dot(cma._rng.randn(cma.dim)) for _ in members]
        else:
            samples = [cma.ask() for _ in members]
        self._candidates = np.array(samples)
        return self._candidates.astype(self.centre.dtype)

    def tell(self, scores: Doubles, progress: float) -> None:
        if np.ptp(scores) > 0:
            self._optimiser.tell(list(zip(self._candidates, -scores, strict=True)))
            self.centre = self._optimiser.mean.astype(self.centre.dtype)

    def favourites(self, count: int) -> Floats:
        return self.centre[np.newaxis]
