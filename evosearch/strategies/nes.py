"""Natural Evolution Strategies: mirrored pairs, centred ranks and Adam."""

from abc import abstractmethod

from evosearch.core.arrays import Doubles
from evosearch.strategies.refiner import MirroredRefiner
from evosearch.strategies.shaping import centred_ranks, with_differences


def annealed(start: float, final_share: float, progress: float) -> float:
    return start * (1 - (1 - final_share) * progress)


class RankRefiner(MirroredRefiner):
    """The step of NES, with any rule for sigma."""

    class Settings(MirroredRefiner.Settings):
        final_rate_share: float
        rank_share: float

    settings: Settings
    usual_optimizer = "adam"

    def tell(self, scores: Doubles, progress: float) -> None:
        settings, ranks = self.settings, centred_ranks(scores)
        rate = annealed(settings.learning_rate, settings.final_rate_share, progress)
        utilities = with_differences(ranks, scores, settings.rank_share)
        self.move(self.slope(utilities), rate)
        self.adapt_sigma(ranks, progress)

    @abstractmethod
    def adapt_sigma(self, ranks: Doubles, progress: float) -> None: ...


class NES(RankRefiner):
    class Settings(RankRefiner.Settings):
        final_sigma_share: float

    settings: Settings
    names = ("nes",)
    noiseless_rate = 0.2

    def adapt_sigma(self, ranks: Doubles, progress: float) -> None:
        self.sigma = annealed(self.settings.sigma, self.settings.final_sigma_share, progress)
