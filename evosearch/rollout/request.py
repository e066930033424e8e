"""The one interface between a training and a back end."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.core.intervals import finite_mean
from evosearch.core.seeds import EpisodeSet, episode_set
from evosearch.policies.normaliser import Moments, Normaliser


@dataclass(frozen=True)
class Request:
    """Episode `i` plays `weights[members[i]]` from `seeds[i]`, for at most `max_steps`."""

    weights: Floats  # (members, weights)
    members: Integers  # (episodes,)
    seeds: Integers  # (episodes,)
    normaliser: Normaliser
    max_steps: int
    measure: bool = False
    """Whether to collect the moments of the observations that the policies acted on."""
    tentative: bool = False
    """The episodes go past the step cap, so one in which the env fails counts as never ending."""
    metrics: tuple[str, ...] = ()
    """Which keys to read from each episode's last `info`."""

    @classmethod
    def solo(
        cls,
        weights: Floats,
        seeds: Integers,
        normaliser: Normaliser,
        max_steps: int,
        metrics: Sequence[str] = (),
    ) -> Self:
        """One policy plays every episode."""
        return cls(weights[None], seeds * 0, seeds, normaliser, max_steps, metrics=tuple(metrics))

    @property
    def episode_set(self) -> EpisodeSet:
        """A request never mixes sets."""
        return episode_set(self.seeds[0])


@dataclass(frozen=True)
class Outcome:
    returns: Doubles  # (episodes,)
    lengths: Integers  # (episodes,)
    moments: Moments | None
    metrics: dict[str, Doubles] = field(default_factory=dict)  # (episodes,) each

    @property
    def metric_means(self) -> dict[str, float]:
        return {name: finite_mean(values) for name, values in self.metrics.items()}


type Playing[T] = Generator[Request, Outcome, T]
"""Work that hands out rollout requests, is sent their outcomes, and returns a T."""


class Driver(Protocol):
    def run(self, requests: Sequence[Request]) -> list[Outcome]:
        """An outcome's bits depend on its request alone: not on workers or other requests."""

    def close(self) -> None: ...
