"""Everything that decides one run."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from evosearch.settings.algorithms import (
    Decay,
    DESettings,
    NESSettings,
    TrainSettings,
    ValidationSettings,
)
from evosearch.settings.base import Count, Section, Share


class EnvSettings(Section):
    name: str
    """Names the MLflow experiment."""
    id: str | None
    """A Gymnasium id, `module:Env-v0` included."""
    factory: str | Callable[..., Any] | None
    """`module:function`, or the function itself. Given `kwargs`, it returns an env or a Task."""
    kwargs: dict[str, Any]
    wrappers: list[dict[str, Any]]
    """Each has a `_target_`, called with the env and its other keys."""
    max_episode_steps: Count | None
    threshold: float | None


class PolicySettings(Section):
    """Keys beyond these are the kwargs of a module's `_target_`."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    name: Literal["mlp", "linear", "gru", "module"]
    hidden: list[Count] = Field(default_factory=list)
    activation: Literal["tanh", "relu"] = "tanh"
    target: str | Callable[..., Any] | None = Field(default=None, alias="_target_")


class BudgetSettings(Section):
    steps: Count
    generations: Count | None


class TestSettings(Section):
    episodes: Count


class Settings(Section):
    env: EnvSettings
    policy: PolicySettings
    de: DESettings
    nes: NESSettings
    l2_decay: Decay
    switchover: Share
    budget: BudgetSettings
    train: TrainSettings
    validation: ValidationSettings
    test: TestSettings
    seed: Annotated[int, Field(ge=0)]
    repeats: Count
    init: str | None
    backend: Literal["auto", "compiled", "gymnasium"]
    workers: Count | Literal["auto"]
