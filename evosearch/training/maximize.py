"""The same DE and NES, on a plain function."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evosearch.config.compose import Recipe
from evosearch.core.arrays import Doubles, Floats
from evosearch.core.seeds import generator
from evosearch.errors import UserError
from evosearch.policies.normaliser import Normaliser
from evosearch.results.training import Phase
from evosearch.rollout.request import Outcome
from evosearch.settings.keys import flatten
from evosearch.settings.run import Settings
from evosearch.strategies.shaping import finite
from evosearch.training.episodes import Playing
from evosearch.training.trainer import Candidate, Lineage, Training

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
_ONE_CALL = {"de.episodes": 1, "nes.episodes": 1, "nes.starts": 1, "train.normalise": False}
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
    return _Climb(f, start, Recipe(values=_DEFAULTS | values).settings()).optimum()


class _Climb(Training):
    """A training whose episodes are calls of `f`. Its scores hold no luck, so none is repeated."""

    observation_size = 0

    def __init__(self, f: Callable[[Doubles], float], start: Floats, settings: Settings) -> None:
        super().__init__(settings.replace(_ONE_CALL), self, 1, settings.seed, None, lambda *_: None)
        self.f, self.shape = f, start.shape
        self.best, self.value = start.ravel(), -math.inf

    def optimum(self) -> Optimum:
        self.score(self.best[np.newaxis])
        training = self.run()
        with suppress(StopIteration):
            request = next(training)
            while True:
                values = self.score(request.weights)
                request = training.send(Outcome(values, np.zeros(0, np.int64), None))
        if self.value == -math.inf:
            raise UserError("f gave NaN or -inf at every point. Try another x0.")
        x = self.best.astype(np.float64).reshape(self.shape)
        return Optimum(x, self.value, self.budget.steps)

    def initial_weights(self, seed: int) -> Floats:
        return self.best

    def _generators(self, phase: Phase) -> Iterator[np.random.Generator]:
        return (generator(self.seed, number) for number in count(self.budget.generations))

    def _hand_over(self, explorer: Lineage) -> Playing[Floats]:
        yield from ()
        return self.best

    def _refine(self, starts: list[Lineage]) -> Playing[None]:
        yield from super()._refine(starts)
        self.score(starts[0].strategy.favourites(1))

    def _validate(self, weights: Floats, normaliser: Normaliser) -> Playing[None]:
        self._chosen = Candidate(weights, normaliser, self.value)
        yield from ()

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
