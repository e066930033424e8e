"""Whether a run trains on one of the built-in compiled tasks, as it comes."""

from evosearch.core.numerics import REVISIONS
from evosearch.core.seeds import EpisodeSet
from evosearch.settings.run import Settings


def stock_task(settings: Settings) -> str | None:
    """The task's id. A wrapper or a module of the user's makes it an env like any other."""
    is_changed = settings.env_of(EpisodeSet.TRAIN).wrappers or settings.policy.target
    return settings.env.id if settings.env.id in REVISIONS and not is_changed else None
