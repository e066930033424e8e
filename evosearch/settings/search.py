"""Settings of a search."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, WrapValidator, field_validator

from evosearch.errors import UserError
from evosearch.settings.base import Count, Positive, Section
from evosearch.settings.lookups import Secret

Name = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
OBJECTIVES = "return", "auc", "pareto"
"""Any other objective is one of `env.metrics`."""
SAMPLERS = "noise_aware", "tpe", "gp", "cmaes", "random", "grid"
LEASE_SECONDS = 60.0
RETIRED = {"pruner", "finalists", "selection_repeats"}
"""Keys that studies of evosearch 0.1 have."""
# Pydantic would copy a Secret into an ordinary string.
_KEEP_SECRET = WrapValidator(lambda text, check: text if isinstance(text, Secret) else check(text))


class SearchSettings(Section):
    """conf/search/custom.yaml explains each key."""

    model_config = ConfigDict(serialize_by_alias=True)
    place = ("search",)

    name: Name | None
    trials: Count
    trial_share: Annotated[float, Field(gt=0, le=1)] | Literal["auto"]
    timeout: Positive | None
    space: dict[str, Any]
    envs: list[str] = Field(default_factory=list)
    """In a plan and in a stored study, these are the envs' names."""
    sampler: Any
    """There, a user's sampler is its `module:Class` too."""
    objective: str
    enqueue: list[dict[str, Any]]
    from_study: Name | None = Field(alias="from")
    save: str | None = None
    final_repeats: Annotated[int, Field(ge=5)]
    hang_timeout: Positive
    retries: Annotated[int, Field(ge=0)]
    lease: Annotated[float, Field(ge=1, le=86_400)] = LEASE_SECONDS
    storage: Annotated[str | None, _KEEP_SECRET]

    @field_validator("sampler")
    @classmethod
    def _check_sampler(cls, sampler: Any) -> Any:
        is_import = isinstance(sampler, str) and re.search(r"\w[:.]\w", sampler)
        if is_import or callable(sampler) or hasattr(sampler, "sample_relative"):
            return sampler
        if isinstance(sampler, str) and sampler in SAMPLERS:
            return sampler
        raise ValueError(f"should be {', '.join(SAMPLERS)}, or an Optuna sampler's module:Class")

    @property
    def parts(self) -> int:
        """How many runs make one trial."""
        return len(self.envs) or 1

    @property
    def metric(self) -> str | None:
        """The one of `env.metrics` that is tuned for, if any."""
        return None if self.objective in OBJECTIVES else self.objective


def refuse_retired(keys: Iterable[str]) -> None:
    if retired := [key for key in keys if key.removeprefix("search.") in RETIRED and "." in key]:
        raise UserError(
            f"{retired[0]} no longer exists, so remove it. A trial is now one training, and a "
            "model of all the trials chooses the winner. Raise search.trials for a surer choice."
        )
