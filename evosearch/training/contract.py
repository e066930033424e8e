"""Tests that every strategy should pass, for pytest to collect from a subclass."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from evosearch.config.compose import compose
from evosearch.core.arrays import Doubles, Floats
from evosearch.strategies.base import Strategy
from evosearch.strategies.catalogue import make
from evosearch.strategies.checks import as_members
from evosearch.training.sizes import with_sizes

_TOP = np.array([0.5, 0.1, -0.3, 0.8, -0.6])
_SIZES = "de.population_size=32", "nes.population_size=32", "de.sigma=1", "nes.sigma=0.3"
_AWKWARD_SCORES = [np.nan], [np.nan, 1.0], [np.inf, -np.inf, 0.0], [3e38, -3e38], [1e-40, 0], [7.0]


def _closeness(members: Floats) -> Doubles:
    return np.asarray(-((members - _TOP) ** 2).sum(axis=1))


class StrategyContract:
    """Subclass it as `TestMine`, and set `overrides = ["nes._target_=mine:Mine"]`.

    The first override says whether the strategy is that of `de` or of `nes`.
    """

    overrides: ClassVar[Sequence[str]]

    def make(self, start: Floats) -> Strategy:
        chosen = compose("budget.generations=1", "l2_decay=0", *_SIZES, *self.overrides)
        settings = with_sizes(chosen, start.size)
        section = settings.de if self.overrides[0].lstrip("+").startswith("de") else settings.nes
        return make(section, settings.l2_decay, start, np.random.default_rng(0))

    def climb(
        self,
        score: Callable[[Floats], Any],
        generations: int,
        *,
        seed: int = 0,
        start: Floats | None = None,
    ) -> Floats:
        """The favourite after that many generations."""
        start = np.zeros(_TOP.size, np.float32) if start is None else start
        strategy = self.make(start)
        for generation in range(generations):
            asked = strategy.ask(np.random.default_rng([seed, generation]))
            members = as_members(asked, start, strategy, "ask")
            assert np.shape(strategy.groups(len(members))) == (len(members),), "one group a member"
            scores = strategy.comparable(np.asarray(score(members), np.float64))
            strategy.tell(scores, (generation + 1) / generations)
        best: Floats = as_members(strategy.favourites(1), start, strategy, "favourites")[0]
        return best

    def test_finds_the_top_of_a_bowl(self) -> None:
        best = self.climb(_closeness, 150)
        assert np.allclose(best, _TOP, atol=0.1), f"It ended at {best}, and the top is at {_TOP}."

    def test_the_generators_alone_decide_the_result(self) -> None:
        first, again, other = (self.climb(_closeness, 30, seed=seed) for seed in (1, 1, 2))
        assert np.array_equal(first, again), "It draws from a generator that it was not given."
        assert not np.array_equal(first, other), "It ignores the generator that `ask` is given."

    def test_the_units_of_the_score_do_not_matter(self) -> None:
        scaled = self.climb(lambda members: 1024 * _closeness(members), 10)
        assert np.allclose(scaled, self.climb(_closeness, 10), atol=1e-4), (
            "It depends on the scale of the rewards, so its settings will not carry between envs."
        )

    def test_takes_any_number_of_weights(self) -> None:
        for size in 1, 600:
            best = self.climb(lambda members: members[:, 0], 3, start=np.zeros(size, np.float32))
            assert np.isfinite(best).all(), f"With {size} weights, some are not finite."

    def test_no_score_makes_a_weight_infinite(self) -> None:
        for scores in _AWKWARD_SCORES:
            best = self.climb(lambda members, few=scores: np.resize(few, len(members)), 3)  # type: ignore[misc]
            assert np.isfinite(best).all(), f"Scores such as {scores} spoil its weights."

    def test_can_be_asked_again_without_being_told(self) -> None:
        """That happens after equal scores, and where the budget has no room for a generation."""
        start, rng = np.zeros(_TOP.size, np.float32), np.random.default_rng(0)
        strategy = self.make(start)
        for _ in range(3):
            strategy.ask(rng)
            members = as_members(strategy.ask(rng), start, strategy, "ask")
            strategy.tell(_closeness(members), 0.5)
            strategy.ask(rng)
            strategy.spread_out(1.3)
            assert np.isfinite(strategy.favourites(4)).all(), "Its favourites are not finite."
