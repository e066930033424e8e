"""Settings of the two phases and of the trainer around them.

The defaults are in conf/. A default here is what a stored config means by lacking that key.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, field_validator

from evosearch.settings.base import Count, Positive, Section, Share
from evosearch.settings.env import EnvOptions
from evosearch.settings.keys import dotted

Auto = Literal["auto"]
"""A value that training/sizes.py turns into a number before a run starts."""
Decay = Annotated[float, Field(ge=0, lt=1)]
Scale = Annotated[float, Field(ge=0.001, le=1)]
MutationFactor = Annotated[float, Field(gt=0, le=2)]


class PhaseSettings(Section):
    """The keys that a phase has under any strategy, and beside them the strategy's own."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)
    trainers_keys: ClassVar[set[str]]
    """Those that matter even if the strategy does not read them."""

    name: str
    target: str | Callable[..., Any] | None = Field(default=None, alias="_target_")
    """A user's strategy, in place of the built-in one of that `name`."""
    population_size: int | Auto
    sigma: Positive
    episodes: Count
    l2_decay: Decay | None

    @property
    def phase(self) -> str:
        return dotted(self.place)

    @property
    def own(self) -> dict[str, Any]:
        """The keys that only the strategy's class knows."""
        return dict(self.model_extra or {})


class DESettings(PhaseSettings):
    place = ("de",)
    trainers_keys: ClassVar[set[str]] = {"name", "_target_", "episodes", "population_size", "sigma"}

    mutation_factor: MutationFactor | tuple[MutationFactor, MutationFactor]
    crossover_probability: Share | Literal["auto"]
    population_size: Annotated[int, Field(ge=6)] | Auto
    rescore: bool

    @field_validator("mutation_factor")
    @classmethod
    def _check_order(cls, factor: float | tuple[float, float]) -> float | tuple[float, float]:
        if isinstance(factor, tuple) and factor[0] > factor[1]:
            raise ValueError("should be [low, high], the smaller number first")
        return factor


class NESSettings(PhaseSettings):
    place = ("nes",)
    trainers_keys: ClassVar[set[str]] = {"name", "_target_", "episodes", "starts", "race_share"}

    learning_rate: Positive
    final_sigma_share: Annotated[float, Field(gt=0, le=1)]
    final_rate_share: Share
    starts: Annotated[int, Field(ge=1, le=1024)] | Auto
    population_size: Annotated[int, Field(ge=4)] | Auto
    optimizer: Literal["adam", "sgd", "clipup"] | None = None
    momentum: Decay | Auto = 0.9
    rank_share: Share | Auto = 1.0
    race_share: Annotated[float, Field(gt=0, le=1)] = 0.5


class TrainSettings(EnvOptions):
    place = ("train",)

    normalise: bool
    max_episode_steps: Count | None
    sharpness: Annotated[float, Field(ge=1, le=1000)] = 1.0
    bias_scale: Scale = 1.0
    action_scale: Scale = 1.0
    scale_choices: bool = False


class ValidationSettings(EnvOptions):
    place = ("validation",)

    episodes: Count | Auto
    keep: Literal["best", "last"]
