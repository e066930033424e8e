"""Whether a saved policy's inputs and outputs mean the same on another env."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from evosearch.core.arrays import Doubles
from evosearch.policies.spaces import Space

_UNBOUNDED = 1e30


def misfits(saved: Space, now: Space, name: str) -> Iterator[str]:
    """A phrase for each difference that moves an input, or changes what a number stands for.

    `name` is `action`, `observation`, or a part of the observation.
    """
    match saved, now:
        case spaces.Dict(), spaces.Dict() if list(saved) == list(now):
            for key in saved:
                yield from misfits(saved[key], now[key], f"{name}[{key!r}]")
        case spaces.Dict(), spaces.Dict():
            order = " in that order" if set(saved) == set(now) else ""
            yield f"the {name} had the keys {list(saved)}{order}, and now has {list(now)}"
        case (spaces.Tuple(spaces=old), spaces.Tuple(spaces=new)) | (
            spaces.OneOf(spaces=old),
            spaces.OneOf(spaces=new),
        ) if len(old) == len(new):
            for index in range(len(old)):
                yield from misfits(old[index], new[index], f"{name}[{index}]")
        case _ if not _mean_the_same(saved, now, is_action=name == "action"):
            yield f"the {name} was {saved}, and is now {now}"


def _mean_the_same(saved: Space, now: Space, *, is_action: bool) -> bool:
    if saved.shape != now.shape:
        return False
    match saved, now:
        case spaces.Box(), spaces.Box():
            same_kind = (saved.low.dtype.kind == "f") == (now.low.dtype.kind == "f")
            same_bounds = np.allclose(_bounds(saved), _bounds(now), rtol=1e-6, atol=0)
            # Actions are stretched over their bounds. An observation's bounds play no part, unless
            # they change with its type, as when an image of 0 to 255 becomes one of 0 to 1.
            return (same_kind and same_bounds) if is_action else (same_kind or same_bounds)
        case spaces.Discrete(), spaces.Discrete():
            return (saved.n, saved.start) == (now.n, now.start)
        case spaces.MultiDiscrete(), spaces.MultiDiscrete():
            return np.array_equal([saved.nvec, saved.start], [now.nvec, now.start])
        case spaces.Text(), spaces.Text():
            return (saved.max_length, saved.character_list) == (now.max_length, now.character_list)
    return isinstance(saved, spaces.MultiBinary) and isinstance(now, spaces.MultiBinary)


def _bounds(space: spaces.Box) -> Doubles:
    """The largest float32 and infinity both mean that there is no bound."""
    bounds = np.array([space.low, space.high], np.float64)
    return bounds.clip(-_UNBOUNDED, _UNBOUNDED)
