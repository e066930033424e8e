"""Whether a run is one of the built-in compiled tasks, as it comes."""

from evosearch.core.numerics import REVISIONS
from evosearch.settings.run import Settings


def stock_task(settings: Settings) -> str | None:
    """The task's id. A wrapper or a module of the user's makes it an env like any other."""
    is_changed = settings.env.wrappers or settings.policy.target
    return settings.env.id if settings.env.id in REVISIONS and not is_changed else None
