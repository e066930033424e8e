"""How the runs of a sweep show their settings in MLflow.

MLflow sorts params as text, so that 16 comes before 8. So each swept number is also a
metric of the same name.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evosearch.core.tags import Tag
from evosearch.settings.run import Settings
from evosearch.strategies.catalogue import unused_keys
from evosearch.tracking.fields import as_key, as_text

NO_EFFECT = "no effect"
_LARGEST_EXACT = 2**53


def as_metrics(values: Mapping[str, Any]) -> dict[str, float]:
    return {
        as_key(key): float(value)
        for key, value in values.items()
        if type(value) in (int, float) and abs(value) <= _LARGEST_EXACT
    }


def trial_values(tags: Mapping[str, Any]) -> dict[str, Any]:
    """What a trial has set. Empty for any other run, or if the tag was spoilt."""
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(tags[Tag.PARAMS]))
    return {}


def grid_values(settings: Settings, parents_params: Mapping[str, str]) -> dict[str, Any]:
    """A grid's parent lists all the values of a swept key, so no run has the same."""
    flat = settings.flat()
    return {
        k: v for k, v in flat.items() if parents_params.get(as_key(k)) not in (None, as_text(v))
    }


def idle_params(settings: Settings) -> dict[str, str]:
    """In place of the values that a trial's config holds, but that it never tried."""
    return dict.fromkeys(unused_keys(settings) & settings.flat().keys(), NO_EFFECT)
