"""95% intervals. Only `episode_interval` takes episodes: other samples are whole trainings.

A score that is not finite is left out, and so is a pair that has one.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist, mean, stdev

from evosearch.core.arrays import Doubles

_NOISE_WEIGHT = 4  # in seeds


@dataclass(frozen=True)
class Interval:
    """Unbounded when a single training leaves the spread unknown, and NaN when none is left."""

    mean: float
    low: float = -math.inf
    high: float = math.inf
    samples: int = field(default=0, compare=False)
    """How many finite scores, or pairs, it rests on. Of two unpaired sets, the smaller counts."""

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Gap:
    interval: Interval
    method: str


def _finite(scores: Iterable[float]) -> list[float]:
    return [float(score) for score in scores if math.isfinite(score)]


def finite_mean(scores: Iterable[float]) -> float:
    """NaN if no score is finite."""
    return mean(_finite(scores) or [math.nan])


def _around(centre: float, error: float, freedom: float, samples: int) -> Interval:
    from scipy.special import stdtrit  # Workers need only `finite_mean`, and start sooner.

    margin = float(stdtrit(freedom, 0.975)) * error
    return Interval(centre, centre - margin, centre + margin, samples)


def _error(scores: Sequence[float]) -> float:
    return stdev(scores) / math.sqrt(len(scores))


def mean_interval(scores: Sequence[float], noise: float | None = None) -> Interval:
    """`noise` is the deviation that other trainings of similar settings have shown.

    A few seeds often hold none of those that get stuck, and then overstate the mean while they
    understate the spread. So the lower end also counts that deviation, as a moderated t does.
    """
    scores = _finite(scores)
    if len(scores) < 2:
        return Interval(finite_mean(scores), samples=len(scores))
    count, freedom = len(scores), len(scores) - 1
    own = _around(mean(scores), _error(scores), freedom, count)
    if noise is None:
        return own
    pooled = (_NOISE_WEIGHT * noise**2 + freedom * stdev(scores) ** 2) / (_NOISE_WEIGHT + freedom)
    moderated = _around(own.mean, math.sqrt(pooled / count), _NOISE_WEIGHT + freedom, count)
    return replace(own, low=min(own.low, moderated.low))


def episode_interval(values: Iterable[float]) -> Interval:
    """Of one policy's mean. Successes and failures get Wilson's, which never claims certainty."""
    finite = _finite(values)
    if len(finite) < 2 or not set(finite) <= {0, 1}:
        return mean_interval(finite)
    rate, prior = mean(finite), NormalDist().inv_cdf(0.975) ** 2 / len(finite)
    centre, margin = rate + prior / 2, math.sqrt(prior * rate * (1 - rate) + prior**2 / 4)
    low, high = ((centre + sign * margin) / (1 + prior) for sign in (-1, 1))
    return Interval(rate, min(max(low, 0), rate), max(min(high, 1), rate), len(finite))


def margins(samples: Doubles) -> Doubles:
    """Half the width of the interval of each column's mean. Each row is a training."""
    count = len(samples)
    errors: Doubles = samples.std(axis=0, ddof=1) / math.sqrt(count)
    return _around(0, 1, count - 1, count).high * errors


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """For trainings that share their seeds, pair by pair."""
    return mean_interval([a - b for a, b in zip(first, second, strict=True)])


def unpaired_difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """Welch's interval, for trainings on different seeds."""
    first, second = _finite(first), _finite(second)
    gap, samples = finite_mean(first) - finite_mean(second), min(len(first), len(second))
    if samples < 2:
        return Interval(gap, samples=samples)
    error = math.hypot(_error(first), _error(second))
    if error == 0:
        return Interval(gap, gap, gap, samples)
    freedom = 1 / sum((_error(each) / error) ** 4 / (len(each) - 1) for each in (first, second))
    return _around(gap, error, freedom, samples)


def difference(scores: Mapping[int, float], reference: Mapping[int, float]) -> Gap:
    """Of scores by seed. Trainings on one seed share their luck, so pairing them cancels it."""
    shared = [
        seed for seed in scores if math.isfinite(scores[seed] - reference.get(seed, math.nan))
    ]
    if len(shared) > 1:
        pairs = [scores[seed] for seed in shared], [reference[seed] for seed in shared]
        return Gap(paired_difference(*pairs), f"paired over the {len(shared)} seeds they share")
    interval = unpaired_difference(list(scores.values()), list(reference.values()))
    return Gap(interval, f"Welch, {len(scores)} and {len(reference)} unshared seeds")
