"""One training: warm-up, DE, the hand-over, a race of NES starts, and NES to the end."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from evosearch.core.arrays import Floats
from evosearch.core.seeds import derive, generator
from evosearch.errors import UserError
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.results.training import Phase, Point
from evosearch.settings.run import Settings
from evosearch.settings.stock import stock_task
from evosearch.strategies.base import Strategy
from evosearch.strategies.catalogue import make_explorer, make_refiner, scatter
from evosearch.strategies.shaping import finite
from evosearch.training.episodes import Episodes, Playing

_WARM_UP_EPISODES = 16
_WARM_UP_SIGMA = 0.5
_HAND_OVER_MEMBERS = 4
_HAND_OVER_EPISODES = 8
_RACE_SHARE = 0.5  # of NES's budget
_MEASURE_EVERY = 4  # generations


class Evolvable(Protocol):
    """All that a training needs to know of a network."""

    observation_size: int

    def initial_weights(self, seed: int) -> Floats: ...


@dataclass(frozen=True)
class Candidate:
    weights: Floats
    normaliser: Normaliser
    validation_return: float


@dataclass
class Lineage:
    """A strategy and the normaliser that its weights evolve under."""

    strategy: Strategy
    normaliser: Normaliser
    moments: Moments | None = None
    """What the normaliser was estimated from. Without them it never changes."""
    validation_return: float = -math.inf


class Training:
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
        self.seed = seed
        self.curve: list[Point] = []
        self._settings = settings
        self._network = network
        self._start = start
        self._on_generation = on_generation
        self._episodes = Episodes(settings, max_steps, seed, max_validation_steps)
        self.budget = self._episodes.budget
        self._chosen: Candidate | None = None
        self._keeps_flags = settings.policy.name == "module"  # It may use them as masks.

    def run(self) -> Playing[Candidate]:
        """Returns the policy with the best validation return."""
        settings = self._settings
        normaliser, moments = yield from self._warm_up()
        if self._start:  # It is a candidate too, so a warm start never ends below where it began.
            yield from self._validate(*self._start)

        centres = []
        if settings.switchover > 0:
            population = scatter(self._origin(0), settings.de, generator(self.seed, "scatter"))
            strategy = make_explorer(settings.de, population, settings.l2_decay)
            # Stock tasks learn no better when DE's inputs are watched, so they skip the cost.
            explorer = Lineage(strategy, normaliser, None if stock_task(settings) else moments)
            yield from self._evolve(explorer, "de", settings.switchover)
            normaliser = explorer.normaliser
            if settings.switchover < 1:
                centres.append((yield from self._hand_over(explorer)))

        if settings.switchover < 1:
            centres += map(self._origin, range(settings.nes.starts - len(centres)))
            refiners = (make_refiner(settings.nes, centre, settings.l2_decay) for centre in centres)
            yield from self._refine([Lineage(refiner, normaliser, moments) for refiner in refiners])

        if self._chosen is None:
            raise UserError(
                f"No policy had a finite return on {settings.env.name}: "
                "check the env for NaN or infinite rewards."
            )
        return self._chosen

    def _origin(self, index: int) -> Floats:
        if self._start:
            return self._start[0]
        return self._network.initial_weights(derive(self.seed, "start", index))

    def _warm_up(self) -> Playing[tuple[Normaliser, Moments | None]]:
        """First statistics, from random policies. A warm start keeps its own."""
        if self._start:
            return self._start[1], None
        raw = Normaliser.identity(self._network.observation_size)
        if not self._settings.train.normalise:
            return raw, None
        origin, rng = self._origin(0), generator(self.seed, "warm-up")
        noise = rng.standard_normal((_WARM_UP_EPISODES, origin.size), np.float32)
        members = origin + _WARM_UP_SIGMA * noise
        groups = np.arange(len(members))
        _, moments = yield from self._episodes.score(members, raw, groups, 1, measure=True)
        if moments is None:
            return raw, Moments.empty(len(raw.mean))
        return moments.normaliser(keep_flags=self._keeps_flags), moments

    def _hand_over(self, explorer: Lineage) -> Playing[Floats]:
        """DE's own scores flatter its leaders, so they and their mean meet on fresh episodes."""
        leaders = explorer.strategy.favourites(_HAND_OVER_MEMBERS)
        members = np.vstack([leaders, leaders.mean(axis=0)])
        together = np.zeros(len(members), np.int64)
        scores, _ = yield from self._episodes.score(
            members, explorer.normaliser, together, _HAND_OVER_EPISODES
        )
        best: Floats = members[finite(scores).argmax()]
        return best

    def _refine(self, starts: list[Lineage]) -> Playing[None]:
        """Successive halving: a start that settles in a local optimum loses to one that did not."""
        rounds = math.ceil(math.log2(len(starts)))
        race = _RACE_SHARE * (1 - self.budget.spent)
        for _ in range(rounds):
            for lineage in starts:
                until = self.budget.spent + race / rounds / len(starts)
                yield from self._evolve(lineage, "nes", until, anneal=False)
                if self.budget.spent >= 1:
                    return
            starts.sort(key=lambda lineage: -lineage.validation_return)
            del starts[math.ceil(len(starts) / 2) :]
        yield from self._evolve(starts[0], "nes", 1)

    def _evolve(
        self, lineage: Lineage, phase: Phase, until: float, *, anneal: bool = True
    ) -> Playing[None]:
        """Whole generations, at least one, until that share of the budget is spent."""
        strategy, budget = lineage.strategy, self.budget
        episodes = (self._settings.de if phase == "de" else self._settings.nes).episodes
        rng = generator(self.seed, phase, budget.generations)
        since, progress = budget.spent, 0.0
        while progress < 1:
            members = strategy.ask(rng)
            measure = lineage.moments is not None and budget.generations % _MEASURE_EVERY == 0
            scores, moments = yield from self._episodes.score(
                members,
                lineage.normaliser,
                strategy.groups(len(members)),
                episodes,
                measure=measure,
            )
            budget.generations += 1
            annealing = budget.progress(since, until) if anneal else 0
            strategy.tell(strategy.comparable(scores), annealing)
            self._renormalise(lineage, phase, moments)

            validation = None
            if budget.spent >= until or self._episodes.validation_is_due():
                (favourite,) = strategy.favourites(1)
                validation = yield from self._validate(favourite, lineage.normaliser)
                lineage.validation_return = -math.inf if validation is None else validation
            progress = budget.progress(since, until)
            scores = finite(scores)
            best, mean = float(scores.max()), float(scores.sum()) / len(scores)
            self.curve.append(
                Point(budget.generations, budget.steps, phase, best, mean, validation)
            )
            self._on_generation(self.curve[-1], min(budget.spent, 1))

    def _renormalise(self, lineage: Lineage, phase: Phase, seen: Moments | None) -> None:
        if not (lineage.moments and seen):
            return
        if phase == "nes":
            lineage.moments += seen
            lineage.normaliser = lineage.moments.normaliser(keep_flags=self._keeps_flags)
        elif lineage.moments.count:  # Moving statistics would change what every member does.
            lineage.normaliser = lineage.normaliser.widened(lineage.moments, seen)

    def _validate(self, weights: Floats, normaliser: Normaliser) -> Playing[float | None]:
        score = yield from self._episodes.validate(weights, normaliser)
        if not math.isfinite(score):
            return None
        # A tie goes to the later policy, which has had longer to become robust.
        is_best = self._chosen is None or score >= self._chosen.validation_return
        if is_best or self._settings.validation.keep == "last":
            self._chosen = Candidate(weights, normaliser, score)
        return score
