"""One line of descent within a training, and when it has stalled."""

import math
from dataclasses import dataclass

import numpy as np

from evosearch.core.arrays import Doubles, Floats, highest, lowest
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.results.training import Phase
from evosearch.strategies.base import Strategy
from evosearch.strategies.checks import as_members

_SPREAD = 1.3  # after each generation of equal scores
_MOST_SPREADS = 8  # in a row
_PATIENCE_TIES = 16
_PATIENCE_SHARE = 0.25  # of the budget, without a better validation return
_PATIENCE_GENERATIONS = 30


@dataclass
class Lineage:
    """A strategy and the normaliser that its weights evolve under."""

    strategy: Strategy
    start: Floats
    """The weights that the strategy began with."""
    phase: Phase
    normaliser: Normaliser
    moments: Moments | None = None
    """What the normaliser was estimated from. Without them it never changes."""
    validation_return: float = -math.inf
    """The latest one."""
    best_return: float = -math.inf
    generations: int = 0
    has_signal: bool = False
    """Whether two members of one generation have ever differed in score."""
    _best_score: float = math.nan
    _ties: int = 0
    _idle_share: float = 0.0
    _idle_generations: int = 0

    def ask(self, rng: np.random.Generator) -> Floats:
        return as_members(self.strategy.ask(rng), self.start, self.strategy, "ask")

    def favourites(self, count: int) -> Floats:
        """A copy, since a strategy may go on to change its arrays in place."""
        given = self.strategy.favourites(count)
        return as_members(given, self.start, self.strategy, "favourites")[:count].copy()

    def learn(self, scores: Doubles, progress: float, cost: float, *, may_spread: bool) -> None:
        """From one generation's comparable scores. `cost` is its share of the budget."""
        low, high = lowest(scores), highest(scores)
        self._ties = self._ties + 1 if low == high == self._best_score else 0
        if not (self._ties and may_spread):
            self.strategy.tell(scores, progress)
        elif self._ties <= _MOST_SPREADS:
            self.strategy.spread_out(_SPREAD)
        self._best_score, self.has_signal = high, self.has_signal or low < high
        self.generations += 1
        self._idle_generations += 1
        self._idle_share += cost

    def renormalise(self, seen: Moments | None, *, keep_flags: bool) -> None:
        if not (self.moments and seen):
            return
        if self.phase == "nes":
            self.moments += seen
            self.normaliser = self.moments.normaliser(keep_flags=keep_flags)
        elif self.moments.count:  # Moving statistics would change what every member does.
            self.normaliser = self.normaliser.widened(self.moments, seen)

    def validated(self, score: float | None) -> None:
        self.validation_return = -math.inf if score is None else score
        if self.validation_return > self.best_return:
            self.best_return = self.validation_return
            self.reprieve()

    def reprieve(self) -> None:
        self._idle_share, self._idle_generations = 0.0, 0

    @property
    def has_stalled(self) -> bool:
        is_idle = self._idle_share > _PATIENCE_SHARE
        is_idle &= self._idle_generations > _PATIENCE_GENERATIONS
        return is_idle or min(self._ties, self._idle_generations) >= _PATIENCE_TIES
