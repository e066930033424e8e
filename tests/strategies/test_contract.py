"""The tests that we ship for users' strategies, and a few stricter ones, on each built-in one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sized_settings import sized

from evosearch import StrategyContract
from evosearch.strategies.catalogue import built_in, make
from evosearch.strategies.de import Differential

EXPLORERS = [name for name, kind in built_in().items() if issubclass(kind, Differential)]
REFINERS = sorted(built_in().keys() - EXPLORERS)
WITH_DECAY = sorted(built_in().keys() - {"cmaes"})


def overrides_of(name):
    if name in EXPLORERS:
        return f"de={name}", "de.crossover_probability=0.7", "de.mutation_factor=0.7"
    return f"nes={name}", "nes.momentum=0.5", "nes.rank_share=0.5"


def suite(name, *more):
    made = StrategyContract()
    made.overrides = (*overrides_of(name), *more)
    return made


def flat(members):
    return np.zeros(len(members))


class TestBuiltIn(StrategyContract):
    @pytest.fixture(autouse=True, params=built_in())
    def choose(self, request):
        self.overrides = overrides_of(request.param)

    def test_hands_out_float32(self):
        strategy = self.make(np.zeros(5, np.float32))
        for generation in range(3):
            members = strategy.ask(np.random.default_rng(generation))
            strategy.tell(members[:, 0].astype(np.float64), 0.5)
            assert members.dtype == strategy.favourites(3).dtype == np.float32


@pytest.mark.parametrize("name", built_in())
@given(st.lists(st.floats(width=32), min_size=1, max_size=8))
def test_no_score_at_all_makes_a_weight_infinite(name, scores):
    settings, rng = sized(*overrides_of(name)), np.random.default_rng(0)
    section = settings.de if name in EXPLORERS else settings.nes
    strategy = make(section, 0, np.zeros(5, np.float32), rng)
    for _ in range(3):
        strategy.tell(strategy.comparable(np.resize(scores, len(strategy.ask(rng)))), 0.5)
    assert np.isfinite(strategy.favourites(1)).all()


@pytest.mark.parametrize("name", REFINERS)
def test_equal_scores_mean_no_step(name):
    start = np.full(5, 0.3, np.float32)
    assert np.array_equal(suite(name).climb(lambda m: flat(m) + 0.1, 3, start=start), start)


@pytest.mark.parametrize("name", WITH_DECAY)
def test_decay_shrinks_weights_that_the_score_ignores(name):
    def size(decay):
        start = np.full(5, 5, np.float32)
        return np.abs(suite(name, f"l2_decay={decay}").climb(flat, 30, start=start)).mean()

    assert size(0.5) < 0.7 * size(0.0)


@pytest.mark.parametrize("name", WITH_DECAY)
def test_spreading_out_widens_the_members_and_keeps_the_favourite(name):
    strategy = suite(name).make(np.zeros(50, np.float32))
    strategy.tell(strategy.ask(np.random.default_rng(1))[:, 0].astype(np.float64), 1)
    favourite = strategy.favourites(1)[0]
    before = strategy.ask(np.random.default_rng(0)).std(axis=0).mean()
    strategy.spread_out(2)
    after = strategy.ask(np.random.default_rng(0)).std(axis=0).mean()
    assert after == pytest.approx(2 * before, rel=0.05)
    assert strategy.favourites(1)[0] == pytest.approx(favourite)


@pytest.mark.parametrize("name", sorted({*REFINERS} - {"cmaes"}))
def test_every_refiner_climbs_with_clipup(name):
    suite(name, "nes.optimizer=clipup", "nes.learning_rate=0.02").test_finds_the_top_of_a_bowl()
