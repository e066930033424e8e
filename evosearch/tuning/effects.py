"""How much each key moves the score, according to the model that chose the winner.

A search moves several keys at once, so its trials often leave open which of them helped. The answer
is therefore averaged over the priors that fit, in some of which a key has no effect at all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax

from evosearch.core.arrays import Doubles, Integers
from evosearch.results.records import Effect
from evosearch.tuning.evidence import evidence_of
from evosearch.tuning.model import Evidence, Prior, ScoreModel, on_one_thread
from evosearch.tuning.space import Dimension, Space
from evosearch.tuning.trials import Trial

_FEWEST_TRIALS = 8
_VALUES, _MOST_OPTIONS, _BACKGROUNDS = 11, 20, 10
_MOST_TRAININGS = 300
_RELEVANCES, _LENGTHS, _OPEN_MIND = (0.0, 0.2, 1.0, 5.0, 25.0), (0.3, 0.8), 3.0
_CHANCES = np.array([4, 1, 1, 1, 1]) / 8  # of those relevances
_SWEEPS, _BURN_IN = 20, 4
_CLEAR_ODDS = 3.0  # for each key, since the more keys there are, the likelier one is to be lucky
_Z = float(ndtri(0.975))


@on_one_thread()
def effects(space: Space, trials: Sequence[Trial]) -> list[Effect]:
    """For each key of which several values were tried, clear and large effects first."""
    trials = sorted(trials, key=lambda trial: trial.number)
    if sum(bool(trial.scores) for trial in trials) < _FEWEST_TRIALS:
        return []
    cube, evidence, rows = evidence_of(space, trials)
    kept = _spaced(len(rows), _MOST_TRAININGS)
    rows, found = [rows[index] for index in kept], []
    evidence = Evidence(
        evidence.points[kept], evidence.shares[kept], evidence.scores[kept], evidence.is_choice
    )
    model = cache(partial(ScoreModel, evidence))
    priors, chances = _sample_priors(
        lambda prior: model(prior).log_likelihood, len(evidence.is_choice)
    )
    models, spaced = [model(prior) for prior in priors], _spaced(len(rows), _BACKGROUNDS)
    for axis, dimension in enumerate(space):
        is_used = [dimension.key in space.nearest(trial.params) for trial in rows]
        tried = np.unique(evidence.points[is_used, axis])
        if len(tried) < 2:
            continue
        if dimension.options:
            positions = tried[:_MOST_OPTIONS]
        else:
            positions = np.linspace(tried[0], tried[-1], _VALUES)
        # The other keys stay as they were in the trials, and the results are averaged.
        points = np.repeat(evidence.points[np.newaxis, spaced], len(positions), axis=0)
        points[:, :, axis] = positions[:, np.newaxis]
        in_cube = np.maximum(points[:, 0, : len(cube.options)], 0)
        values = [dimension.value(cube.params(point)[dimension.key]) for point in in_cube]
        odds = chances[axis] / max(1 - chances[axis], 1e-9) / len(cube.options)
        found.append(_effect(dimension, positions, values, *_curve(models, points), odds))
    chance = dict(zip(cube.distributions, chances, strict=False))
    return sorted(found, key=lambda e: (not e.is_clear, -e.size * chance[e.key]))


def _spaced(count: int, most: int) -> Integers:
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))


def _sample_priors(likelihood: Callable[[Prior], float], keys: int) -> tuple[list[Prior], Doubles]:
    """By Gibbs sampling. Also gives the probability that each key matters."""
    rng, prior = np.random.default_rng(0), Prior((1.0,) * keys, doubt=_OPEN_MIND)
    priors, matters = [], np.zeros((_SWEEPS, keys))
    for sweep in range(_SWEEPS):
        for axis in range(keys):
            before, after = prior.relevance[:axis], prior.relevance[axis + 1 :]
            options = [replace(prior, relevance=(*before, r, *after)) for r in _RELEVANCES]
            chances = softmax(np.log(_CHANCES) + np.array([*map(likelihood, options)]))
            prior, matters[sweep, axis] = (
                options[rng.choice(len(options), p=chances)],
                1 - chances[0],
            )
        options = [replace(prior, length=length) for length in _LENGTHS]
        prior = options[rng.choice(len(options), p=softmax([*map(likelihood, options)]))]
        priors.append(prior)
    return priors[_BURN_IN::2], matters[_BURN_IN:].mean(axis=0)


def _curve(models: Sequence[ScoreModel], points: Doubles) -> tuple[Doubles, Doubles]:
    """The mean score over each row of points, and the covariance of those means."""
    rows, each, keys = points.shape
    average = np.kron(np.eye(rows), np.full(each, 1 / each))
    predictions = [model.predict_jointly(points.reshape(-1, keys)) for model in models]
    means = np.array([average @ mean for mean, _ in predictions])
    within = np.mean([average @ covariance @ average.T for _, covariance in predictions], axis=0)
    return means.mean(axis=0), within + np.cov(means, rowvar=False)


def _effect(
    dimension: Dimension,
    positions: Doubles,
    values: list[Any],
    means: Doubles,
    covariance: Doubles,
    odds: float,
) -> Effect:
    best, worst, variances = means.argmax(), means.argmin(), np.diag(covariance)
    losses = means[best] - means
    errors = np.sqrt(np.maximum(variances + variances[best] - 2 * covariance[best], 0))
    size, error = float(losses[worst]), float(errors[worst])
    is_clear = size > _Z * error and odds > _CLEAR_ODDS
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
        size=size,
        low=max(size - _Z * error, 0.0),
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
