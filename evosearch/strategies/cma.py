"""CMA-ES, from the cmaes library. It sets its own step size and has no weight decay."""

from collections.abc import Callable

import numpy as np

from evosearch.core.arrays import Doubles, Floats
from evosearch.settings.algorithms import NESSettings
from evosearch.strategies.base import Refiner

_LARGEST_FULL_COVARIANCE = 500  # weights; past it, decomposing the matrix outweighs the rollouts


class CMAES(Refiner):
    _candidates: Doubles

    def __init__(self, settings: NESSettings, centre: Floats, l2_decay: float) -> None:
        from cmaes import CMA, SepCMA  # loads scipy.stats, which takes a second

        super().__init__(settings, centre, l2_decay)
        self._is_full = centre.size <= _LARGEST_FULL_COVARIANCE
        kind = CMA if self._is_full else SepCMA
        self._optimiser = kind(
            centre.astype(np.float64), settings.sigma, population_size=settings.population_size
        )

    def ask(self, rng: np.random.Generator) -> Floats:
        self._optimiser.reseed_rng(int(rng.integers(2**32)))
        count = self.settings.population_size
        sample = self._full_sampler() if self._is_full else self._optimiser.ask
        self._candidates = np.array([sample() for _ in range(count)])
        return self._candidates.astype(np.float32)

    def tell(self, scores: Doubles, progress: float) -> None:
        if np.ptp(scores) > 0:
            self._optimiser.tell(list(zip(self._candidates, -scores, strict=True)))
            self.centre = self._optimiser.mean.astype(np.float32)

    def _full_sampler(self) -> Callable[[], Doubles]:
        """The library's own samples, without the product of two matrices that it makes for each."""
        cma = self._optimiser
        axes, lengths = cma._eigen_decomposition()
        shape = np.ascontiguousarray(axes * lengths)
        return lambda: cma.mean + cma._sigma * shape.dot(cma._rng.randn(cma.dim))
