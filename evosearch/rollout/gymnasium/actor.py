"""Inference for episodes that advance together, each with weights of its own."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from evosearch.core.arrays import Floats, Integers
from evosearch.policies.normaliser import Normaliser

Act = Callable[[Floats, list[int]], Any]
"""(flat raw observations, which episodes are still live) -> an action for each"""


class Actor(Protocol):
    def playing(self) -> AbstractContextManager[None]: ...

    def start(self, weights: Floats, members: Integers, normaliser: Normaliser) -> Act:
        """Begin episodes, of which number `i` has `weights[members[i]]`."""
