"""How much each key moves the score, according to the model that chose the winner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, ndtri

from evosearch.core.arrays import Doubles, Integers
from evosearch.results.records import Effect
from evosearch.tuning.evidence import evidence_of
from evosearch.tuning.model import Evidence, Prior, ScoreModel
from evosearch.tuning.space import Dimension, Space
from evosearch.tuning.trials import Trial

_FEWEST_TRIALS = 8
_VALUES, _MOST_OPTIONS, _BACKGROUNDS = 13, 20, 14
_MOST_TRAININGS = 300
_RELEVANCES, _LENGTHS, _OPEN_MIND = (0.0, 0.2, 1.0, 5.0, 25.0), (0.3, 0.8), 3.0
_CLEAR_ODDS = 3.0  # for each key, since the more keys there are, the likelier one is to be lucky
_Z = float(ndtri(0.975))


def effects(space: Space, trials: Sequence[Trial]) -> list[Effect]:
    """Largest first, for each key of which several values were tried. Empty if trials are few."""
    trials = sorted(trials, key=lambda trial: trial.number)
    if sum(bool(trial.scores) for trial in trials) < _FEWEST_TRIALS:
        return []
    cube, evidence, rows = evidence_of(space, trials)
    kept = _spaced(len(rows), _MOST_TRAININGS)
    rows, found = [rows[index] for index in kept], []
    evidence = Evidence(
        evidence.points[kept], evidence.shares[kept], evidence.scores[kept], evidence.is_choice
    )
    likelihood = cache(lambda prior: ScoreModel(evidence, prior).log_likelihood)
    fitted, spaced = (
        _likeliest(likelihood, len(evidence.is_choice)),
        _spaced(len(rows), _BACKGROUNDS),
    )
    for axis, dimension in enumerate(space):
        is_used = [dimension.key in space.nearest(trial.params) for trial in rows]
        tried = np.unique(evidence.points[is_used, axis])
        if len(tried) < 2:
            continue
        if dimension.options:
            positions = tried[:_MOST_OPTIONS]
        else:
            positions = np.linspace(tried[0], tried[-1], _VALUES)
        without, *priors = _variations(fitted, axis)
        log_odds = logsumexp([*map(likelihood, priors)], b=1 / len(priors)) - likelihood(without)
        model = ScoreModel(evidence, max(priors, key=likelihood))
        # The other keys stay as they were in the trials, and the results are averaged.
        points = np.repeat(evidence.points[np.newaxis, spaced], len(positions), axis=0)
        points[:, :, axis] = positions[:, np.newaxis]
        means, covariance = model.predict_jointly(points.reshape(-1, points.shape[-1]))
        average = np.kron(np.eye(len(positions)), np.full(len(spaced), 1 / len(spaced)))
        in_cube = np.maximum(points[:, 0, : len(cube.options)], 0)
        values = [dimension.value(cube.params(point)[dimension.key]) for point in in_cube]
        curve = average @ means, average @ covariance @ average.T
        found.append(_effect(dimension, positions, values, *curve, log_odds, len(cube.options)))
    return sorted(found, key=lambda effect: -effect.size)


def _spaced(count: int, most: int) -> Integers:
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))


def _variations(prior: Prior, axis: int) -> list[Prior]:
    """With each relevance for one key, beginning with none."""
    before, after = prior.relevance[:axis], prior.relevance[axis + 1 :]
    return [replace(prior, relevance=(*before, relevance, *after)) for relevance in _RELEVANCES]


def _likeliest(likelihood: Callable[[Prior], float], keys: int) -> Prior:
    """Improves the relevance of one key at a time."""
    fits = []
    for length in _LENGTHS:
        prior = Prior((1.0,) * keys, length, _OPEN_MIND)
        for axis in [*range(keys)] * 2:
            prior = max(_variations(prior, axis), key=likelihood)
        fits.append(prior)
    return max(fits, key=likelihood)


def _effect(
    dimension: Dimension,
    positions: Doubles,
    values: list[Any],
    means: Doubles,
    covariance: Doubles,
    log_odds: float,
    keys: int,
) -> Effect:
    """The means are those that hold if the key matters, for which there are these odds."""
    best, worst, variances = means.argmax(), means.argmin(), np.diag(covariance)
    losses = means[best] - means
    errors = np.sqrt(np.maximum(variances + variances[best] - 2 * covariance[best], 0))
    size, error = float(losses[worst]), float(errors[worst])
    is_clear = size > _Z * error and log_odds > np.log(_CLEAR_ODDS * keys)
    # Good values lose little beside the best one, or cannot be told from it.
    is_good = losses <= np.maximum(errors, 0.1 * size)
    edge = None
    if not dimension.options:
        gaps = np.cumsum(~is_good)
        is_good &= gaps == gaps[best]  # the unbroken stretch around the best
        edge = {0: "low", 1: "high"}.get(round(positions[best], 2)) if is_clear else None
    # The level is uncertain for all values alike, which says nothing about the key.
    centred = variances + covariance.mean() - 2 * covariance.mean(axis=0)
    return Effect(
        key=dimension.key,
        size=size * float(expit(log_odds)),
        low=min(size - _Z * error, size * float(expit(log_odds))) if is_clear else 0.0,
        high=size + _Z * error,
        is_clear=bool(is_clear),
        best=values[best],
        good=[value for value, good in zip(values, is_good, strict=True) if good],
        edge=edge,
        is_choice=bool(dimension.options),
        values=values,
        means=means.tolist(),
        margins=(_Z * np.sqrt(np.maximum(centred, 0))).tolist(),
    )
