"""Every random number follows from a seed and a purpose, never from workers or timing."""

import hashlib
from enum import IntEnum
from functools import lru_cache

import numpy as np

from evosearch.core.arrays import Integers

_EPISODE_BITS = 60
_RESET_BITS = 29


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


def episode_seeds(seed: int, episodes: EpisodeSet, count: int, skip: int = 0) -> Integers:
    """The next `count` of a set's seeds. They are consecutive, so that none occurs twice."""
    first = _first_seed(seed, episodes) + skip
    return np.arange(first, first + count, dtype=np.int64)


@lru_cache(maxsize=1024)  # Every generation of every training under way asks for it.
def _first_seed(seed: int, episodes: EpisodeSet) -> int:
    return (episodes.value << _EPISODE_BITS) + derive(seed, episodes.name)


def episode_set(episode_seed: int) -> EpisodeSet:
    return EpisodeSet(int(episode_seed) >> _EPISODE_BITS)


def reset_seed(episode_seed: int) -> int:
    """An episode's seed in 31 bits, which `np.random.seed` and C libraries accept.

    The bits that keep training, validation and test episodes apart stay on top.
    """
    top = int(episode_seed) >> _EPISODE_BITS
    return top << _RESET_BITS | int(episode_seed) % (1 << _RESET_BITS)
