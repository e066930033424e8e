"""PGPE (Sehnke et al., 2010): NES that also learns a sigma for each weight."""

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.strategies.nes import RankRefiner

_SIGMA_RATE = 0.2
_LARGEST_CHANGE = 0.2  # No sigma changes by more than this share in one generation.


class PGPE(RankRefiner):
    names = ("pgpe",)
    noiseless_rate = 0.08

    def adapt_sigma(self, ranks: Doubles, progress: float) -> None:
        change = _SIGMA_RATE * self.spread_slope(ranks)
        self.sigma *= 1 + np.clip(change, -_LARGEST_CHANGE, _LARGEST_CHANGE)
