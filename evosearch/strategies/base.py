"""The contract that every strategy keeps, whether it is built in or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.settings.base import Section
from evosearch.strategies.shaping import finite


class Strategy(ABC):
    """Proposes weights and learns from their scores, of which higher ones are better.

    It draws random numbers only from the generators that it is given. Then a training can be
    replayed, so a strategy needs no code to save its state.
    """

    class Settings(Section):
        """The keys that the strategy reads, as the fields of a pydantic model.

        A key that its section already has, such as `sigma`, is declared without a default.
        """

    names: ClassVar[tuple[str, ...]] = ()
    """The values of `de.name` or `nes.name` that choose a built-in strategy."""
    noiseless_rate: ClassVar[float | None] = None
    """The `learning_rate` for `maximize`, if a function without noise needs another."""

    def __init__(self, settings: Settings, start: Floats, rng: np.random.Generator) -> None:
        """`start` is its own copy of the first weights: float32, or float64 under `maximize`."""
        self.settings = settings

    @classmethod
    def keys_in_use(cls, values: Mapping[str, Any]) -> set[str]:
        """The keys that have an effect when its section has these values."""
        return set(cls.Settings.model_fields)

    @abstractmethod
    def ask(self, rng: np.random.Generator) -> Floats:
        """The members to score next, as (members, weights). It may be asked again, untold."""

    @abstractmethod
    def tell(self, scores: Doubles, progress: float) -> None:
        """Learn from `comparable` scores of the last members. `progress` runs from 0 to 1."""

    @abstractmethod
    def favourites(self, count: int) -> Floats:
        """At most `count` solutions, as (members, weights), the most promising first."""

    def spread_out(self, factor: float) -> None:  # noqa: B027 (a strategy need not)
        """Comes in place of `tell` when all scores were equal: sample that much more widely."""

    def groups(self, members: int) -> Integers:
        """Members of one group are compared directly, so they play the same episodes."""
        return np.zeros(members, np.int64)

    def comparable(self, scores: Doubles) -> Doubles:
        """Finite scores in the same order, with NaN last."""
        return finite(scores)
