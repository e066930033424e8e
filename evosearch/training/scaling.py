"""Where a function's optimum lies and how wide each axis is, to an order of magnitude.

DE and NES search within a few deviations of their start. These line searches tell them the units.
"""

from collections.abc import Callable

import numpy as np

from evosearch.core.arrays import Doubles

Function = Callable[[Doubles], float]
"""It never gives NaN."""

_RUNG = 16  # The ratio of one trial step to the next, until a step gains.
_REACH = 1e18  # No trial step is more than this much longer or shorter than the first.
_STRIDE = 4  # The ratio of one step to the next while they gain.
_NARROW = 1e4
"""An axis is narrow if only a step this much shorter gains, or if the first one loses this many
times what all the axes gain."""


def survey(
    f: Function, start: Doubles, value: float, steps: Doubles, can_go_on: Callable[[], bool]
) -> tuple[Doubles, Doubles]:
    """A centre to search around, and a factor for each axis's step. `value` is `f(start)`.

    An axis that suits its step keeps its place and has the factor 1, so that the bumps of a rugged
    function do not narrow the search. Axes left over when `can_go_on` is false get the median.
    """
    centre, tried = start, list[dict[float, float]]()
    while len(tried) < centre.size and can_go_on():
        step = np.where(np.arange(centre.size) == len(tried), steps, 0)
        values = _try_multiples(f, centre, value, step)
        tried.append({k: found - value for k, found in values.items() if found != value})
        furthest = max(values, key=values.__getitem__)
        if abs(furthest) > _STRIDE and values[furthest] > value:
            centre, value = centre + furthest * step, values[furthest]
    total = sum(max([0, *gains.values()]) for gains in tried)
    factors = [_factor(gains, total) for gains in tried] or [1.0]
    return centre, np.pad(factors, (0, centre.size - len(factors)), "median")


def stride(f: Function, start: Doubles, value: float, step: Doubles) -> dict[float, float]:
    """The values at 4, 16, ... times `step` from the start, until one is no gain on `value`."""
    values, multiple = {}, float(_STRIDE)
    while multiple < _REACH:
        values[multiple] = f(start + multiple * step)
        if values[multiple] <= value:
            break
        value, multiple = values[multiple], multiple * _STRIDE
    return values


def _try_multiples(f: Function, start: Doubles, value: float, step: Doubles) -> dict[float, float]:
    """Longer steps while nothing changes, shorter while all is worse, and on while it gains."""
    values: dict[float, float] = {}

    def better_side(size: float) -> float:
        for multiple in size, -size:
            values[multiple] = f(start + multiple * step)
        return size if values[size] >= values[-size] else -size

    best = better_side(1.0)
    while values[best] == value and abs(best) < _REACH:
        best = better_side(abs(best) * _RUNG)
    while values[best] < value and abs(best) > 1 / _REACH:
        best = better_side(abs(best) / _RUNG)
    if values[best] > value and abs(best) >= 1:
        further = stride(f, start, values[best], best * step)
        values |= {best * multiple: found for multiple, found in further.items()}
    return values


def _factor(gains: dict[float, float], total: float) -> float:
    """`gains` has the multiples of an axis's step that changed the function, and by how much."""
    best = max(gains, key=gains.__getitem__, default=1.0)
    if gains.get(best, 0) > 0 and not 1 / _NARROW < abs(best) <= _STRIDE:
        return abs(best) / 2
    if total and max(gains.get(1, 0), gains.get(-1, 0)) < -_NARROW * total:
        return max(abs(k) for k, gain in gains.items() if gain >= -total or k == best)
    return 1.0
