"""Every random number follows from a seed and a purpose, never from the order of calls."""

import hashlib
from enum import IntEnum

import numpy as np

from evosearch.arrays import Integers

_EPISODE_BITS = 60


class EpisodeSet(IntEnum):
    """The value is the top bits of an episode's seed, so the sets cannot overlap."""

    TRAIN = 1
    VALIDATION = 2
    TEST = 3


def derive(seed: int, *purpose: str | int) -> int:
    """A new seed of 48 bits: small enough to survive JSON and spreadsheets."""
    label = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=6).digest())


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))


def episode_seeds(seed: int, episodes: EpisodeSet, count: int, *purpose: str | int) -> Integers:
    """Seeds for `count` episodes. A larger count extends the same sequence."""
    draws = generator(seed, episodes.name, *purpose).integers(1 << _EPISODE_BITS, size=count)
    return draws | (episodes.value << _EPISODE_BITS)
