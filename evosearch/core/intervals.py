"""95% Student-t intervals. Samples are scores of independent trainings, never of episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from scipy.special import stdtrit


@dataclass(frozen=True)
class Interval:
    """Unbounded when a single training leaves the spread unknown."""

    mean: float
    low: float = -math.inf
    high: float = math.inf

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


def _around(mean: float, error: float, freedom: float) -> Interval:
    margin = float(stdtrit(freedom, 0.975)) * error
    return Interval(mean, mean - margin, mean + margin)


def mean_interval(scores: Sequence[float]) -> Interval:
    if len(scores) < 2:
        return Interval(fmean(scores))
    return _around(fmean(scores), math.sqrt(variance(scores) / len(scores)), len(scores) - 1)


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """For trainings that share their seeds, pair by pair."""
    return mean_interval([a - b for a, b in zip(first, second, strict=True)])


def unpaired_difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """Welch's interval, for trainings on different seeds."""
    gap = fmean(first) - fmean(second)
    if min(len(first), len(second)) < 2:
        return Interval(gap)
    a, b = (variance(scores) / len(scores) for scores in (first, second))
    if a + b == 0:
        return Interval(gap, gap, gap)
    freedom = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
    return _around(gap, math.sqrt(a + b), freedom)
