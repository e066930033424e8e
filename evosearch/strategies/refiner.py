"""What the strategies that follow a gradient share: one centre, and samples around it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.strategies.base import Strategy
from evosearch.strategies.optimizers import OPTIMIZERS

_SPREAD_KEPT = 0.8  # of its logarithm, with each step


class Refiner(Strategy):
    class Settings(Strategy.Settings):
        population_size: int
        sigma: float
        learning_rate: float
        l2_decay: float
        optimizer: str | None
        momentum: float

    settings: Settings
    usual_optimizer = "sgd"

    def __init__(self, settings: Settings, start: Floats, rng: np.random.Generator) -> None:
        self.settings, self.centre = settings, start
        self.spread = 1.0
        """How much wider than its sigma it samples, after equal scores."""
        kind = OPTIMIZERS[settings.optimizer or self.usual_optimizer]
        self._optimizer = kind(start.size, settings.momentum)

    @classmethod
    def keys_in_use(cls, values: Mapping[str, Any]) -> set[str]:
        is_plain = (values.get("optimizer") or cls.usual_optimizer) == "sgd"
        return super().keys_in_use(values) - ({"momentum"} if is_plain else set())

    def favourites(self, count: int) -> Floats:
        return self.centre[np.newaxis]

    def spread_out(self, factor: float) -> None:
        self.spread *= factor

    def move(self, gradient: Floats | Doubles, rate: float) -> None:
        """A step with decoupled weight decay."""
        step = rate * (self._optimizer.direction(gradient) - self.settings.l2_decay * self.centre)
        self.centre = (self.centre + step).astype(self.centre.dtype)
        self.spread **= _SPREAD_KEPT


class MirroredRefiner(Refiner):
    """Samples `centre + sigma * noise`, then `centre - sigma * noise`.

    Each pair shares its episodes, which cancels their luck, and every pair gets other ones.
    """

    noise: Floats

    def __init__(self, settings: Refiner.Settings, start: Floats, rng: np.random.Generator) -> None:
        super().__init__(settings, start, rng)
        self.pairs = (settings.population_size + 1) // 2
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
