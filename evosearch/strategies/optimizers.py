"""From a gradient to the direction of a step, which the learning rate then scales."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from evosearch.core.arrays import Doubles, Floats

Vector = Floats | Doubles

_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class Optimizer(Protocol):
    def direction(self, gradient: Vector) -> Vector: ...


class SGD:
    """The gradient as it is."""

    def __init__(self, size: int, momentum: float) -> None:
        pass

    def direction(self, gradient: Vector) -> Vector:
        return gradient


class Adam:
    """Kingma and Ba (2015)."""

    def __init__(self, size: int, momentum: float) -> None:
        self._momentum = momentum
        self._mean = np.zeros(size, np.float32)
        self._square = np.zeros(size, np.float32)
        self._steps = 0

    def direction(self, gradient: Vector) -> Vector:
        self._steps += 1
        self._mean += (1 - self._momentum) * (gradient - self._mean)
        self._square += (1 - _SQUARE_DECAY) * (gradient**2 - self._square)
        mean = self._mean / (1 - self._momentum**self._steps)
        square = self._square / (1 - _SQUARE_DECAY**self._steps)
        direction: Floats = mean / (np.sqrt(square) + _EPSILON)
        return direction


class ClipUp:
    """Toklu et al. (2020): momentum on the gradient's direction alone, under a speed limit.

    Its step size is half of that limit. At full speed the weights move by a root mean square of
    one learning rate, so that a rate means the same for a network of any size.
    """

    def __init__(self, size: int, momentum: float) -> None:
        self._momentum, self._top_speed = momentum, math.sqrt(size)
        self._velocity = np.zeros(size, np.float32)

    def direction(self, gradient: Vector) -> Vector:
        self._velocity *= self._momentum
        if length := float(np.linalg.norm(gradient)):
            self._velocity += gradient / length * (self._top_speed / 2)
        if (speed := float(np.linalg.norm(self._velocity))) > self._top_speed:
            self._velocity *= self._top_speed / speed
        return self._velocity.copy()


OPTIMIZERS: dict[str, Callable[[int, float], Optimizer]] = {
    "sgd": SGD,
    "adam": Adam,
    "clipup": ClipUp,
}
