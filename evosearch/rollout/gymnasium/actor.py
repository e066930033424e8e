"""Inference for episodes that advance together, each with weights of its own."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from evosearch.core.arrays import Floats, Integers
from evosearch.policies.masks import Mask
from evosearch.policies.normaliser import Normaliser


class Act(Protocol):
    def __call__(self, observations: Floats, live: list[int], masks: Mask | None = None, /) -> Any:
        """An action for each episode that is still live, from its flat raw observation."""


class Actor(Protocol):
    def playing(self) -> AbstractContextManager[None]: ...

    def start(self, weights: Floats, members: Integers, normaliser: Normaliser) -> Act:
        """Begin episodes, of which number `i` has `weights[members[i]]`."""
