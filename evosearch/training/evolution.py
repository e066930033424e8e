"""Generations, whichever lineage they belong to: their curve, and the best policy among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evosearch.core.arrays import Doubles, Floats, highest, lowest
from evosearch.core.seeds import generator
from evosearch.policies.normaliser import Normaliser
from evosearch.results.training import Phase, Point
from evosearch.rollout.request import Playing
from evosearch.settings.run import Settings
from evosearch.strategies.scout import Scout
from evosearch.strategies.shaping import finite
from evosearch.training.episodes import Episodes
from evosearch.training.lineage import Lineage

_MEASURE_EVERY = 4  # generations


@dataclass(frozen=True)
class Candidate:
    weights: Floats
    normaliser: Normaliser
    validation_return: float
    validation_metrics: dict[str, float]


class Evolution:
    def __init__(
        self,
        settings: Settings,
        episodes: Episodes,
        seed: int,
        on_generation: Callable[[Point, float], None],
    ) -> None:
        self.curve: list[Point] = []
        self.chosen: Candidate | None = None
        self._settings, self._episodes, self._seed = settings, episodes, seed
        self._budget = episodes.budget
        self._on_generation = on_generation
        self._scores_seen: set[float] = set()

    @property
    def is_flat(self) -> bool:
        return len(self._scores_seen) == 1

    def evolve(
        self,
        lineage: Lineage,
        until: float,
        *,
        anneal_from: float | None = None,
        gives_up: Callable[[Lineage], bool] = lambda _: False,
    ) -> Playing[None]:
        """Whole generations until that share of the budget is spent: at least one, if it fits."""
        budget = self._budget
        rng = generator(self._seed, lineage.phase, budget.generations)
        while (
            scores := (yield from self._generation(lineage, rng, until, anneal_from))
        ) is not None:
            validation = None
            if budget.spent >= until or gives_up(lineage) or self._episodes.validation_is_due():
                validation = yield from self._validate_favourite(lineage)
            self._record(lineage.phase, scores, validation)
            if budget.spent >= until or gives_up(lineage):
                return
        if lineage.generations and self.curve[-1].validation_return is None:
            validation = yield from self._validate_favourite(lineage)
            self.curve[-1] = replace(
                self.curve[-1], steps=budget.steps, validation_return=validation
            )

    def scout(
        self, origin: Callable[[int], Floats], normaliser: Normaliser, until: float
    ) -> Playing[Floats | None]:
        """The first member that beats the others of its generation."""
        budget, count = self._budget, int(self._settings.de.population_size)
        scout, together = Scout(count, self._settings.de.sigma), np.zeros(count, np.int64)
        rng, usual = generator(self._seed, "scout", budget.generations), math.nan
        while budget.spent < until and self._episodes.can_afford(count):
            members = scout.ask(rng, origin(budget.generations))
            cut_at = scout.patience
            scored = yield from self._episodes.score(
                members, normaliser, together, 1, cut_at=cut_at
            )
            if scored.played < count:
                break
            budget.generations += 1
            # An episode that was cut may lack a reward that every episode gets at its end.
            scores = finite(np.where(scored.lengths == cut_at, usual, scored.scores))
            usual = scores[0]
            if scores.min() < scores.max():
                found: Floats = members[scores.argmax()]
                self._record("de", scores, (yield from self.validate(found, normaliser)))
                return found
            self._record("de", scores, None)
            scout.tell(members, scored.lengths)
        return None

    def validate(self, member: Floats, normaliser: Normaliser) -> Playing[float | None]:
        return self.consider(self._episodes.weights(member), normaliser)

    def consider(self, weights: Floats, normaliser: Normaliser) -> Playing[float | None]:
        """Validates a policy, and keeps it if it is the best."""
        score = yield from self._episodes.validate(weights, normaliser)
        if not math.isfinite(score):
            return None
        # A tie goes to the later policy, which has had longer to become robust.
        is_best = self.chosen is None or score >= self.chosen.validation_return
        if is_best or self._settings.validation.keep == "last":
            self.chosen = Candidate(weights, normaliser, score, self._episodes.latest_metrics)
        return score

    def _generation(
        self, lineage: Lineage, rng: np.random.Generator, until: float, anneal_from: float | None
    ) -> Playing[Doubles | None]:
        """The members' scores, or None if the budget has no room for them."""
        settings, strategy, budget = self._settings, lineage.strategy, self._budget
        episodes = (settings.de if lineage.phase == "de" else settings.nes).episodes
        members, spent = lineage.ask(rng), budget.spent
        # A training needs one generation, even if only some of its members can play.
        is_needed = not self.curve and (lineage.phase == "nes" or settings.switchover == 1)
        if not (is_needed or self._episodes.can_afford(len(members) * episodes)):
            return None
        measure = lineage.moments is not None and budget.generations % _MEASURE_EVERY == 0
        scored = yield from self._episodes.score(
            members,
            lineage.normaliser,
            np.asarray(strategy.groups(len(members))),
            episodes,
            measure=measure,
            at_least_one=is_needed,
        )
        if scored.played < (len(members) if self.curve else 1):
            return None
        budget.generations += 1
        progress = 0 if anneal_from is None else budget.progress(anneal_from, until)
        scores = strategy.comparable(scored.scores.copy())  # It may change them in place.
        lineage.learn(scores, progress, budget.spent - spent, may_spread=settings.restarts)
        lineage.renormalise(scored.moments, keep_flags=settings.policy.uses_flags)
        return finite(scored.scores[: scored.played])

    def _validate_favourite(self, lineage: Lineage) -> Playing[float | None]:
        (favourite,) = lineage.favourites(1)
        score = yield from self.validate(favourite, lineage.normaliser)
        lineage.validated(score)
        return score

    def _record(self, phase: Phase, scores: Doubles, validation: float | None) -> None:
        budget, best, mean = self._budget, highest(scores), float(scores.sum()) / len(scores)
        if len(self._scores_seen) < 2 <= len(scores):
            self._scores_seen |= {best, lowest(scores)}
        self.curve.append(Point(budget.generations, budget.steps, phase, best, mean, validation))
        self._on_generation(self.curve[-1], min(budget.spent, 1))
