"""Refuses what a strategy must not hand out, before a back end would misread it."""

from typing import Any

import numpy as np

from evosearch.core.arrays import Floats
from evosearch.errors import UserError
from evosearch.settings.algorithms import Auto, PhaseSettings
from evosearch.settings.keys import plain
from evosearch.settings.run import Settings
from evosearch.strategies.base import Strategy
from evosearch.strategies.catalogue import make, phases_in_use

_REHEARSED_GENERATIONS = 3


def as_members(given: Any, start: Floats, strategy: Strategy, method: str) -> Floats:
    """What that method gave, as a matrix in the precision of `start`."""
    try:
        members = np.asarray(given, start.dtype, order="C")
        if members.shape[1:] == start.shape and len(members):
            return members
        found = "None" if given is None else f"shape {members.shape}"
    except (TypeError, ValueError):
        found = f"a {type(given).__name__} that is no matrix of numbers"
    raise UserError(
        f"{plain(type(strategy))}.{method} returned {found}. It should return an array of shape "
        f"(members, {start.size}), with a row of weights for each member."
    )


def rehearse_own_strategies(settings: Settings, weights: int) -> None:
    """Runs a few generations of each on made-up scores. The settings have no `auto` size."""
    for section in phases_in_use(settings):
        if section.target:
            first, again = (_rehearse(section, settings.l2_decay, weights) for _ in range(2))
            if first != again:
                raise UserError(
                    f"{plain(section.target)} gave different weights for the same seed and scores, "
                    "so its runs could not be resumed or reproduced. Draw random numbers only from "
                    "the `rng` that it is given, and keep its state on `self`."
                )


def _rehearse(section: PhaseSettings, l2_decay: float | Auto, weights: int) -> int:
    """Gives a hash of all that the strategy handed out."""
    rng, name, seen = np.random.default_rng(0), plain(section.target), []
    start = rng.standard_normal(weights, np.float32)
    strategy = make(section, l2_decay, start, rng)
    for generation in range(_REHEARSED_GENERATIONS):
        members = as_members(strategy.ask(rng), start, strategy, "ask")
        groups = np.asarray(strategy.groups(len(members)))
        if groups.shape != (len(members),) or groups.dtype.kind != "i" or groups.min() < 0:
            raise UserError(f"{name}.groups should return an integer from 0 up for each member.")
        scores = strategy.comparable(rng.standard_normal(len(members)))
        strategy.tell(scores, generation / _REHEARSED_GENERATIONS)
        favourites = as_members(strategy.favourites(1), start, strategy, "favourites")
        if not (np.isfinite(members).all() and np.isfinite(favourites).all()):
            raise UserError(f"{name} gave NaN or infinite weights after ordinary scores.")
        seen.append(hash((members.tobytes(), favourites.tobytes())))
    return hash(tuple(seen))
