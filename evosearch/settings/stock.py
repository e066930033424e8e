"""Whether a run trains on one of the built-in compiled tasks, as it comes."""

import math

from evosearch.core.numerics import REVISIONS
from evosearch.core.seeds import EpisodeSet
from evosearch.settings.env import EnvSettings
from evosearch.settings.keys import plain
from evosearch.settings.run import Settings

_CLIP_REWARD = "gymnasium.wrappers.ClipReward", "gymnasium.wrappers.transform_reward.ClipReward"


def stock_task(settings: Settings) -> str | None:
    """The task's id. A wrapper or a module of the user's makes it an env like any other."""
    trained = settings.env_of(EpisodeSet.TRAIN)
    is_changed = (trained.wrappers and not reward_bounds(trained)) or settings.policy.target
    return settings.env.id if settings.env.id in REVISIONS and not is_changed else None


def reward_bounds(env: EnvSettings) -> tuple[float, float] | None:
    """If its only wrapper is a sound ClipReward, the one wrapper that compiled tasks cover."""
    if len(env.wrappers) != 1:
        return None
    given = {key: value for key, value in env.wrappers[0].items() if value is not None}
    if str(plain(given.pop("_target_", None))).replace(":", ".") not in _CLIP_REWARD or not given:
        return None
    low, high = given.pop("min_reward", -math.inf), given.pop("max_reward", math.inf)
    are_numbers = isinstance(low, int | float) and isinstance(high, int | float)
    return (low, high) if are_numbers and low <= high and not given else None
