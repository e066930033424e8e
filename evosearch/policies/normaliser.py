"""Observation statistics, and the affine map that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evosearch.arrays import Doubles, Floats


@dataclass(frozen=True)
class Moments:
    """Sums over flattened raw observations."""

    count: float
    total: Doubles
    squares: Doubles

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )


@dataclass(frozen=True)
class Normaliser:
    """A network sees `(flattened observation - mean) * scale`."""

    mean: Floats
    scale: Floats

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size, np.float32), np.ones(size, np.float32))
