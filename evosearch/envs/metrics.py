"""Reading `env.metrics` from the last `info` of an episode."""

import math
from typing import Any

import numpy as np

from evosearch.errors import UserError


def read_metric(info: Any, name: str, *, is_whole: bool = True) -> float:
    """NaN for None, and for an episode that lacks the key because evosearch cut it short."""
    keys = list(info) if isinstance(info, dict) else []
    if name not in keys:
        if not is_whole:
            return math.nan
        raise UserError(
            f"env.metrics: the last info of an episode has no key {name!r} (its keys are {keys}). "
            "Put it in every episode's last info, also when the time limit ends the episode."
        )
    value = info[name]
    if value is None:
        return math.nan
    if not isinstance(value, list | tuple | dict):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "biuf":
            return float(array.item())
    raise UserError(
        f"env.metrics: info[{name!r}] should be one number or boolean, not {repr(value)[:100]}."
    )
