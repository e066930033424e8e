"""Action masks: a flag for each score, which says whether that choice is legal now."""

from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from evosearch.errors import UserError
from evosearch.policies.spaces import Space

Mask = NDArray[np.bool_]

MASKABLE = (spaces.Discrete, spaces.MultiDiscrete)
LOWEST_SCORE = np.finfo(np.float32).min
"""What a legal choice scores in place of NaN or -inf, so that it still beats an illegal one."""


class NoLegalActionError(UserError):
    """A mask forbids every choice."""


def choice_groups(space: Any) -> list[tuple[int, int, int]]:
    """For each choice in an action: where its scores begin and end, and its lowest value."""
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    edges = pairwise([0, *np.cumsum(sizes).tolist()])
    return [(*edge, low) for edge, low in zip(edges, np.ravel(space.start).tolist(), strict=True)]


def flat_mask(space: Space, mask: Any, subject: str = "The mask") -> Mask:
    """A MultiDiscrete's may be flat already, or have a part for each choice, as Gymnasium's has."""
    if not isinstance(space, MASKABLE):
        raise UserError(f"A mask needs a Discrete or MultiDiscrete action space, not {space}.")
    flat, size = _joined(mask), spaces.flatdim(space)
    if flat.size != size or flat.dtype.kind not in "biuf" or ((flat != 0) & (flat != 1)).any():
        raise UserError(
            f"{subject} should hold a 0 or 1 for each of the {size} choices of {space}, not "
            f"{' '.join(repr(mask).split())[:100]}."
        )
    return require_legal(space, flat.astype(bool), subject)


def require_legal[Flags: Any](space: Space, masks: Flags, subject: str = "The mask") -> Flags:
    """Takes one flat mask, or a batch of them."""
    for index, (first, end, _) in enumerate(choice_groups(space)):
        if not masks[..., first:end].any(-1).all():
            part = f" for choice {index} of {space}" if space.shape else ""
            raise NoLegalActionError(f"{subject} leaves no legal action{part}.")
    return masks


def _joined(mask: Any) -> NDArray[Any]:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_joined(part) for part in mask])
    return np.asarray(mask).ravel()
