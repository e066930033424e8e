"""Observation statistics, and the affine map that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evosearch.core.arrays import Doubles, Floats

_ROUNDING = 1e-9  # the relative variance that summing a constant can leave behind
_TINY = 1e-24


@dataclass(frozen=True)
class Moments:
    """Sums over flattened raw observations."""

    count: float
    total: Doubles
    squares: Doubles

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(0, np.zeros(size), np.zeros(size))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    def normaliser(self) -> "Normaliser":
        """To mean 0 and deviation 1. An input that has not varied yet keeps its scale."""
        mean = self.total / self.count
        variance = self.squares / self.count - mean**2
        varied = variance > _ROUNDING * mean**2 + _TINY
        scale = 1 / np.sqrt(np.where(varied, variance, 1))
        return Normaliser(mean.astype(np.float32), scale.astype(np.float32))


@dataclass(frozen=True)
class Normaliser:
    """A network sees `(flattened observation - mean) * scale`."""

    mean: Floats
    scale: Floats

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size, np.float32), np.ones(size, np.float32))
