"""A search space as the unit cube, in which the model measures distances."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from evosearch.core.arrays import Doubles

_Numeric = FloatDistribution | IntDistribution


class Cube:
    """A number lies between 0 and 1 on its own scale. A choice is the index of its option."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = dict(distributions)
        kinds = self.distributions.values()
        self.options = np.array(
            [len(d.choices) if isinstance(d, CategoricalDistribution) else 0 for d in kinds]
        )
        """How many options each key has; 0 for a number."""
        self.is_choice = self.options > 0

    def point(self, params: Mapping[str, Any], fallback: Doubles | None = None) -> Doubles:
        """A missing number is the fallback's, or in the middle. A missing choice is -1."""
        point = np.where(self.is_choice, -1.0, 0.5 if fallback is None else fallback)
        for axis, (key, distribution) in enumerate(self.distributions.items()):
            if key not in params:
                continue
            if isinstance(distribution, _Numeric):
                point[axis] = _position(distribution, params[key])
            else:
                point[axis] = distribution.to_internal_repr(params[key])
        return point

    def params(self, point: Doubles) -> dict[str, Any]:
        """The nearest values that the distributions can give."""
        return {
            key: _value(d, float(x)) if isinstance(d, _Numeric) else d.to_external_repr(x)
            for (key, d), x in zip(self.distributions.items(), point, strict=True)
        }

    def anywhere(self, count: int, rng: np.random.Generator) -> Doubles:
        points = rng.random((count, len(self.options)))
        return np.where(self.is_choice, np.floor(points * self.options), points)

    def near(self, centres: Doubles, spread: Doubles | float, rng: np.random.Generator) -> Doubles:
        """A point near each centre. The greater the spread, the oftener a choice is drawn anew."""
        moved = np.clip(centres + spread * rng.standard_normal(centres.shape), 0, 1)
        is_kept = (rng.random(centres.shape) > 2 * spread) & (centres >= 0)
        choices = np.where(is_kept, centres, self.anywhere(len(centres), rng))
        return np.where(self.is_choice, choices, moved)


def _position(distribution: _Numeric, value: float) -> float:
    low, high = distribution.low, distribution.high
    scale = math.log if distribution.log else float
    return (scale(min(max(value, low), high)) - scale(low)) / (scale(high) - scale(low) or 1)


def _value(distribution: _Numeric, position: float) -> float:
    low, high, step = distribution.low, distribution.high, distribution.step
    value = low * (high / low) ** position if distribution.log else low + (high - low) * position
    if step:
        value = low + round((value - low) / step) * step
    return float(min(max(value, low), high)) if isinstance(low, float) else min(int(value), high)
