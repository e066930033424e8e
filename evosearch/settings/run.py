"""Everything that decides one run."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from evosearch.core.seeds import EpisodeSet
from evosearch.settings.algorithms import (
    Auto,
    Decay,
    DESettings,
    NESSettings,
    TrainSettings,
    ValidationSettings,
)
from evosearch.settings.base import Count, Section, Share
from evosearch.settings.env import EnvOptions, EnvSettings
from evosearch.settings.keys import plain

Activation = Literal["tanh", "relu"]
Widths = Annotated[list[Annotated[int, Field(ge=1, le=10**6)]], Field(max_length=100)]


class _Linear(Section):
    pass


class _Gru(Section):
    hidden: Annotated[Widths, Field(min_length=1)]


class _Mlp(Section):
    hidden: Widths
    activation: Activation = "tanh"


_BUILT_IN_KEYS: dict[str, type[Section]] = {"linear": _Linear, "gru": _Gru, "mlp": _Mlp}


class PolicySettings(Section):
    """Which further keys are allowed depends on `name`. A module takes any, of any type."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)
    place = ("policy",)

    name: Literal["mlp", "linear", "gru", "module"]
    target: str | Callable[..., Any] | None = Field(default=None, alias="_target_")

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        name, target = values.get("name"), values.get("_target_")
        if name == "module" and not target:
            raise ValueError("policy=module needs policy._target_: your network's module:Class.")
        if not isinstance(name, str) or name not in _BUILT_IN_KEYS:
            return values
        if target:
            raise ValueError(f"policy._target_={plain(target)} needs policy=module.")
        own = {key: value for key, value in values.items() if key not in ("name", "_target_")}
        return {"name": name, **_BUILT_IN_KEYS[name].model_validate(own).tree()}

    @classmethod
    def known_keys(cls, prefix: str = "") -> Iterator[str]:
        yield from super().known_keys(prefix)
        yield from _Mlp.known_keys(prefix)

    @property
    def kwargs(self) -> dict[str, Any]:
        """Every key but `name` and `_target_`: what a module is called with."""
        self.require_secrets()
        return dict(self.model_extra or {})

    @property
    def uses_flags(self) -> bool:
        """Whether inputs of 0 and 1 must stay so, since a module may use them as masks."""
        return self.name == "module"

    @property
    def hidden(self) -> list[int]:
        """The hidden widths of a built-in policy."""
        return list(self.kwargs.get("hidden", []))

    @property
    def activation(self) -> Activation:
        return "relu" if self.kwargs.get("activation") == "relu" else "tanh"


class BudgetSettings(Section):
    steps: Annotated[int, Field(ge=1, le=10**15)]
    generations: Count | None
    strict: bool = False

    @property
    def limits_steps(self) -> bool:
        return self.strict and not self.generations


class TestSettings(EnvOptions):
    place = ("test",)

    episodes: Annotated[int, Field(ge=1, le=10**6)]


class Settings(Section):
    env: EnvSettings
    policy: PolicySettings
    de: DESettings
    nes: NESSettings
    l2_decay: Decay | Auto
    switchover: Share
    restarts: bool = False
    budget: BudgetSettings
    train: TrainSettings
    validation: ValidationSettings
    test: TestSettings
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    repeats: Annotated[int, Field(ge=1, le=10**4)]
    init: str | None
    backend: Literal["auto", "compiled", "gymnasium", "cuda"]
    workers: Annotated[int, Field(ge=1, le=4096)] | Literal["auto"]

    def options_of(self, episodes: EpisodeSet) -> EnvOptions:
        options: EnvOptions = getattr(self, episodes.name.lower())
        return options

    def env_of(self, episodes: EpisodeSet) -> EnvSettings:
        """`env`, with the kwargs and wrappers of that set."""
        return self.envs[episodes]

    @property
    def envs(self) -> dict[EpisodeSet, EnvSettings]:
        """Sets that are played on the same env have the same object."""
        envs: dict[EpisodeSet, EnvSettings] = {}
        for episodes in EpisodeSet:
            env = self.env.plus(self.options_of(episodes))
            envs[episodes] = next(filter(env.has_options_of, (self.env, *envs.values())), env)
        return envs

    @property
    def distinct_envs(self) -> list[EnvSettings]:
        return list({id(env): env for env in self.envs.values()}.values())

    @property
    def set_keys(self) -> list[str]:
        """The keys with which any set adds to `env`."""
        return [key for episodes in EpisodeSet for key in self.options_of(episodes).keys_in_use()]

    def without_options_of(self, *sets: EpisodeSet) -> Self:
        """These sets are played on `env` itself."""
        keys = (key for episodes in sets for key in self.options_of(episodes).keys_in_use())
        return self.replace({key: {} if key.endswith("kwargs") else [] for key in keys})
