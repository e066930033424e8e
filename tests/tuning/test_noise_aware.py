"""The sampler in an ordinary Optuna study, and its parts against independent references."""

import math

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import evosearch
from evosearch.tuning.cube import Cube
from evosearch.tuning.model import Evidence, ScoreModel

optuna.logging.set_verbosity(optuna.logging.ERROR)
DISTRIBUTIONS = {
    "log": FloatDistribution(1e-4, 0.2, log=True),
    "stepped": FloatDistribution(0, 1, step=0.1),
    "whole": IntDistribution(32, 512, step=32),
    "log whole": IntDistribution(1, 100, log=True),
    "single": IntDistribution(3, 3),
    "choice": CategoricalDistribution(["a", None, 2]),
}


def loss(trial):
    x, rate = trial.suggest_float("x", -5, 5), trial.suggest_float("rate", 1e-5, 1, log=True)
    is_deep = trial.suggest_categorical("kind", ["flat", "deep"]) == "deep"
    depth = abs(trial.suggest_int("depth", 1, 8) - 6) / 4 if is_deep else 2
    return (x - 2) ** 2 / 10 + (math.log10(rate) + 3) ** 2 / 2 + depth


def test_it_minimises_a_noisy_function_better_than_random_search():
    def true_loss(sampler, seed, pick):
        rng, study = np.random.default_rng(seed), optuna.create_study(sampler=sampler)
        study.optimize(lambda trial: loss(trial) + rng.normal(0, 0.7), n_trials=40)
        return loss(optuna.trial.FixedTrial(pick(study).params))

    ours, random = [], []
    for seed in range(8):
        sampler = evosearch.NoiseAwareSampler(seed=seed)
        ours.append(true_loss(sampler, seed, sampler.best_trial))
        random.append(true_loss(optuna.samplers.RandomSampler(seed), seed, lambda s: s.best_trial))
    assert np.mean(ours) < 0.6 * np.mean(random)


def test_it_starts_where_it_is_told_and_takes_any_study():
    sampler = evosearch.NoiseAwareSampler(start={"x": 1.5, "kind": "flat"}, seed=0)
    study = optuna.create_study(sampler=sampler, directions=["minimize", "maximize"])
    for number in range(20):
        trial = study.ask()
        value = loss(trial)
        if number % 5 == 3:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        elif number % 5 != 4:  # which goes on running
            study.tell(trial, [math.inf if number == 2 else value, trial.params["x"]])
    assert study.trials[0].params["x"] == pytest.approx(1.5)
    assert study.trials[0].params["kind"] == "flat"
    assert sampler.best_trial(study).values[0] < math.inf


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5), st.integers(0, 2))
def test_every_point_of_the_cube_gives_values_that_optuna_accepts(numbers, choice):
    cube = Cube(DISTRIBUTIONS)
    params = cube.params(np.array([*numbers, choice]))
    optuna.trial.create_trial(params=params, distributions=DISTRIBUTIONS, value=0)  # validates
    assert cube.params(cube.point(params)) == pytest.approx(params)


@pytest.mark.parametrize(("deviation", "low", "high"), [(0.01, 0, 0.03), (30, 0.8, 1)])
def test_the_share_of_noise_is_learnt(deviation, low, high):
    rng = np.random.default_rng(0)
    points = rng.random((150, 2))
    scores = np.sin(4 * points[:, 0]) + rng.normal(0, deviation, 150)
    model = ScoreModel(Evidence(points, np.ones(150), scores, np.zeros(2, bool)))
    assert low <= model.noise_share <= high
    means, doubts = model.predict(points[:5])
    joint_means, covariance = model.predict_jointly(points[:5])
    assert means == pytest.approx(joint_means)
    assert doubts**2 == pytest.approx(np.diag(covariance))
