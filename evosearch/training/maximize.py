"""The same DE and NES, on a plain function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evosearch.config.compose import Recipe
from evosearch.core.arrays import Doubles, Floats
from evosearch.core.seeds import generator
from evosearch.errors import UserError
from evosearch.settings.keys import flatten
from evosearch.settings.run import Settings
from evosearch.strategies.base import Strategy
from evosearch.strategies.catalogue import make_explorer, make_refiner, scatter
from evosearch.strategies.shaping import finite
from evosearch.training.budget import BudgetTracker

# A function has no episodes to be lucky in, and its optimum need not lie near zero.
_DEFAULTS = {
    "budget.steps": 20_000,
    "switchover": 0.8,
    "l2_decay": 0.0,
    "de.rescore": False,
    "de.mutation_factor": (0.5, 1.0),
    "de.crossover_probability": 0.7,
    "de.population_size": 40,
    "de.sigma": 2.0,
    "nes.population_size": 20,
    "nes.final_sigma_share": 0.001,
    "nes.final_rate_share": 0.0,
}
_SECTIONS = ("de", "nes", "l2_decay", "switchover", "budget", "seed")


@dataclass(frozen=True)
class Optimum:
    """The best point that was evaluated."""

    x: Doubles
    value: float
    evaluations: int


def maximize(f: Callable[[Doubles], float], x0: ArrayLike, **settings: Any) -> Optimum:
    """Searches around `x0`, in float32. `f` is given arrays of `x0`'s shape.

    `settings` are the config's `de`, `nes`, `l2_decay`, `switchover`, `seed` and `budget`, whose
    steps are calls of `f`: `maximize(f, x0, de={"name": "shade"}, budget={"steps": 5000})`.
    """
    if not callable(f):
        raise UserError("maximize takes the function first, then x0.")
    try:
        start = np.asarray(x0, np.float32)
    except (TypeError, ValueError) as error:
        raise UserError(f"x0 should be an array of numbers: {error}") from None
    if not start.size or not np.isfinite(start).all():
        raise UserError("x0 should hold at least one number, and only finite ones.")
    # Only empty sections, such as `de={}`, are still mappings once flattened.
    values = {k: v for k, v in flatten(settings).items() if not isinstance(v, Mapping)}
    if unknown := [key for key in values if key.partition(".")[0] not in _SECTIONS]:
        raise UserError(f"maximize has no setting {unknown[0]}. It takes {', '.join(_SECTIONS)}.")
    for group in ("de", "nes"):
        if f"{group}.name" in values:
            values[group] = values.pop(f"{group}.name")
    return _Climb(f, start, Recipe(values=_DEFAULTS | values).settings()).run()


class _Climb:
    def __init__(self, f: Callable[[Doubles], float], start: Floats, settings: Settings) -> None:
        self.f = f
        self.shape = start.shape
        self.settings = settings
        self.best, self.value = start.ravel(), -math.inf
        self.budget = BudgetTracker(settings.budget)

    def run(self) -> Optimum:
        settings = self.settings
        self.score(self.best[np.newaxis])
        if settings.switchover > 0:
            population = scatter(self.best, settings.de, generator(settings.seed, "scatter"))
            explorer = make_explorer(settings.de, population, settings.l2_decay)
            self.evolve(explorer, settings.switchover)
        if settings.switchover < 1:
            refiner = make_refiner(settings.nes, self.best, settings.l2_decay)
            self.evolve(refiner, 1)
            self.score(refiner.favourites(1))
        if self.value == -math.inf:
            raise UserError("f gave NaN or -inf at every point. Try another x0.")
        return Optimum(
            self.best.astype(np.float64).reshape(self.shape), self.value, self.budget.steps
        )

    def evolve(self, strategy: Strategy, until: float) -> None:
        since, progress = self.budget.spent, 0.0
        while progress < 1:
            members = strategy.ask(generator(self.settings.seed, self.budget.generations))
            scores = self.score(members)
            self.budget.generations += 1
            progress = self.budget.progress(since, until)
            strategy.tell(strategy.comparable(scores), progress)

    def score(self, members: Floats) -> Doubles:
        points = members.astype(np.float64).reshape(-1, *self.shape)
        values = np.array([self.call(point) for point in points])
        self.budget.steps += len(values)
        if values[top := finite(values).argmax()] > self.value:
            self.best, self.value = members[top], float(values[top])
        return values

    def call(self, point: Doubles) -> float:
        value = self.f(point)
        try:
            return float(value.item() if isinstance(value, np.ndarray) else value)
        except (TypeError, ValueError):
            raise UserError(f"f should return one number, not {value!r}.") from None
