"""The contract that every strategy keeps. Higher scores are better.

Weights keep the precision that they start in: float32 for a policy, float64 for `maximize`.
"""

from abc import ABC, abstractmethod

import numpy as np

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.settings.algorithms import NESSettings
from evosearch.strategies.optimizers import OPTIMIZERS
from evosearch.strategies.shaping import finite

_SPREAD_KEPT = 0.8  # of its logarithm, with each step


class Strategy(ABC):
    @abstractmethod
    def ask(self, rng: np.random.Generator) -> Floats:
        """The candidates to score next, as (members, weights)."""

    @abstractmethod
    def tell(self, scores: Doubles, progress: float) -> None:
        """Learn from `comparable` scores of the last candidates. `progress` runs from 0 to 1."""

    @abstractmethod
    def favourites(self, count: int) -> Floats:
        """At most `count` solutions, as (members, weights), the most promising first."""

    def spread_out(self, factor: float) -> None:  # noqa: B027 (a strategy need not)
        """Comes in place of `tell` when all scores were equal: sample that much more widely."""

    def groups(self, members: int) -> Integers:
        """Candidates of one group are compared directly, so they should meet the same noise."""
        return np.zeros(members, np.int64)

    def comparable(self, scores: Doubles) -> Doubles:
        """Finite scores in the same order, with NaN last."""
        return finite(scores)


class Refiner(Strategy):
    """A strategy that moves one centre, by sampling around it."""

    usual_optimizer = "sgd"

    def __init__(self, settings: NESSettings, centre: Floats, l2_decay: float) -> None:
        self.settings = settings
        self.centre = centre.copy()
        self.l2_decay = l2_decay
        self.members = int(settings.population_size)
        self.spread = 1.0
        """How much wider than its sigma it samples, after equal scores."""
        kind = OPTIMIZERS[settings.optimizer or self.usual_optimizer]
        self._optimizer = kind(centre.size, float(settings.momentum))

    def favourites(self, count: int) -> Floats:
        return self.centre[np.newaxis]

    def spread_out(self, factor: float) -> None:
        self.spread *= factor

    def move(self, gradient: Floats | Doubles, rate: float) -> None:
        """A step with decoupled weight decay."""
        step = rate * (self._optimizer.direction(gradient) - self.l2_decay * self.centre)
        self.centre = (self.centre + step).astype(self.centre.dtype)
        self.spread **= _SPREAD_KEPT


class MirroredRefiner(Refiner):
    """Samples `centre + sigma * noise`, then `centre - sigma * noise`.

    Each pair shares its episodes, which cancels their luck, and every pair gets other ones.
    """

    noise: Floats

    def __init__(self, settings: NESSettings, centre: Floats, l2_decay: float) -> None:
        super().__init__(settings, centre, l2_decay)
        self.pairs = (self.members + 1) // 2
        self.sigma: float | Floats = settings.sigma

    def ask(self, rng: np.random.Generator) -> Floats:
        self.noise = rng.standard_normal((self.pairs, self.centre.size), np.float32)
        offsets = self.spread * self.sigma * self.noise
        return np.concatenate([self.centre + offsets, self.centre - offsets])

    def groups(self, members: int) -> Integers:
        return np.arange(members) % self.pairs

    def slope(self, utilities: Doubles) -> Floats:
        """The mean of `utility * noise`: the direction in which the centre improves."""
        plus, minus = utilities.astype(np.float32).reshape(2, -1)
        return np.asarray((plus - minus) @ self.noise / len(utilities), np.float32)

    def spread_slope(self, utilities: Doubles) -> Floats:
        """The mean of `utility * (noise^2 - 1)`: where a wider sigma would do better."""
        plus, minus = utilities.astype(np.float32).reshape(2, -1)
        return np.asarray((plus + minus) @ (self.noise**2 - 1) / len(utilities), np.float32)
