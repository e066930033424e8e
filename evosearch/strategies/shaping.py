"""From raw scores to utilities. Equal scores always give zeros, and so no step."""

import math

import numpy as np

from evosearch.core.arrays import Doubles, highest


def finite(scores: Doubles) -> Doubles:
    """NaN and minus infinity rank below every real score, and plus infinity above."""
    real = np.isfinite(scores)
    if np.count_nonzero(real) == len(scores):
        return scores
    low, high = (scores[real].min(), scores[real].max()) if real.any() else (0.0, 0.0)
    gap = high - low or 1.0
    return np.nan_to_num(scores, nan=low - gap, neginf=low - gap, posinf=high + gap)


def centred_ranks(scores: Doubles) -> Doubles:
    """From -0.5 for the worst to 0.5 for the best. Ties share their mean rank."""
    ordered = np.sort(scores)
    first, past = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
    ranks: Doubles = (first + past - len(scores)) / (2 * (len(scores) - 1))
    return ranks


def standardised(scores: Doubles) -> Doubles:
    if np.ptp(scores) == 0:
        return np.zeros_like(scores)
    scaled = (scores - scores.mean()) / np.ptp(scores)  # Its squares cannot overflow or vanish.
    standard: Doubles = scaled / scaled.std()
    return standard


def log_rank_utilities(scores: Doubles) -> Doubles:
    """The better half weighted by log rank, as in Wierstra et al. (2014). Mean 0."""
    count = len(scores)
    places = 1 + (0.5 - centred_ranks(scores)) * (count - 1)
    weights = np.maximum(0, np.log(count / 2 + 1) - np.log(places))
    utilities: Doubles = weights / weights.mean() - 1
    return utilities if np.ptp(scores) else np.zeros_like(scores)


def with_differences(ranks: Doubles, scores: Doubles, rank_share: float) -> Doubles:
    """Blends the ranks of mirrored pairs with the differences in their scores, both at unit size.

    Ranks resist outliers, but in a small population they mostly tell whose episode was easier.
    """
    if rank_share == 1:
        return ranks
    blend = rank_share * _unit_gaps(ranks) + (1 - rank_share) * _unit_gaps(scores)
    return np.concatenate([blend, -blend])


def _unit_gaps(scores: Doubles) -> Doubles:
    gaps: Doubles = scores[: len(scores) // 2] - scores[len(scores) // 2 :]
    if largest := highest(np.abs(gaps)):
        gaps /= largest  # Its squares cannot overflow or vanish.
        gaps /= math.sqrt(gaps @ gaps / len(gaps))
    return gaps
