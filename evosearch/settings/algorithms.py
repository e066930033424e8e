"""Settings of the two phases and of the trainer around them.

The defaults are in conf/. A default here is what a stored config means by lacking that key.
"""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from evosearch.settings.base import Count, Positive, Section, Share
from evosearch.settings.env import EnvOptions

Auto = Literal["auto"]
"""A value that training/sizes.py turns into a number before a run starts."""
Decay = Annotated[float, Field(ge=0, lt=1)]
Scale = Annotated[float, Field(ge=0.001, le=1)]
MutationFactor = Annotated[float, Field(gt=0, le=2)]


class DESettings(Section):
    name: Literal[
        "best1bin", "rand1bin", "best2bin", "rand2bin", "currenttobest1bin", "randtobest1bin",
        "shade",
    ]  # fmt: skip
    mutation_factor: MutationFactor | tuple[MutationFactor, MutationFactor]
    crossover_probability: Share | Literal["auto"]
    population_size: Annotated[int, Field(ge=6)] | Auto
    episodes: Count
    sigma: Positive
    rescore: bool
    l2_decay: Decay | None

    @field_validator("mutation_factor")
    @classmethod
    def _check_order(cls, factor: float | tuple[float, float]) -> float | tuple[float, float]:
        if isinstance(factor, tuple) and factor[0] > factor[1]:
            raise ValueError("should be [low, high], the smaller number first")
        return factor


class NESSettings(Section):
    name: Literal["nes", "es", "snes", "pgpe", "ars", "cmaes"]
    sigma: Positive
    learning_rate: Positive
    final_sigma_share: Annotated[float, Field(gt=0, le=1)]
    final_rate_share: Share
    starts: Annotated[int, Field(ge=1, le=1024)] | Auto
    population_size: Annotated[int, Field(ge=4)] | Auto
    episodes: Count
    l2_decay: Decay | None
    optimizer: Literal["adam", "sgd", "clipup"] | None = None
    momentum: Decay | Auto = 0.9
    rank_share: Share | Auto = 1.0


class TrainSettings(EnvOptions):
    place = ("train",)

    normalise: bool
    max_episode_steps: Count | None
    sharpness: Annotated[float, Field(ge=1, le=1000)] = 1.0
    bias_scale: Scale = 1.0
    action_scale: Scale = 1.0


class ValidationSettings(EnvOptions):
    place = ("validation",)

    episodes: Count | Auto
    keep: Literal["best", "last"]
