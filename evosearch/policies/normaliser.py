"""Observation statistics, and the affine map that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evosearch.core.arrays import Doubles, Floats

_ROUNDING = 1e-9  # A variance below this share of the mean's square is taken for rounding.
_TINY = 1e-24
_OUTGROWN = 10  # An input that spreads over this many of its first deviations was mismeasured.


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

    @property
    def mean(self) -> Doubles:
        return self.total / self.count

    @property
    def variance(self) -> Doubles:
        return np.maximum(self.squares / self.count - self.mean**2, 0)

    @property
    def flags(self) -> NDArray[np.bool_]:
        """The inputs that have only been 0 or 1, whatever type their space declares."""
        return np.equal(self.total, self.squares)

    def normaliser(self, *, keep_flags: bool = False) -> "Normaliser":
        """To mean 0 and deviation 1. An input that has not varied yet is not magnified."""
        mean, variance = self.mean, self.variance
        rounding = _ROUNDING * mean**2 + _TINY
        scale = 1 / np.sqrt(np.where(variance > rounding, variance, np.maximum(rounding, 1)))
        if keep_flags:
            mean[self.flags], scale[self.flags] = 0, 1
        return Normaliser(mean.astype(np.float32), scale.astype(np.float32))


@dataclass(frozen=True)
class Normaliser:
    """A network sees `(flattened observation - mean) * scale`."""

    mean: Floats
    scale: Floats

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size, np.float32), np.ones(size, np.float32))

    def widened(self, first: Moments, latest: Moments) -> "Normaliser":
        """With a smaller scale for each input that is now far wider than it was at first.

        Noise around a constant looks like a signal of tiny scale until the real signal arrives.
        """
        spread = np.sqrt(latest.variance + (latest.mean - first.mean) ** 2)
        outgrown = (spread * first.normaliser().scale > _OUTGROWN) & ~latest.flags
        scale = self.scale / np.where(outgrown, np.maximum(spread * self.scale, 1), 1)
        return Normaliser(self.mean, scale.astype(np.float32))
