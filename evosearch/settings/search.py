"""Settings of a search."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, WrapValidator

from evosearch.errors import UserError
from evosearch.settings.base import Count, Positive, Section
from evosearch.settings.lookups import Secret

Name = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
ObjectiveName = Literal["return", "auc", "pareto"]
Sampler = Literal["noise_aware", "tpe", "gp", "cmaes", "random", "grid"]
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
    sampler: Sampler
    objective: ObjectiveName
    enqueue: list[dict[str, Any]]
    from_study: Name | None = Field(alias="from")
    final_repeats: Annotated[int, Field(ge=5)]
    hang_timeout: Positive
    retries: Annotated[int, Field(ge=0)]
    lease: Annotated[float, Field(ge=1, le=86_400)] = LEASE_SECONDS
    storage: Annotated[str | None, _KEEP_SECRET]


def refuse_retired(keys: Iterable[str]) -> None:
    if retired := [key for key in keys if key.removeprefix("search.") in RETIRED and "." in key]:
        raise UserError(
            f"{retired[0]} no longer exists, so remove it. A trial is now one training, and a "
            "model of all the trials chooses the winner. Raise search.trials for a surer choice."
        )
