from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evosearch.core.aggregates import Bootstrap, Scale

SCORES = st.lists(st.integers(-5, 5), min_size=1, max_size=9)


def bootstrap(by_env, seed=0):
    return Bootstrap(by_env, np.random.default_rng(seed))


def test_estimates_and_intervals_are_those_of_rliable():
    """As rliable 1.2.0 gave them. It is no dependency, since it fails with the newest arch."""
    waves = (np.abs(np.sin(np.arange(50) * k) ** p).round(2) for k, p in ((1.7, 1), (0.9, 2)))
    x, y = (bootstrap(wave.reshape(5, 10), seed) for seed, wave in enumerate(waves))
    ours = x.interquartile_mean(), x.probability_of_improvement(y), *x.profile(np.array([0.3, 0.8]))
    theirs = (0.68653846, 0.558, 0.800), (0.617, 0.496, 0.731), (0.8, 0.68, 0.9), (0.4, 0.26, 0.54)
    for interval, (mean, *ends) in zip(ours, theirs, strict=True):
        assert interval.mean == pytest.approx(mean)
        assert [interval.low, interval.high] == pytest.approx(ends, abs=0.021)


def test_intervals_are_those_of_scipys_bootstrap_of_several_samples():
    envs = np.random.default_rng(1).normal([[0], [1], [5]], size=(3, 14))

    def middle(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    expected = stats.bootstrap(envs, middle, method="percentile", rng=0).confidence_interval
    assert astuple(bootstrap(envs).interquartile_mean())[1:3] == pytest.approx(expected, abs=0.03)


@given(SCORES, st.integers(1, 4))
def test_the_interquartile_mean_is_scipys_trimmed_mean(scores, envs):
    table = [np.multiply(scores, env + 1) for env in range(envs)]
    expected = stats.trim_mean(table, 0.25, axis=None)
    assert bootstrap(table).interquartile_mean().mean == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=3))
def test_the_probability_of_improvement_is_mann_whitneys(envs):
    ours, theirs = map(bootstrap, zip(*envs, strict=True))
    expected = np.mean([stats.mannwhitneyu(x, y).statistic / len(x) / len(y) for x, y in envs])
    assert ours.probability_of_improvement(theirs).mean == pytest.approx(expected)


def test_an_env_with_more_trainings_counts_no_more():
    uneven = bootstrap([[0.0] * 2, [1.0] * 30])
    assert uneven.interquartile_mean().mean == uneven.profile(np.array([0.5]))[0].mean == 0.5


@given(SCORES, st.floats(0.1, 1e6), st.floats(-1e3, 1e3))
def test_the_scale_ignores_an_envs_units(scores, factor, shift):
    other = np.multiply(scores, factor) + shift
    scaled = Scale.of(scores)(scores)
    assert Scale.of(other)(other) == pytest.approx(scaled, abs=1e-9)
    assert (scaled.min(), scaled.max()) == (0 if len(set(scores)) > 1 else 1, 1)
