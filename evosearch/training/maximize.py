"""The same DE and NES, on a plain function."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evosearch.config.compose import Recipe
from evosearch.config.overrides import PHASES
from evosearch.core.arrays import Doubles
from evosearch.core.seeds import derive, generator
from evosearch.errors import UserError
from evosearch.policies.imports import import_path_restored
from evosearch.rollout.request import Outcome
from evosearch.settings.algorithms import TrainSettings
from evosearch.settings.keys import flatten
from evosearch.settings.run import Settings
from evosearch.strategies.catalogue import class_of
from evosearch.training.scaling import stride, survey
from evosearch.training.sizes import AUTO
from evosearch.training.trainer import Training

# A function has no episodes to be lucky in, and its optimum need not lie near zero.
_DEFAULTS = {
    "budget.steps": 20_000,
    "budget.strict": False,  # `_Objective` counts the calls, and `_climb` restarts.
    "restarts": False,
    "switchover": 0.8,
    "l2_decay": 0.0,
    "de.rescore": False,
    "de.mutation_factor": (0.5, 1.0),
    "de.crossover_probability": 0.7,
    "de.population_size": 40,
    "de.sigma": 2.0,
    "nes.sigma": 0.3,
    "nes.momentum": 0.9,
    "nes.rank_share": 1.0,
    "nes.population_size": 20,
    "nes.starts": 1,
    "nes.race_share": 0.5,
    "nes.final_sigma_share": 0.001,
    "nes.final_rate_share": 0.0,
    "train.normalise": False,
    "validation.episodes": 1,
}
_SECTIONS = ("de", "nes", "l2_decay", "switchover", "budget", "seed")
_SURVEY_SHARE = 0.25  # of the calls that are left
_CONVERGED = 1e-13  # The members' values differ by less than this share of the best.


@dataclass(frozen=True)
class Optimum:
    """The best point that was evaluated."""

    x: Doubles
    value: float
    evaluations: int


@import_path_restored()
def maximize(f: Callable[[Doubles], float], x0: ArrayLike, **settings: Any) -> Optimum:
    """Searches from `x0`, in float64 and at any scale. `f` is given arrays of `x0`'s shape.

    `settings` are the config's `de`, `nes`, `l2_decay`, `switchover`, `seed` and `budget`, whose
    steps are calls of `f`: `maximize(f, x0, de={"name": "shade"}, budget={"steps": 5000})`.
    """
    if not callable(f):
        raise UserError("maximize takes the function first, then x0.")
    try:
        start = np.array(x0, np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"x0 should be an array of numbers: {error}") from None
    if not start.size or not np.isfinite(start).all():
        raise UserError("x0 should hold at least one number, and only finite ones.")
    # Only empty sections, such as `de={}`, are still mappings once flattened.
    values = {k: v for k, v in flatten(settings).items() if not isinstance(v, Mapping)}
    if unknown := [key for key in values if key.partition(".")[0] not in _SECTIONS]:
        raise UserError(f"maximize has no setting {unknown[0]}. It takes {', '.join(_SECTIONS)}.")
    for group in PHASES:
        if callable(values.get(group)):
            values[f"{group}._target_"] = values.pop(group)
        if f"{group}.name" in values:
            values[group] = values.pop(f"{group}.name")
    values = {k: v for k, v in values.items() if k not in AUTO or v != "auto"}  # Ours will do.
    chosen = _in_calls(Recipe(values=_DEFAULTS | values).settings())
    if (rate := class_of(chosen.nes).noiseless_rate) and "nes.learning_rate" not in values:
        chosen = chosen.replace({"nes.learning_rate": rate})
    objective = _Objective(f, start, chosen.budget.steps)
    with suppress(_Finished):
        objective(objective.best)
        units = np.ones(start.size)
        for attempt in count():
            units = _climb(objective, units, chosen, derive(chosen.seed, attempt))
    if objective.value == -math.inf:
        raise UserError("f gave NaN or -inf at every point. Try another x0.")
    return Optimum(objective.best.reshape(start.shape), objective.value, objective.calls)


class _Finished(Exception):
    """The budget is spent, or nothing can beat the best value."""


class _Objective:
    """`f` on flat points. It counts the calls, keeps the best, and gives -inf for NaN."""

    def __init__(self, f: Callable[[Doubles], float], start: Doubles, limit: int) -> None:
        self._f, self._shape, self.limit = f, start.shape, limit
        self.best, self.value, self.calls = start.ravel(), -math.inf, 0

    def __call__(self, point: Doubles) -> float:
        if self.calls == self.limit or self.value == math.inf:
            raise _Finished
        self.calls += 1
        try:
            given = self._f(point.reshape(self._shape).copy())
        except OverflowError:  # A line search may go further than `math.exp` can.
            return -math.inf
        try:
            value = float(given.item() if isinstance(given, np.ndarray) else given)
        except (TypeError, ValueError):
            raise UserError(f"f should return one number, not {given!r}.") from None
        if value > self.value:
            self.best, self.value = point, value
        return -math.inf if math.isnan(value) else value


@dataclass
class _Point:
    """Stands in for a network. The strategies keep the precision of its weights."""

    weights: Any
    observation_size: int = 0

    def initial_weights(self, seed: int, train: TrainSettings) -> Any:
        return self.weights

    def units(self, train: TrainSettings) -> None:
        return None


def _in_calls(settings: Settings) -> Settings:
    """A budget of generations stands for the calls that they would make, and one for x0."""
    generations, share = settings.budget.generations, settings.switchover
    if not generations:
        return settings
    de = share * int(settings.de.population_size) * (2 if settings.de.rescore else 1)
    both = de + (1 - share) * int(settings.nes.population_size)
    calls = {"budget.steps": 1 + round(generations * both), "budget.generations": None}
    return settings.replace(calls | {"switchover": de / both})


def _climb(f: _Objective, units: Doubles, settings: Settings, seed: int) -> Doubles:
    """Trains from the best point so far, on an env whose one step is a call of `f`.

    It ends early when the members have converged, or when the way that they are going leads far
    beyond their reach. Then it returns the units in which to start again.
    """
    sigma, first_call = settings.de.sigma, f.calls
    steps = sigma * units * generator(seed, "survey").uniform(0.7, 1.4, units.size)
    last_call = first_call + _SURVEY_SHARE * (f.limit - first_call)
    centre, factors = survey(f, f.best, f.value, steps, lambda: f.calls < last_call)
    units = units * factors

    rest = settings.replace({"budget.steps": max(f.limit - f.calls, 1)})
    training = Training(rest, _Point(centre / units), 1, seed, None, lambda *_: None).run()
    request, earlier = next(training), centre
    while True:
        values = np.array([f(point) for point in request.weights * units])
        if len(values) > 1 and f.value - np.median(values) <= _CONVERGED * abs(f.value):
            return np.ones(units.size)
        if len(values) == 1 and (way := f.best - earlier).any():
            earlier = f.best
            stride(f, f.best, f.value, way)
            if (reach := float(np.abs((f.best - earlier) / units).max()) / sigma) > 1:
                return units * reach
        calls = np.diff(request.members, prepend=-1)  # one for each member, however many episodes
        request = training.send(Outcome(values[request.members], calls, None))
