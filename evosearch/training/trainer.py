"""One training: warm-up, DE, the hand-over and NES, choosing its policy on validation."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from evosearch.arrays import Doubles, Floats, Integers
from evosearch.policies.network import Network
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.results import Phase, Point
from evosearch.rollout.request import Outcome, Request
from evosearch.seeds import EpisodeSet, episode_seeds, generator
from evosearch.settings.run import Settings
from evosearch.strategies.base import Strategy
from evosearch.strategies.catalogue import make_explorer, make_refiner
from evosearch.strategies.shaping import finite

T = TypeVar("T")
Playing = Generator[Request, Outcome, T]
"""Work that hands out rollout requests, is sent their outcomes, and returns a T."""

_WARM_UP_EPISODES = 16
_FINALISTS = 4
_RACE_EPISODES = 8
_VALIDATION_SHARE = 0.05
_MOST_VALIDATIONS = 40


@dataclass(frozen=True)
class Candidate:
    weights: Floats
    normaliser: Normaliser
    validation_return: float


class Training:
    chosen: Candidate | None = None

    def __init__(
        self,
        settings: Settings,
        network: Network,
        max_steps: int,
        seed: int,
        start: tuple[Floats, Normaliser] | None,
        on_generation: Callable[[Point, float], None],
    ) -> None:
        self.settings = settings
        self.network = network
        self.max_steps = max_steps
        self.seed = seed
        self.on_generation = on_generation
        self.weights, self.normaliser = start or (
            network.initial_weights(seed),
            Normaliser.identity(network.observation_size),
        )
        self.normalise = settings.train.normalise and start is None
        self.moments: Moments | None = None
        self.curve: list[Point] = []
        self.steps = 0
        self.generation = 0
        self.validation_steps = 0
        self.validated_at = 0.0

    @property
    def spent(self) -> float:
        budget = self.settings.budget
        if budget.generations:
            return self.generation / budget.generations
        return self.steps / budget.steps

    def run(self) -> Playing[Candidate]:
        settings = self.settings
        if self.normalise:
            yield from self.warm_up()
        centre = self.weights
        if settings.switchover > 0:
            de = settings.de
            explorer = make_explorer(
                de, self.scatter(de.population_size, de.sigma), settings.l2_decay
            )
            yield from self.evolve(explorer, "de", de.episodes, settings.switchover)
            if settings.switchover < 1:
                centre = yield from self.hand_over(explorer)
        if settings.switchover < 1:
            refiner = make_refiner(settings.nes, centre, settings.l2_decay)
            yield from self.evolve(refiner, "nes", settings.nes.episodes, 1)
        assert self.chosen
        return self.chosen

    def scatter(self, count: int, sigma: float) -> Floats:
        noise = generator(self.seed, "scatter").standard_normal(
            (count, len(self.weights)), np.float32
        )
        noise[0] = 0
        return self.weights + sigma * noise

    def warm_up(self) -> Playing[None]:
        members = self.scatter(_WARM_UP_EPISODES, self.settings.de.sigma)
        yield from self.score(members, np.arange(len(members)), 1, "warm-up", measure=True)
        assert self.moments
        self.normaliser = self.moments.normaliser()

    def evolve(
        self, strategy: Strategy, phase: Phase, episodes: int, until: float
    ) -> Playing[None]:
        since, done = self.spent, False
        while not done:
            members = strategy.ask(generator(self.seed, phase, self.generation))
            measure = self.normalise and self.generation % 4 == 0
            scores = yield from self.score(
                members, strategy.groups(len(members)), episodes, phase, measure
            )
            self.generation += 1
            done = self.spent >= until
            strategy.tell(scores, 1 if done else (self.spent - since) / (until - since))
            if measure and phase == "nes":
                self.normaliser = self.moments.normaliser()
            validation = None
            if done or self.validation_is_due():
                validation = yield from self.validate(strategy.favourites(1))
            point = Point(
                self.generation,
                self.steps,
                phase,
                float(scores.max()),
                float(scores.mean()),
                validation,
            )
            self.curve.append(point)
            self.on_generation(point, min(self.spent, 1))

    def hand_over(self, explorer: Strategy) -> Playing[Floats]:
        top = explorer.favourites(_FINALISTS)
        members = np.vstack([top, top.mean(axis=0)])
        scores = yield from self.score(
            members, np.zeros(len(members), np.int64), _RACE_EPISODES, "race"
        )
        return members[scores.argmax()]

    def validation_is_due(self) -> bool:
        return (
            self.validation_steps <= _VALIDATION_SHARE * self.steps
            and self.spent >= self.validated_at + 1 / _MOST_VALIDATIONS
        )

    def validate(self, member: Floats) -> Playing[float]:
        seeds = episode_seeds(self.seed, EpisodeSet.VALIDATION, self.settings.validation.episodes)
        outcome = yield Request(
            member, np.zeros_like(seeds), seeds, self.normaliser, self.max_steps
        )
        steps = int(outcome.lengths.sum())
        self.steps += steps
        self.validation_steps += steps
        self.validated_at = self.spent
        score = float(outcome.returns.mean())
        if self.chosen is None or score >= self.chosen.validation_return:
            self.chosen = Candidate(member[0], self.normaliser, score)
        return score

    def limit(self) -> int:
        return min(self.max_steps, self.settings.train.max_episode_steps or self.max_steps)

    def score(
        self, members: Floats, groups: Integers, episodes: int, purpose: str, measure: bool = False
    ) -> Playing[Doubles]:
        count = (groups.max() + 1) * episodes
        seeds = episode_seeds(self.seed, EpisodeSet.TRAIN, count, purpose, self.generation)
        outcome = yield Request(
            members,
            np.repeat(np.arange(len(members)), episodes),
            seeds.reshape(-1, episodes)[groups].ravel(),
            self.normaliser,
            self.limit(),
            measure,
        )
        self.last = outcome
        self.steps += int(outcome.lengths.sum())
        if outcome.moments:
            self.moments = self.moments + outcome.moments if self.moments else outcome.moments
        return finite(outcome.returns.reshape(-1, episodes).mean(axis=1))
