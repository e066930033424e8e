"""What every strategy must do, checked on each of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.config.compose import compose
from evosearch.strategies.catalogue import (
    EXPLORERS,
    REFINERS,
    make_explorer,
    make_refiner,
    scatter,
)

TARGET = np.array([0.5, 0.1, -0.3, 0.8, -0.6], np.float32)
SIZES = "nes.population_size=32", "de.population_size=32", "nes.momentum=0.5", "nes.rank_share=0.5"
SIZES += "nes.sigma=0.3", "de.sigma=1"
every_strategy = pytest.mark.parametrize("name", [*EXPLORERS, *REFINERS])


def make(name, size=5, l2_decay=0.0, centre=0.0):
    start = np.full(size, centre, np.float32)
    if name in REFINERS:
        return make_refiner(compose(f"nes={name}", *SIZES).nes, start, l2_decay)
    settings = compose(
        f"de={name}", "de.crossover_probability=0.7", "de.mutation_factor=0.7", *SIZES
    ).de
    return make_explorer(settings, scatter(start, settings, np.random.default_rng(0)), l2_decay)


def climb(strategy, score, generations, seed=0):
    for generation in range(generations):
        members = strategy.ask(np.random.default_rng([seed, generation]))
        scores = strategy.comparable(score(members).astype(np.float64))
        strategy.tell(scores, (generation + 1) / generations)
    return strategy.favourites(1)[0]


def closeness(members):
    return -((members - TARGET) ** 2).sum(axis=1)


@every_strategy
def test_finds_the_top_of_a_bowl(name):
    assert climb(make(name), closeness, 150) == pytest.approx(TARGET, abs=0.1)


@every_strategy
def test_the_generators_alone_decide_the_result(name):
    first, again, other = (climb(make(name), closeness, 30, seed) for seed in (1, 1, 2))
    assert first.tobytes() == again.tobytes() != other.tobytes()


@every_strategy
def test_the_units_of_the_score_do_not_matter(name):
    scaled = climb(make(name), lambda members: 1024 * closeness(members), 10)
    assert scaled == pytest.approx(climb(make(name), closeness, 10), abs=1e-5)


@every_strategy
@pytest.mark.parametrize("size", [1, 600])
def test_hands_out_float32_matrices(name, size):
    strategy = make(name, size)
    for generation in range(3):
        members = strategy.ask(np.random.default_rng(generation))
        assert (members.dtype, members.shape[1]) == (np.float32, size)
        assert strategy.groups(len(members)).shape == (len(members),)
        strategy.tell(members[:, 0].astype(np.float64), 0.5)
        assert strategy.favourites(3).dtype == np.float32


@every_strategy
@given(st.lists(st.floats(width=32), min_size=1, max_size=8))
def test_no_score_makes_a_weight_infinite(name, scores):
    best = climb(make(name), lambda members: np.resize(scores, len(members)), 3)
    assert np.isfinite(best).all()


@pytest.mark.parametrize("name", REFINERS)
def test_equal_scores_mean_no_step(name):
    best = climb(make(name, centre=0.3), lambda members: np.full(len(members), 0.1), 3)
    assert best.tolist() == np.full(5, 0.3, np.float32).tolist()


@pytest.mark.parametrize("name", sorted({*EXPLORERS, *REFINERS} - {"cmaes"}))
def test_decay_shrinks_weights_that_the_score_ignores(name):
    def size(decay):
        strategy = make(name, l2_decay=decay, centre=5)
        return np.abs(climb(strategy, lambda members: np.zeros(len(members)), 30)).mean()

    assert size(0.5) < 0.7 * size(0.0)


@pytest.mark.parametrize("name", sorted({*EXPLORERS, *REFINERS} - {"cmaes"}))
def test_spreading_out_widens_the_members_and_keeps_the_favourite(name):
    strategy = make(name, size=50)
    favourite = climb(strategy, lambda members: members[:, 0], 1)
    before = strategy.ask(np.random.default_rng(0)).std(axis=0).mean()
    strategy.spread_out(2)
    after = strategy.ask(np.random.default_rng(0)).std(axis=0).mean()
    assert after == pytest.approx(2 * before, rel=0.05)
    assert strategy.favourites(1)[0] == pytest.approx(favourite)


@pytest.mark.parametrize("name", sorted(REFINERS.keys() - {"cmaes"}))
def test_every_refiner_climbs_with_clipup(name):
    settings = compose(f"nes={name}", "nes.optimizer=clipup", "nes.learning_rate=0.02", *SIZES)
    refiner = make_refiner(settings.nes, np.zeros(5, np.float32), 0)
    assert climb(refiner, closeness, 150) == pytest.approx(TARGET, abs=0.1)
