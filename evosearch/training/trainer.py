"""One training: warm-up, DE, the hand-over, a race of NES starts, and NES to the end."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from evosearch.core.arrays import Floats
from evosearch.core.seeds import derive, generator
from evosearch.errors import UserError
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.results.training import Phase, Point
from evosearch.rollout.request import Playing
from evosearch.settings.algorithms import TrainSettings
from evosearch.settings.run import Settings
from evosearch.settings.stock import stock_task
from evosearch.strategies.catalogue import make
from evosearch.strategies.shaping import finite
from evosearch.training.episodes import Episodes
from evosearch.training.evolution import Candidate, Evolution
from evosearch.training.lineage import Lineage

_WARM_UP_EPISODES = 16
_WARM_UP_SIGMA = 0.5
_HAND_OVER_MEMBERS = 4
_HAND_OVER_EPISODES = 8
_LAST_RESTART = 0.7  # of the budget
_RIVAL_SHARE = 0.4  # of the budget that is left


class Evolvable(Protocol):
    """All that a training needs to know of a network."""

    observation_size: int

    def initial_weights(self, seed: int, train: TrainSettings) -> Floats: ...

    def units(self, train: TrainSettings) -> Floats | None: ...


class Training:
    """Its settings have a number for every size."""

    def __init__(
        self,
        settings: Settings,
        network: Evolvable,
        max_steps: int,
        seed: int,
        start: tuple[Floats, Normaliser] | None,
        on_generation: Callable[[Point, float], None],
        max_validation_steps: int | None = None,
    ) -> None:
        self._settings, self._network, self._seed, self._start = settings, network, seed, start
        self._units = network.units(settings.train)
        self._episodes = Episodes(settings, max_steps, seed, max_validation_steps, self._units)
        self.evolution = Evolution(settings, self._episodes, seed, on_generation)
        self.budget = self._episodes.budget

    def run(self) -> Playing[Candidate]:
        """Returns the policy with the best validation return."""
        budget, evolution = self.budget, self.evolution
        normaliser, moments = yield from self._warm_up()
        if self._start:  # It is a candidate too, so a warm start never ends below where it began.
            yield from evolution.consider(*self._start)

        starts = yield from self._begin(normaliser, moments, 1, int(self._settings.nes.starts))
        lineage = yield from self._race(starts)
        since = budget.spent
        while since < 1 or not lineage.generations:
            yield from evolution.evolve(lineage, 1, anneal_from=since, gives_up=self._needs_rival)
            if not self._needs_rival(lineage):
                break
            until = budget.spent + _RIVAL_SHARE * (1 - budget.spent)
            (rival,) = yield from self._begin(normaliser, moments, until, 1)
            yield from evolution.evolve(rival, until)
            lineage = max(lineage, rival, key=lambda each: each.best_return)
            lineage.reprieve()

        if evolution.chosen is None:
            raise UserError(
                f"No policy had a finite return on {self._settings.env.name}: "
                "check the env for NaN or infinite rewards."
            )
        return evolution.chosen

    def _needs_rival(self, lineage: Lineage) -> bool:
        return self._settings.restarts and lineage.has_stalled and self.budget.spent < _LAST_RESTART

    def _origin(self, index: int) -> Floats:
        if self._start:
            weights = self._start[0]
        else:
            seed = derive(self._seed, "start", index)
            weights = self._network.initial_weights(seed, self._settings.train)
        return weights if self._units is None else weights / self._units

    def _warm_up(self) -> Playing[tuple[Normaliser, Moments | None]]:
        """First statistics, from random policies. A warm start keeps its own."""
        if self._start:
            return self._start[1], None
        raw = Normaliser.identity(self._network.observation_size)
        if not self._settings.train.normalise:
            return raw, None
        origin, rng = self._origin(0), generator(self._seed, "warm-up")
        noise = rng.standard_normal((_WARM_UP_EPISODES, origin.size), np.float32)
        moments = yield from self._episodes.observe(origin + _WARM_UP_SIGMA * noise, raw)
        if moments is None:
            return raw, Moments.empty(len(raw.mean))
        return moments.normaliser(keep_flags=self._settings.policy.uses_flags), moments

    def _begin(
        self, normaliser: Normaliser, moments: Moments | None, until: float, count: int
    ) -> Playing[list[Lineage]]:
        """The lineages to go on with until that share of the budget, after DE's part of it."""
        settings, budget, centres = self._settings, self.budget, []
        first = budget.generations  # It numbers the origins, so that a restart gets new ones.
        if settings.switchover > 0:
            explorer, since = yield from self._explorer(normaliser, moments, until)
            if settings.switchover == 1:
                return [explorer]
            end = since + settings.switchover * (until - since)
            if budget.spent < end or not explorer.generations:
                yield from self.evolution.evolve(explorer, end)
            normaliser = explorer.normaliser
            if explorer.generations:
                centres.append((yield from self._hand_over(explorer)))
        centres += (self._origin(first + index) for index in range(count - len(centres)))
        rng = generator(self._seed, "refiners", first)
        return [self._lineage("nes", centre, rng, normaliser, moments) for centre in centres]

    def _lineage(
        self,
        phase: Phase,
        start: Floats,
        rng: np.random.Generator,
        normaliser: Normaliser,
        moments: Moments | None,
    ) -> Lineage:
        strategy = make(getattr(self._settings, phase), self._settings.l2_decay, start, rng)
        return Lineage(strategy, start, phase, normaliser, moments)

    def _explorer(
        self, normaliser: Normaliser, moments: Moments | None, until: float
    ) -> Playing[tuple[Lineage, float]]:
        """DE's first population, and the share of the budget from which its time is counted.

        If all its members score the same, a scout first looks for a better place to start.
        """
        settings, budget = self._settings, self.budget
        # Stock tasks learn no better when DE's inputs are watched, so they skip the cost.
        watched = None if stock_task(settings) else moments

        def around(centre: Floats) -> Lineage:
            rng = generator(self._seed + budget.generations, "scatter")
            return self._lineage("de", centre, rng, normaliser, watched)

        explorer, since = around(self._origin(budget.generations)), budget.spent
        if not budget.generations:  # The warm-up is part of DE's share.
            since = 0
        if settings.restarts:
            yield from self.evolution.evolve(explorer, 0)
        if explorer.generations and not explorer.has_signal:
            found = yield from self.evolution.scout(self._origin, normaliser, until)
            if found is not None:
                return around(found), budget.spent
        return explorer, since

    def _hand_over(self, explorer: Lineage) -> Playing[Floats]:
        """DE's own scores flatter its leaders, so they and their mean meet on fresh episodes."""
        leaders = explorer.favourites(_HAND_OVER_MEMBERS)
        members = np.vstack([leaders, leaders.mean(axis=0)])
        best: Floats = leaders[0]
        if episodes := self._episodes.affordable_aside(len(members), _HAND_OVER_EPISODES):
            together = np.zeros(len(members), np.int64)
            scored = yield from self._episodes.score(
                members, explorer.normaliser, together, episodes
            )
            best = members[finite(scored.scores).argmax()]
        return best

    def _race(self, starts: list[Lineage]) -> Playing[Lineage]:
        """Successive halving: a start that settles in a local optimum loses to one that did not."""
        budget, rounds = self.budget, math.ceil(math.log2(len(starts)))
        race = self._settings.nes.race_share * (1 - budget.spent)
        for _ in range(rounds):
            for lineage in starts:
                yield from self.evolution.evolve(
                    lineage, budget.spent + race / rounds / len(starts)
                )
                if budget.spent >= 1:
                    return lineage
            starts.sort(key=lambda lineage: -lineage.validation_return)
            del starts[math.ceil(len(starts) / 2) :]
        return starts[0]
