"""The strategies against their definitions and SciPy."""

from copy import deepcopy

import cmaes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, rankdata
from sized_settings import sized

from evosearch.strategies.catalogue import make
from evosearch.strategies.de import auto_crossover_probability, distinct_others
from evosearch.strategies.shaping import centred_ranks


def scored_de(population, l2_decay=0.0, **changes):
    """Member i scores i, so the last is the best."""
    de = make(sized().de.replace(changes), l2_decay, population[0], np.random.default_rng(0))
    de.population = population
    de.tell(np.arange(len(de.ask(np.random.default_rng(0))), dtype=float), 0)
    return de


@given(st.lists(st.integers(-3, 3), min_size=2))
def test_ranks_agree_with_scipy(scores):
    expected = (rankdata(scores) - 1) / (len(scores) - 1) - 0.5
    assert centred_ranks(np.array(scores, float)) == pytest.approx(expected)


def test_auto_crossover_probability():
    assert auto_crossover_probability(36) == pytest.approx(0.0633, abs=5e-5)
    assert auto_crossover_probability(212) == pytest.approx(0.0432, abs=5e-5)


@given(st.integers(6, 40), st.integers(0, 1000))
def test_donors_differ_from_each_other_and_from_the_parent(members, seed):
    others = distinct_others(np.random.default_rng(seed), members, 5)
    for parent, donors in enumerate(others.T):
        assert len({parent, *donors} & set(range(members))) == 6


def test_donors_are_uniform():
    rng = np.random.default_rng(0)
    last = [distinct_others(rng, 8, 5)[-1, 0] for _ in range(1400)]
    assert chisquare(np.bincount(last)[1:]).pvalue > 0.01


def test_best1bin_adds_one_difference_to_the_best_and_decays_it():
    de = scored_de(np.eye(8), 0.1, mutation_factor=0.25, crossover_probability=1, rescore=False)
    for child in de.ask(np.random.default_rng(1)):
        difference = np.sort(child / 0.9 - np.eye(8)[-1])
        assert difference == pytest.approx([-0.25, 0, 0, 0, 0, 0, 0, 0.25], abs=1e-6)


def test_a_ranged_factor_is_drawn_once_a_generation():
    de = scored_de(np.eye(8), mutation_factor=[0.7, 1.0], crossover_probability=1, rescore=False)
    children = np.array([de.ask(np.random.default_rng(seed)) for seed in range(30)])
    factors = (children - np.eye(8)[-1]).max(axis=2)
    assert np.ptp(factors, axis=1).max() < 1e-6
    assert 0.7 <= factors.min() < 0.75
    assert 0.95 < factors.max() <= 1


@pytest.mark.parametrize("probability", [0, 0.3])
def test_crossover_takes_one_weight_and_its_share_of_the_rest(probability):
    population = np.random.default_rng(0).standard_normal((200, 50))
    de = scored_de(population, crossover_probability=probability, rescore=False)
    changed = (de.ask(np.random.default_rng(1)) != de.population).sum(axis=1)
    assert changed.min() >= 1
    assert changed.mean() == pytest.approx(1 + 49 * probability, rel=0.05)


@pytest.mark.parametrize("rescore", [False, True])
def test_only_textbook_de_keeps_a_lucky_parent(rescore):
    de = scored_de(np.eye(8), rescore=rescore, crossover_probability=1)
    members = de.ask(np.random.default_rng(1))
    de.tell(np.zeros(len(members)), 0)
    assert (de.population[0] == members[-8]).all()  # a tie goes to the child
    assert (de.population[-1] == np.eye(8)[-1]).all() != rescore


def test_nes_mirrors_its_pairs_and_gives_each_its_own_episodes():
    nes = make(sized("nes.population_size=8").nes, 0, np.ones(3, np.float32), None)
    members, groups = nes.ask(np.random.default_rng(0)), nes.groups(8)
    assert np.bincount(groups).tolist() == [2] * 4
    for group in range(4):
        assert members[groups == group].mean(axis=0) == pytest.approx(1)


def test_nes_decay_is_decoupled():
    nes = make(sized("nes.learning_rate=0.5").nes, 0.2, np.ones(3, np.float32), None)
    nes.tell(np.zeros(len(nes.ask(np.random.default_rng(0)))), 0)
    assert nes.centre == pytest.approx(1 - 0.5 * 0.2)


@pytest.mark.parametrize("seed", range(3))
def test_plain_es_solves_the_three_number_example(seed):
    target, rng = np.array([0.5, 0.1, -0.3]), np.random.default_rng(seed)
    overrides = ("nes=es", "nes.population_size=50", "nes.sigma=0.1", "nes.learning_rate=0.1")
    es = make(sized(*overrides).nes, 0, rng.standard_normal(3), rng)
    for _ in range(300):
        es.tell(-((es.ask(rng) - target) ** 2).sum(axis=1), 0)
    assert es.centre == pytest.approx(target, abs=0.02)


def test_cmaes_draws_the_very_samples_that_its_library_would():
    settings, rng = sized("nes=cmaes").nes, np.random.default_rng(0)
    ours = make(settings, 0, np.zeros(7, np.float32), rng)
    theirs = cmaes.CMA(np.zeros(7), settings.sigma, population_size=settings.population_size)
    for _ in range(3):
        theirs.reseed_rng(int(deepcopy(rng).integers(2**32)))
        expected = np.array([theirs.ask() for _ in range(settings.population_size)])
        assert np.array_equal(ours.ask(rng), expected.astype(np.float32))
        ours.tell(expected[:, 0], 0)
        theirs.tell([(x, -x[0]) for x in expected])
