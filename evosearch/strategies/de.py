"""Differential Evolution (Storn and Price, 1997) with binomial crossover, under SciPy's names."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.strategies.base import Strategy

Mutation = Callable[[Floats, Floats, Callable[[int], Floats], float], Floats]

# (parents, best, r, F) -> mutants, where r(k) is each parent's k-th distinct random other member.
MUTATIONS: dict[str, Mutation] = {
    "best1bin": lambda x, best, r, f: best + f * (r(0) - r(1)),
    "rand1bin": lambda x, best, r, f: r(0) + f * (r(1) - r(2)),
    "best2bin": lambda x, best, r, f: best + f * (r(0) + r(1) - r(2) - r(3)),
    "rand2bin": lambda x, best, r, f: r(0) + f * (r(1) + r(2) - r(3) - r(4)),
    "currenttobest1bin": lambda x, best, r, f: x + f * (best - x + r(0) - r(1)),
    "randtobest1bin": lambda x, best, r, f: r(0) + f * (best - r(0) + r(1) - r(2)),
}
_MOST_OTHERS = 5
_EXTREME = 1e300  # Differences of scores this large can still be summed.


def auto_crossover_probability(weights: int) -> float:
    c = math.exp(-0.5)
    return c / (math.sqrt(2 * math.pi) * math.log(weights) + c)


def distinct_others(rng: np.random.Generator, members: int, count: int) -> Integers:
    """(count, members) indices: column i holds distinct members, none of them i."""
    left = members - 1 - np.arange(count)[:, np.newaxis]
    picks = np.vstack([np.arange(members), rng.integers(left, size=(count, members))])
    # Each is a place among the members that the rows above it leave, as in a Lehmer code.
    for row in reversed(range(count)):
        picks[row + 1 :] += picks[row + 1 :] >= picks[row]
    return picks[1:]


class Differential(Strategy):
    """Crossover and selection, with any mutation.

    With `rescore`, parents are scored again beside their children, so luck does not last.
    """

    class Settings(Strategy.Settings):
        population_size: int
        sigma: float
        rescore: bool
        l2_decay: float

    settings: Settings
    children: Floats | None = None

    def __init__(self, settings: Settings, start: Floats, rng: np.random.Generator) -> None:
        noise = rng.standard_normal((settings.population_size, start.size), np.float32)
        noise[0] = 0  # The start is a member, so a good one is never lost.
        self.settings = settings
        self.population: Floats = start + settings.sigma * noise
        self.scores: Doubles = np.empty(0)

    def ask(self, rng: np.random.Generator) -> Floats:
        if not self.scores.size:
            return self.population
        members, size = self.population.shape
        mutants, probability = self.mutate(rng)
        crossed = rng.random((members, size), np.float32) < probability
        crossed[np.arange(members), rng.integers(size, size=members)] = True
        self.children = np.where(crossed, mutants * (1 - self.settings.l2_decay), self.population)
        if self.settings.rescore:
            return np.concatenate([self.population, self.children])
        return self.children

    def tell(self, scores: Doubles, progress: float) -> None:
        members = len(self.population)
        if self.children is None or self.settings.rescore:
            self.scores = scores[:members]
        if self.children is not None:
            self.select(self.children, scores[-members:])

    def spread_out(self, factor: float) -> None:
        """Children would win these ties, and their decay would shrink the population."""
        best = self.population[self.scores.argmax()]
        self.population = best + factor * (self.population - best)

    def comparable(self, scores: Doubles) -> Doubles:
        """A child may meet a score from an earlier generation, so NaN needs a fixed place."""
        return np.minimum(np.fmax(scores, -_EXTREME), _EXTREME)

    def favourites(self, count: int) -> Floats:
        return self.population[np.argsort(-self.scores, kind="stable")[:count]]

    @abstractmethod
    def mutate(self, rng: np.random.Generator) -> tuple[Floats, float | Doubles]:
        """The mutants, and the probability that a child takes a weight from its mutant."""

    def select(self, children: Floats, scores: Doubles) -> None:
        replaced = scores >= self.scores
        self.population = np.where(replaced[:, np.newaxis], children, self.population)
        self.scores = np.maximum(scores, self.scores)


class DE(Differential):
    class Settings(Differential.Settings):
        name: str
        mutation_factor: float | tuple[float, float]
        crossover_probability: float | Literal["auto"]

    settings: Settings
    names = tuple(MUTATIONS)

    def mutate(self, rng: np.random.Generator) -> tuple[Floats, float | Doubles]:
        parents = self.population
        factor, probability = self.settings.mutation_factor, self.settings.crossover_probability
        others = distinct_others(rng, len(parents), _MOST_OTHERS)
        mutants = MUTATIONS[self.settings.name](
            parents,
            parents[self.scores.argmax()],
            lambda k: parents[others[k]],
            rng.uniform(*factor) if isinstance(factor, tuple) else factor,
        )
        if probability == "auto":
            return mutants, auto_crossover_probability(parents.shape[1])
        return mutants, probability
