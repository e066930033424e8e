"""Which Gymnasium spaces a policy can work with, and their form in a saved file."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from evosearch.core.arrays import Integers
from evosearch.errors import UserError

Space = spaces.Space[Any]

SHAPED = (spaces.Box, spaces.MultiBinary)
"""Observations of these are arrays already, so flattening them is a reshape."""
_ARRAYS = (*SHAPED, spaces.Discrete, spaces.MultiDiscrete)


def check_spaces(observation_space: Space, action_space: Space) -> None:
    if not isinstance(action_space, _ARRAYS):
        raise UserError(
            f"The action space {action_space} is not supported. Add a wrapper to env.wrappers "
            "that makes it a Box, Discrete, MultiDiscrete or MultiBinary."
        )
    to_json(observation_space)
    for kind, space in (("observation", observation_space), ("action", action_space)):
        if not spaces.flatdim(space):
            raise UserError(f"The {kind} space {space} is empty: it needs at least one value.")


def choice_sizes(space: Space) -> Integers:
    """For each flattened input, the size of the one-hot choice that it is part of, or 0."""
    match space:
        case spaces.Discrete():
            return np.full(space.n, space.n, np.int64)
        case spaces.MultiDiscrete():
            sizes = space.nvec.ravel().astype(np.int64)
            return sizes.repeat(sizes)
        case spaces.Dict() | spaces.Tuple():
            parts = space.values() if isinstance(space, spaces.Dict) else space
            return np.concatenate([choice_sizes(part) for part in parts])
    return np.zeros(spaces.flatdim(space), np.int64)


def to_json(space: Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            return {
                "type": "Box",
                "shape": space.shape,
                "dtype": str(space.dtype),
                "low": _compact(space.low),
                "high": _compact(space.high),
            }
        case spaces.Discrete() | spaces.MultiDiscrete():
            single = isinstance(space, spaces.Discrete)
            return {
                "type": "Discrete" if single else "MultiDiscrete",
                "n": (space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist(),
                "start": space.start.tolist(),
                "dtype": str(space.dtype),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
        case spaces.Text():
            lengths = [space.min_length, space.max_length]
            return {"type": "Text", "lengths": lengths, "charset": "".join(space.character_list)}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[key, to_json(part)] for key, part in space.items()]}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"type": kind, "parts": [to_json(part) for part in space.spaces]}
    raise UserError(
        f"The observation space {space} is not supported: it does not flatten to a fixed size. "
        "Add a wrapper to env.wrappers that turns it into a Box."
    )


def from_json(data: dict[str, Any]) -> Space:
    match data["type"]:
        case "Box":
            low = np.full(data["shape"], data["low"], data["dtype"])
            high = np.full(data["shape"], data["high"], data["dtype"])
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Text":
            shortest, longest = data["lengths"]
            return spaces.Text(longest, min_length=shortest, charset=data["charset"])
        case "Dict":
            return spaces.Dict([(key, from_json(part)) for key, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple(map(from_json, data["parts"]))
        case "OneOf":
            return spaces.OneOf(map(from_json, data["parts"]))
    raise ValueError(f"unknown space {data['type']!r}")


def _compact(array: NDArray[Any]) -> Any:
    """One number where all are equal, as an image's bounds are."""
    values = np.unique(array)
    return values.item() if values.size == 1 else array.tolist()
