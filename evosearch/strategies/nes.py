"""Natural Evolution Strategies: mirrored pairs, centred ranks and Adam."""

from evosearch.core.arrays import Doubles, Floats
from evosearch.settings.algorithms import NESSettings
from evosearch.strategies.adam import Adam
from evosearch.strategies.base import MirroredRefiner
from evosearch.strategies.shaping import centred_ranks


def annealed(start: float, final_share: float, progress: float) -> float:
    return start * (1 - (1 - final_share) * progress)


class NES(MirroredRefiner):
    def __init__(self, settings: NESSettings, centre: Floats, l2_decay: float) -> None:
        super().__init__(settings, centre, l2_decay)
        self._adam = Adam(centre.size)

    def tell(self, scores: Doubles, progress: float) -> None:
        settings, ranks = self.settings, centred_ranks(scores)
        rate = annealed(settings.learning_rate, settings.final_rate_share, progress)
        self.move(self._adam.direction(self.slope(ranks)), rate)
        self.adapt_sigma(ranks, progress)

    def adapt_sigma(self, ranks: Doubles, progress: float) -> None:
        self.sigma = annealed(self.settings.sigma, self.settings.final_sigma_share, progress)
