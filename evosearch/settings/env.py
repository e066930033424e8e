"""The env, and what each set of episodes adds to it."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from evosearch.settings.base import Count, Section

_METRIC_NAME = re.compile(r"\w+([-./ ]\w+)*", re.ASCII)  # MLflow accepts these on any system.
_LONGEST_METRIC_NAME = 100
_TAKEN_NAME = re.compile(r"return|auc|pareto|saved_.*")  # by our own metrics and objectives


class EnvOptions(Section):
    """The keys that `env`, `train`, `validation` and `test` all have."""

    kwargs: dict[str, Any] = Field(default_factory=dict)
    wrappers: list[dict[str, Any]] = Field(default_factory=list)
    """Each has a `_target_`, called with the env and its other keys."""

    @model_validator(mode="after")
    def _check_wrappers(self) -> Self:
        if not all("_target_" in wrapper for wrapper in self.wrappers):
            raise ValueError(
                f"Each of {self.key('wrappers')} needs a _target_: the wrapper's module:Class."
            )
        return self

    def key(self, name: str) -> str:
        return ".".join((*self.place, name))

    def keys_in_use(self) -> list[str]:
        return [self.key(name) for name in EnvOptions.model_fields if getattr(self, name)]

    def has_options_of(self, other: "EnvOptions") -> bool:
        return _is_same(self.kwargs, other.kwargs) and _is_same(self.wrappers, other.wrappers)


class EnvSettings(EnvOptions):
    place = ("env",)

    name: Annotated[str, Field(min_length=1, max_length=200)]
    """Names the MLflow experiment. Left null, it follows the id or the factory."""
    id: str | None
    """A Gymnasium id, `module:Env-v0` included."""
    factory: str | Callable[..., Any] | None
    """`module:function`, or the function itself. Given `kwargs`, it returns an env or a Task."""
    compiled: str | Callable[..., Any] | None = None
    """Like `factory`, but it returns a Task that is a port of the env, and trains in its place."""
    max_episode_steps: Count | None
    threshold: float | None
    metrics: list[str] = Field(default_factory=list)
    """Keys of an episode's last `info`."""
    action_masks: bool = False
    """Whether to obey the env's masks, if it has any."""

    _parts: tuple[EnvOptions, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _name_after_source(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or values.get("name") is not None:
            return values
        source = values.get("id") or values.get("factory")
        source = getattr(source, "func", source)  # functools.partial has no name of its own
        name = source if isinstance(source, str) else getattr(source, "__name__", "env")
        return {**values, "name": name.rpartition(":")[2].strip("<>") or "env"}

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.id) == bool(self.factory):
            raise ValueError("Set exactly one of env.id and env.factory.")
        return self

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        for name in self.metrics:
            if not _METRIC_NAME.fullmatch(name) or len(name) > _LONGEST_METRIC_NAME:
                raise ValueError(
                    f"env.metrics: {name!r} cannot name a metric. Use up to {_LONGEST_METRIC_NAME} "
                    "letters, digits and underscores, with single spaces or - . / between them."
                )
            if _TAKEN_NAME.fullmatch(name):
                raise ValueError(f"env.metrics: evosearch uses the name {name!r}. Choose another.")
            if self.metrics.count(name) > 1:
                raise ValueError(f"env.metrics lists {name!r} twice.")
        return self

    @property
    def parts(self) -> tuple[EnvOptions, ...]:
        """The sections that its kwargs and wrappers come from, for messages that name a key."""
        return self._parts or (self,)

    @property
    def kwargs_key(self) -> str:
        keys = [part.key("kwargs") for part in self.parts if part.kwargs]
        return " and ".join(keys) or self.key("kwargs")

    @property
    def wrapper_keys(self) -> list[str]:
        return [
            part.key(f"wrappers[{index}]")
            for part in self.parts
            for index in range(len(part.wrappers))
        ]

    def plus(self, added: EnvOptions) -> Self:
        """This env with more kwargs and wrappers. Its name says so, since messages give it."""
        changes = {
            "name": f"{self.name} (with {' and '.join(added.keys_in_use())})",
            "kwargs": _merged(self.kwargs, added.kwargs),
            "wrappers": self.wrappers + added.wrappers,
        }
        env = self.model_copy(update=changes)
        env._parts = self, added
        return env


def _merged(base: Any, added: Any) -> Any:
    """Mappings merge at every depth, as they do in Hydra."""
    if not (isinstance(base, dict) and isinstance(added, dict)):
        return added
    return base | {key: _merged(base.get(key), value) for key, value in added.items()}


def _is_same(first: Any, second: Any) -> bool:
    """A user's object is the same only as itself, since its `==` and its `repr` may hide data."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_is_same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return isinstance(first, str | int | float) and first == second
