"""Scores across envs: one scale, and the statistics of Agarwal et al. (2021) on it.

"Deep Reinforcement Learning at the Edge of the Statistical Precipice" resamples each env's
trainings apart from the others. Here a resample is a weight for each training, so one formula gives
the estimate and all its resamples, and an env with fewer trainings counts as much as any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.core.intervals import Interval

RESAMPLES = 5000


@dataclass(frozen=True)
class Scale:
    """Of one env: the lowest score among those being compared is 0, and the highest is 1.

    It needs no reference scores, so it suits any env, and no outlier can outweigh another env.
    """

    low: float
    high: float

    @classmethod
    def of(cls, scores: Sequence[float] | Doubles) -> "Scale":
        """The scores must be finite, and there must be one at least."""
        return cls(float(np.min(scores)), float(np.max(scores)))

    def __call__(self, scores: Sequence[float] | Doubles) -> Doubles:
        """Where all the scores were the same, each is as good as the best."""
        above: Doubles = np.asarray(scores, float) - self.low
        return above / (self.high - self.low) if self.high > self.low else np.ones(above.shape)


class Bootstrap:
    """One method's finite scores on each env, with stratified resamples of them."""

    def __init__(self, by_env: Sequence[Sequence[float] | Doubles], random: np.random.Generator):
        self._scores = [np.sort(np.asarray(scores, float)) for scores in by_env]
        self._weights = [_resample(len(scores), random) / len(by_env) for scores in by_env]
        self.fewest = min(map(len, by_env))
        """How many trainings the env with the fewest has. One alone shows no spread."""

    def interquartile_mean(self) -> Interval:
        """The mean of the middle half. As in SciPy, each cut is rounded down to whole scores."""
        scores, weights = np.concatenate(self._scores), np.hstack(self._weights)
        order, cut = np.argsort(scores), len(scores) // 4 / len(scores)
        reached = weights[:, order].cumsum(axis=1).clip(cut, 1 - cut)
        kept = np.diff(reached, axis=1, prepend=cut)
        return _percentiles(kept @ scores[order] / (1 - 2 * cut), self.fewest)

    def profile(self, levels: Doubles) -> list[Interval]:
        """The share of the trainings that score above each level."""
        above = np.concatenate(self._scores)[:, None] > levels
        shares = np.hstack(self._weights) @ above
        return [_percentiles(column, self.fewest) for column in shares.T]

    def probability_of_improvement(self, other: "Bootstrap") -> Interval:
        """That a training of ours beats one of `other` on a random env. A tie counts as half."""
        chances = np.zeros(1 + RESAMPLES)
        for env, (ours, theirs) in enumerate(zip(self._scores, other._scores, strict=True)):
            below = np.pad(other._weights[env].cumsum(axis=1), ((0, 0), (1, 0)))
            lower, not_higher = theirs.searchsorted(ours), theirs.searchsorted(ours, "right")
            beaten = (below[:, lower] + below[:, not_higher]) / 2
            chances += (self._weights[env] * beaten).sum(axis=1) * len(self._scores)
        return _percentiles(chances, min(self.fewest, other.fewest))


def _resample(count: int, random: np.random.Generator) -> Doubles:
    """(1 + RESAMPLES, count) weights. The first row is the sample itself."""
    even = np.full(count, 1 / count)
    return np.vstack([even, random.multinomial(count, even, RESAMPLES) / count])


def _percentiles(values: Doubles, samples: int) -> Interval:
    values = values.round(12)  # Sums of weights are not exact, and a tie must stay a tie.
    if samples < 2:
        return Interval(float(values[0]), samples=samples)
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return Interval(float(values[0]), float(low), float(high), samples)
